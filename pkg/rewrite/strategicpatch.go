package rewrite

import (
	"encoding/json"
	"errors"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/util/strategicpatch"
)

const (
	patchDirective  = "$patch"
	retainDirective = "$retainKeys"
)

// listDirectives are followed by the key of the list that they are about.
var listDirectives = []string{"$setElementOrder/", "$deleteFromPrimitiveList/"}

func parseStrategicPatch(body []byte, resource Resource) (mergePatch, error) {
	p, err := parseMergePatch(body)
	p.schema, _ = resource.schema()
	return p, err
}

func (p mergePatch) strategicResult(live *Object) (json.RawMessage, error) {
	result, err := evaluate(func() ([]byte, error) {
		return strategicpatch.StrategicMergePatch(live.body, p.raw, reflect.New(p.schema).Interface())
	})
	if err != nil {
		return nil, errors.New("the strategic patch is invalid, or goes into a field that this build does not know")
	}
	return result, nil
}

// restated returns a patch that replaces the whole object by this one's result, with the change made.
// No directive of the caller's can then work against the change.
func (p mergePatch) restated(live *Object, c *change) ([]byte, error) {
	result, err := p.result(live)
	if err != nil {
		return nil, err
	}
	unstrip(c, live.body)
	c.atKeys(patchDirective).set(jsonString("replace"))
	return jsonTree(result).apply(c)
}

// unstrip turns each value that is taken out of a patch into the live one, which is what that leaves.
func unstrip(c *change, live []byte) {
	for _, sub := range c.below {
		value, _ := splitOrEmpty(live).last(sub.key)
		if sub.remove && value != nil {
			sub.remove = false
			sub.set(value)
		} else {
			unstrip(sub, value)
		}
	}
}

// directives are those in one object of a strategic patch.
type directives struct {
	active          bool
	replace, remove bool
	invalid         bool     // $patch has another value
	retain          []string // nil retains every key
}

func (p mergePatch) directivesIn(level container, literal bool) (d directives) {
	if p.schema == nil || literal {
		return d
	}
	action, _ := level.last(patchDirective)
	d = directives{active: true, replace: jsonText(action) == "replace", remove: jsonText(action) == "delete"}
	d.invalid = action != nil && !d.replace && !d.remove
	retain, _ := level.last(retainDirective)
	if action == nil && splitOrEmpty(retain).shape == list {
		d.retain = []string{}
		for _, item := range splitOrEmpty(retain).members {
			d.retain = append(d.retain, jsonText(item.value))
		}
	}
	return d
}

// drops reports whether $retainKeys removes the key.
func (d directives) drops(key string) bool { return d.retain != nil && !slices.Contains(d.retain, key) }

// treatsAsList reports whether a list directive names the key. If that is no list, the server may store anything.
func (d directives) treatsAsList(level container, key string) bool {
	return d.active && !d.replace && slices.ContainsFunc(listDirectives, func(directive string) bool {
		_, occurs := level.last(directive + key)
		return occurs > 0
	})
}

// admit extends c so that no directive works against it.
func (d directives) admit(c *change) {
	if !d.active {
		return
	}
	retain := slices.Clone(d.retain)
	for _, sub := range c.below {
		if !sub.remove && d.drops(sub.key) {
			retain = append(retain, sub.key)
		}
		if splitOrEmpty(sub.value).shape == list {
			for _, directive := range listDirectives {
				c.atKeys(directive + sub.key).remove = true
			}
		}
	}
	if len(retain) > len(d.retain) {
		keys, _ := json.Marshal(retain) // strings always marshal
		c.atKeys(retainDirective).set(keys)
	}
}

// translateItems finds each changed item in the patch. A merge patch holds the whole list,
// but a strategic one holds only some items, in any order.
func (p mergePatch) translateItems(c *change, patch, live container, literal bool) error {
	literal = literal || p.schema == nil || slices.ContainsFunc(patch.members, func(m member) bool {
		return p.directivesIn(splitOrEmpty(m.value), false).replace
	})
	patchItems, liveItems := indexItems(decodeItems(patch)), indexItems(decodeItems(live))
	c.slots = map[slot]*change{}
	for _, sub := range c.below {
		if sub.item == nil {
			return errNotObject
		}
		inPatch, inLive := patchItems.find(*sub.item), liveItems.find(*sub.item)
		if inPatch < 0 || inLive < 0 {
			return errPatchFails
		}
		sub.index = inPatch
		c.slots[slot{index: inPatch}] = sub
		if err := p.translate(sub, patch.members[inPatch].value, live.members[inLive].value, literal); err != nil {
			return err
		}
	}
	return nil
}
