package manifest

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

var errChangesMore = errors.New("cannot be edited without changing something else, " +
	"as when a YAML anchor or merge key shares it: write that part out in full, " +
	"or pass the input through 'kustomize build' first")

// document is the text of one document, and that text's value as JSON.
type document struct {
	text  string
	value json.RawMessage
	// items is set for a List that was cut. Then text is what comes before them, and there is no value.
	items []item
	eol   string
	file  string
	line  int
	edits int
}

// change makes an edit at path. The document and the path that edit gets may be those of an excerpt.
func (d *document) change(path Path, edit func(*document, Path) error) (err error) {
	if d.items == nil {
		err = edit(d, path)
	} else {
		err = d.editExcerpt(path, edit)
	}
	if errors.Is(err, errChangesMore) {
		return fmt.Errorf("the document at line %d: %s %w", d.line, path, err)
	} else if err != nil {
		return fmt.Errorf("the document at line %d: %w", d.line, err)
	}
	return nil
}

func (d *document) add(path Path, value any) error {
	encoded, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return d.edit(path, func(s *source, trail []entry) (string, error) {
		if len(trail) == len(path) {
			// The item that is there now moves down.
			trail = trail[:len(trail)-1]
		}
		parent, rest := s.root, path[len(trail):]
		if len(trail) > 0 {
			parent = trail[len(trail)-1].value()
		}
		if len(parent.Content) == 0 && len(trail) > 0 {
			return s.fill(trail, wrap(rest, encoded))
		}
		index := entryCount(parent)
		if at, err := strconv.Atoi(rest[0]); err == nil && parent.Kind == yaml.SequenceNode {
			index = min(at, index)
		}
		return s.insert(trail, entry{parent, index}, wrap(rest, encoded))
	}, func(parent any, step string) any {
		var added any
		_ = json.Unmarshal(encoded, &added) // Marshal made it.
		if isIndex(step) {
			items, _ := parent.([]any)
			at, err := strconv.Atoi(step)
			if err != nil {
				at = len(items)
			}
			return slices.Insert(items, min(at, len(items)), added)
		}
		return withField(parent, step, added)
	})
}

func (d *document) remove(path Path) error {
	return d.edit(path, func(s *source, trail []entry) (string, error) {
		if len(trail) < len(path) {
			return s.text, nil
		}
		for len(trail) > 1 && entryCount(trail[len(trail)-1].parent) == 1 {
			trail = trail[:len(trail)-1]
			if text, ok := s.unfill(trail); ok {
				return text, nil
			}
		}
		return s.cut(trail), nil
	}, func(parent any, step string) any {
		if items, ok := parent.([]any); ok {
			if at, err := strconv.Atoi(step); err == nil && at < len(items) {
				return slices.Delete(items, at, at+1)
			}
			return items
		}
		return withField(parent, step, nil)
	})
}

func (d *document) substitute(path Path, old, replacement string) error {
	return d.edit(path, func(s *source, trail []entry) (string, error) {
		if len(trail) < len(path) {
			return s.text, nil
		}
		start := s.offset(trail[len(trail)-1].value())
		return s.text[:start] + strings.Replace(s.text[start:], old, replacement, 1), nil
	}, func(parent any, step string) any {
		fields, _ := parent.(map[string]any)
		current, _ := fields[step].(string)
		return withField(parent, step, strings.Replace(current, old, replacement, 1))
	})
}

// edit makes one change twice, to the text and to the value, and keeps the text
// only if the two agree. That catches anchors, merge keys and odd layouts alike.
func (d *document) edit(
	path Path, splice func(*source, []entry) (string, error), change func(parent any, step string) any,
) error {
	s, err := newSource(d.text, d.eol)
	if err != nil {
		return err
	}
	text, err := splice(s, s.walk(path))
	if err != nil {
		return err
	}

	var want, got any
	if err := json.Unmarshal(d.value, &want); err != nil {
		return err
	}
	value, err := toJSON(text)
	if err != nil || json.Unmarshal(value, &got) != nil ||
		!reflect.DeepEqual(withoutEmpty(got), withoutEmpty(changed(want, path, change))) {
		return errChangesMore
	}
	d.text, d.value = text, value
	d.edits++
	return nil
}

func isIndex(step string) bool {
	_, err := strconv.Atoi(step)
	return err == nil || step == Append
}

// wrap nests value so that path leads to it.
func wrap(path Path, value []byte) []byte {
	for _, step := range slices.Backward(path) {
		if isIndex(step) {
			value = fmt.Appendf(nil, "[%s]", value)
		} else {
			key, _ := json.Marshal(step) // A string always encodes.
			value = fmt.Appendf(nil, "{%s:%s}", key, value)
		}
	}
	return value
}

// changed applies change to the parent of the value at path.
func changed(value any, path Path, change func(parent any, step string) any) any {
	if len(path) == 1 {
		return change(value, path[0])
	}
	if items, ok := value.([]any); ok {
		if at, err := strconv.Atoi(path[0]); err == nil && at < len(items) {
			items[at] = changed(items[at], path[1:], change)
		}
		return items
	}
	fields, _ := value.(map[string]any)
	return withField(value, path[0], changed(fields[path[0]], path[1:], change))
}

func withField(parent any, key string, value any) any {
	fields, ok := parent.(map[string]any)
	if !ok {
		fields = map[string]any{}
	}
	fields[key] = value
	return fields
}

// withoutEmpty makes absent, null, [] and {} the same, as they are for the fields edited here.
func withoutEmpty(value any) any {
	switch value := value.(type) {
	case []any:
		for i := range value {
			value[i] = withoutEmpty(value[i])
		}
		if len(value) == 0 {
			return nil
		}
	case map[string]any:
		for key := range value {
			value[key] = withoutEmpty(value[key])
			if value[key] == nil {
				delete(value, key)
			}
		}
		if len(value) == 0 {
			return nil
		}
	}
	return value
}
