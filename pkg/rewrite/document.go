package rewrite

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
)

// document is an object in one of the API's encodings. Values go in and out as JSON.
type document interface {
	// lookup returns the value at path, or nil if there is none.
	lookup(path []string) (json.RawMessage, error)
	// admits reports whether the encoding can carry the change with nothing lost.
	admits(c *change) error
	// apply returns the document's bytes with the change made.
	apply(c *change) ([]byte, error)
}

var errNotObject = errors.New("an object is expected where the body has another kind of value")

type shape int

const (
	scalar shape = iota
	null
	object
	list
)

// container is one level of a document, cut into pieces that join to the same bytes.
type container struct {
	shape      shape
	open, tail []byte
	members    []member
}

// member is a member of an object or an item of a list.
type member struct {
	key         string
	head, value []byte // head is the key as it was spelled
	space       []byte // between the value and a comma
}

// last returns the value that counts for key, and how often the key occurs.
func (c container) last(key string) (value []byte, occurs int) {
	if c.shape != object {
		return nil, 0
	}
	for _, m := range c.members {
		if m.key == key {
			value, occurs = m.value, occurs+1
		}
	}
	return value, occurs
}

// maxMembers bounds the memory that one level can take. No stored object comes near it.
const maxMembers = 100_000

var errTooWide = fmt.Errorf("%w: one object or list in it has more than %d entries", ErrTooComplex, maxMembers)

// syntax is a self-describing encoding. Its methods may assume that a value is well formed.
type syntax interface {
	split(value []byte) (container, error)
	join(container) []byte
	toJSON(value []byte) (json.RawMessage, error)
	newMember(key string, value json.RawMessage) (member, error)
}

// tree is a document in a self-describing encoding.
type tree struct {
	syntax syntax
	raw    []byte
	// merges says that the server decodes it into a struct, where repeated objects add up.
	// Decoded into a map, the last one stands alone.
	merges bool
}

func (t tree) lookup(path []string) (json.RawMessage, error) {
	value, _, err := t.find(t.raw, path)
	if value == nil || err != nil {
		return nil, err
	}
	return t.syntax.toJSON(value)
}

// find also tells whether a key on the way is repeated.
func (t tree) find(raw []byte, path []string) (value []byte, repeated bool, err error) {
	if len(path) == 0 {
		return raw, false, nil
	}
	level, err := t.syntax.split(raw)
	if err != nil || level.shape == null {
		return nil, false, err
	}
	if level.shape != object {
		return nil, false, errNotObject
	}
	occurs := 0
	for i := len(level.members) - 1; i >= 0; i-- {
		if level.members[i].key != path[0] {
			continue
		}
		if occurs++; occurs == 1 || t.merges && value == nil {
			if value, repeated, err = t.find(level.members[i].value, path[1:]); err != nil {
				return nil, false, err
			}
		}
	}
	return value, repeated || occurs > 1, nil
}

func (tree) admits(*change) error { return nil }

func (t tree) apply(c *change) ([]byte, error) { return t.edit(t.raw, c) }

// edit changes the last occurrence of each key, which wins however the server decodes.
func (t tree) edit(raw []byte, c *change) ([]byte, error) {
	level, err := t.syntax.split(raw)
	if err != nil {
		return nil, err
	}
	if level.shape == null {
		m, err := t.syntax.newMember("", c.whole())
		return m.value, err
	}
	positions := make(map[*change]int, len(c.below))
	for i, m := range level.members {
		place := slot{key: m.key}
		if level.shape == list {
			place = slot{index: i}
		}
		if sub := c.slots[place]; sub != nil {
			positions[sub] = i
		}
	}
	for _, sub := range c.below {
		i, exists := positions[sub]
		if wantsItem := sub.item != nil; wantsItem && (level.shape != list || !exists) || !wantsItem && level.shape != object {
			return nil, errNotObject
		}
		switch {
		case sub.remove && exists:
			level.members[i].value = nil
		case sub.remove:
		case exists && sub.value == nil:
			level.members[i].value, err = t.edit(level.members[i].value, sub)
		default:
			var m member
			if m, err = t.syntax.newMember(sub.key, sub.whole()); exists {
				level.members[i].value = m.value
			} else {
				level.members = append(level.members, m)
			}
		}
		if err != nil {
			return nil, err
		}
	}
	members, next := make([]member, 0, len(level.members)+len(c.inserts)), 0
	for _, insert := range c.inserts {
		item, err := t.syntax.newMember("", insert.value)
		if err != nil || level.shape != list || insert.before > len(level.members) {
			return nil, cmp.Or(err, errNotObject)
		}
		members = append(members, level.members[next:insert.before]...)
		members = append(members, member{value: item.value})
		next = insert.before
	}
	members = append(members, level.members[next:]...)
	level.members = slices.DeleteFunc(members, func(m member) bool { return m.value == nil })
	return t.syntax.join(level), nil
}
