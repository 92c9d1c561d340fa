package rewrite

import (
	"encoding/json"
	"slices"
	"strings"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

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

func steps(keys []string) []step {
	path := make([]step, len(keys))
	for i, key := range keys {
		path[i].key = key
	}
	return path
}

// change is a tree of edits, so that any number of them takes one pass over a body.
// A node sets a value, removes one, or leads to further nodes.
type change struct {
	step
	value  json.RawMessage
	remove bool
	// inserts are new items of the list here, in the order that they are to have. So before never falls.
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

var escapePointer = strings.NewReplacer("~", "~0", "/", "~1")
