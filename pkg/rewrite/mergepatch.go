package rewrite

import (
	"encoding/json"
	"errors"
	"reflect"

	jsonpatch "github.com/evanphx/json-patch/v5"
)

// mergePatch is a JSON merge patch (RFC 7386), or with a schema a strategic one, which adds directives to it.
type mergePatch struct {
	tree
	schema reflect.Type
}

// NewMergePatch returns a JSON merge patch that sets or removes these members.
func NewMergePatch(members ...Member) []byte {
	var c change
	for _, m := range members {
		if m.Value == nil {
			m.Value = jsonNull
		}
		c.atKeys(m.Path...).set(m.Value)
	}
	return c.whole()
}

func parseMergePatch(body []byte) (p mergePatch, err error) {
	p.tree, err = parseJSON(body)
	return p, err
}

func (p mergePatch) reaches(path []string) bool {
	found, err := p.effect(nil, path)
	return err != nil || found.Effect != Untouched
}

func (p mergePatch) effect(_ *Object, path []string) (effect, error) {
	raw, replaced, repeated := p.raw, false, false
	for i, key := range path {
		level, err := p.syntax.split(raw)
		if err != nil {
			return effect{}, err
		}
		if level.shape != object {
			return effect{}, errNotObject
		}
		value, occurs := level.last(key)
		d := p.directivesIn(level, replaced)
		replaced, repeated = replaced || d.replace, repeated || occurs > 1
		switch {
		case d.invalid, d.drops(key) && value != nil && !isNull(value), d.remove && i == 0:
			return effect{}, errPatchFails
		case d.treatsAsList(level, key):
			return effect{}, errors.New("the patch has a list directive for a value that is no list")
		case d.remove, d.drops(key), value == nil && replaced, isNull(value) && i < len(path)-1:
			return effect{Effect: Dropped}, nil
		case value == nil:
			return effect{Effect: Untouched}, nil
		}
		raw = value
	}
	found := effect{Effect: Stated, value: raw}
	if isNull(raw) {
		found = effect{Effect: Dropped}
	}
	if !replaced && !repeated {
		found.strip = path
	}
	return found, nil
}

func (p mergePatch) result(live *Object) (json.RawMessage, error) {
	if err := checkPatchDepth(p.raw); err != nil {
		return nil, err
	}
	if p.schema != nil {
		return p.strategicResult(live)
	}
	return evaluate(func() ([]byte, error) { return jsonpatch.MergePatch(live.body, p.raw) })
}

func (p mergePatch) encode(live *Object, c *change) ([]byte, error) {
	if err := p.translate(c, p.raw, live.body, false); err != nil {
		return nil, err
	}
	return p.apply(c)
}

// translate turns changes to the stored object into changes to the patch.
// Where literal is set, this part of the patch is stored as it stands, and nothing is merged.
func (p mergePatch) translate(c *change, patch, live []byte, literal bool) error {
	level, err := p.syntax.split(patch)
	if err != nil {
		return err
	}
	liveLevel := splitOrEmpty(live)
	if level.shape == list {
		return p.translateItems(c, level, liveLevel, literal)
	}
	d := p.directivesIn(level, literal)
	literal = literal || d.replace
	d.admit(c)
	for _, sub := range c.below {
		if len(sub.below) == 0 {
			continue
		}
		value, _ := level.last(sub.key)
		liveValue, _ := liveLevel.last(sub.key)
		if !literal && (isNull(value) || d.drops(sub.key) || p.directivesIn(splitOrEmpty(value), false).remove) {
			sub.set(removingTheRest(sub, liveValue))
		} else if value != nil {
			if err := p.translate(sub, value, liveValue, literal); err != nil {
				return err
			}
		}
	}
	return nil
}

// removingTheRest spells out the removal of an object member by member, sparing what c sets.
func removingTheRest(c *change, live []byte) json.RawMessage {
	for _, m := range splitOrEmpty(live).members {
		if sub := c.member(m.key); sub == nil {
			c.atKeys(m.key).set(jsonNull)
		} else if len(sub.below) > 0 {
			sub.set(removingTheRest(sub, m.value))
		}
	}
	return c.whole()
}

// splitOrEmpty splits valid JSON, and takes a missing value for one with no members.
func splitOrEmpty(value []byte) (level container) {
	if value != nil {
		level, _ = jsonSyntax{}.split(value)
	}
	return level
}
