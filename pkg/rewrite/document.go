package rewrite

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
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

// container is one level of a document, split into pieces that join to the same bytes.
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
		occurs++
		if occurs == 1 || t.merges && value == nil {
			value, repeated, err = t.find(level.members[i].value, path[1:])
			if err != nil {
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
		if sub.item != nil && (level.shape != list || !exists) || sub.item == nil && level.shape != object {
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
			m, err = t.syntax.newMember(sub.key, sub.whole())
			if exists {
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

// step leads from a value to one inside it: an object's member, or a list's item if item is set.
type step struct {
	key   string
	index int                    // of the item in the list that the write would store
	item  *fieldpath.PathElement // the item's merge key
}

// slot is the comparable part of a step.
type slot struct {
	key   string
	index int
}

// change is a tree of edits, so that any number of them takes one pass over a body.
// A node sets a value, removes one, or leads to further nodes.
type change struct {
	step
	value  json.RawMessage
	remove bool
	// inserts are new items of the list here, sorted by position.
	inserts []insertion
	below   []*change
	slots   map[slot]*change
}

// insertion puts an item before the one at an index of the list as the write has it.
type insertion struct {
	before int
	value  json.RawMessage
}

// at returns the node at path, and makes it if need be.
func (c *change) at(path ...step) *change {
	for _, s := range path {
		next := c.slots[slot{s.key, s.index}]
		if next == nil {
			if c.slots == nil {
				c.slots = map[slot]*change{}
			}
			next = &change{step: s}
			c.slots[slot{s.key, s.index}] = next
			c.below = append(c.below, next)
		}
		c = next
	}
	return c
}

// atKeys is at for a path through objects alone.
func (c *change) atKeys(keys ...string) *change {
	for _, key := range keys {
		c = c.at(step{key: key})
	}
	return c
}

func (c *change) clone() *change {
	copied := &change{step: c.step, value: c.value, remove: c.remove, inserts: slices.Clone(c.inserts)}
	for _, sub := range c.below {
		*copied.at(sub.step) = *sub.clone()
	}
	return copied
}

func (c *change) member(key string) *change { return c.slots[slot{key: key}] }

func (c *change) set(value json.RawMessage) {
	c.value, c.inserts, c.below, c.slots = value, nil, nil, nil
}

// whole returns the value to write where nothing exists to be edited.
func (c *change) whole() json.RawMessage {
	if c.value != nil {
		return c.value
	}
	if len(c.below) == 1 && c.below[0].item != nil {
		return jsonList(c.below[0].whole())
	}
	var members []member
	for _, sub := range c.below {
		if !sub.remove {
			members = append(members, jsonMember(sub.key, sub.whole()))
		}
	}
	return jsonSyntax{}.join(container{shape: object, members: members})
}
