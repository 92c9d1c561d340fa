package manifest

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Append names the end of a list, as the last step of a Path.
const Append = "-"

// Path leads from an object to a value in it, by keys and list indexes.
type Path []string

// To returns a longer path, and leaves p as it is.
func (p Path) To(steps ...string) Path { return slices.Concat(p, steps) }

// At returns the path of an item in the list at p.
func (p Path) At(index int) Path { return p.To(strconv.Itoa(index)) }

func (p Path) String() string { return strings.Join(p, ".") }

// Object is one Kubernetes object in a Stream. Its fields are as first read.
type Object struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Metadata   struct {
		Name      string `json:"name"`
		Namespace string `json:"namespace"`
		// Raw, because a wrong type in another's annotation is not ours to refuse.
		Annotations map[string]json.RawMessage `json:"annotations"`
	} `json:"metadata"`

	doc  *document
	path Path
	// value is the object as JSON, good while doc has had this many edits.
	value json.RawMessage
	edits int
}

func isList(kind string) bool { return strings.HasSuffix(kind, "List") }

func (d *document) allObjects() ([]*Object, error) {
	if d.items == nil {
		return d.objects(nil, d.value)
	}
	values := make([]json.RawMessage, len(d.items))
	for i, item := range d.items {
		values[i] = item.value
	}
	return d.itemObjects(nil, values)
}

func (d *document) objects(path Path, value json.RawMessage) ([]*Object, error) {
	if string(value) == "null" {
		return nil, nil
	}
	object := &Object{doc: d, path: path, value: value, edits: d.edits}
	if value[0] != '{' {
		return nil, fmt.Errorf("the document at line %d is not a Kubernetes object: remove it, or fix what printed it",
			d.line)
	}
	if err := json.Unmarshal(value, object); err != nil {
		return nil, fmt.Errorf("the document at line %d is not a Kubernetes object: %w", d.line, err)
	}
	if !isList(object.Kind) {
		return []*Object{object}, nil
	}

	var list struct {
		Items []json.RawMessage `json:"items"`
	}
	if err := json.Unmarshal(value, &list); err != nil {
		return nil, fmt.Errorf("the List at line %d: %w", d.line, err)
	}
	return d.itemObjects(path, list.Items)
}

func (d *document) itemObjects(list Path, items []json.RawMessage) ([]*Object, error) {
	var objects []*Object
	for i, item := range items {
		found, err := d.objects(list.To(itemsKey).At(i), item)
		if err != nil {
			return nil, err
		}
		objects = append(objects, found...)
	}
	return objects, nil
}

// InFile puts the name of the object's file, if it has one, before err.
func (o *Object) InFile(err error) error { return inFile(o.doc.file, err) }

// Line is where the object's document begins in its file.
func (o *Object) Line() int { return o.doc.line }

// Annotation returns "" where key is missing or not a string.
func (o *Object) Annotation(key string) string {
	var value string
	_ = json.Unmarshal(o.Metadata.Annotations[key], &value)
	return value
}

// Decode reads the current value at path, as encoding/json does. A missing value reads as null.
func (o *Object) Decode(path Path, into any) error {
	if o.edits != o.doc.edits {
		value, err := o.doc.lookUp(o.path)
		if err != nil {
			return err
		}
		o.value, o.edits = value, o.doc.edits
	}
	value, err := lookUp(o.value, path)
	if err != nil {
		return err
	}
	return json.Unmarshal(value, into)
}

// Add puts value at a key that does not exist yet, or before a list index, and
// makes the parents that are missing.
func (o *Object) Add(path Path, value any) error {
	return o.doc.change(o.path.To(path...), func(d *document, at Path) error { return d.add(at, value) })
}

// Remove takes out the value at path. A parent that it leaves empty goes too,
// or back to the empty value that Add found there.
func (o *Object) Remove(path Path) error {
	return o.doc.change(o.path.To(path...), (*document).remove)
}

// Substitute replaces the first old in the string at path, and keeps its quoting.
func (o *Object) Substitute(path Path, old, replacement string) error {
	return o.doc.change(o.path.To(path...), func(d *document, at Path) error {
		return d.substitute(at, old, replacement)
	})
}

func lookUp(value json.RawMessage, path Path) (json.RawMessage, error) {
	for _, step := range path {
		var next json.RawMessage
		if index, err := strconv.Atoi(step); err == nil && value[0] == '[' {
			var items []json.RawMessage
			if err := json.Unmarshal(value, &items); err != nil {
				return nil, err
			}
			if index < len(items) {
				next = items[index]
			}
		} else {
			var fields map[string]json.RawMessage
			if json.Unmarshal(value, &fields) != nil {
				return nil, fmt.Errorf("%s: what should hold %q is not a mapping", path, step)
			}
			next = fields[step]
		}
		if next == nil {
			return json.RawMessage("null"), nil
		}
		value = next
	}
	return value, nil
}
