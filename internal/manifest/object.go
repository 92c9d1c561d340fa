package manifest

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Append names the end of a list, as the last step of a Path.
const Append = "-"

// maxListDepth bounds the work, since each level of a List in a List is read again.
const maxListDepth = 10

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
}

// objects returns the object that node holds, or the items if it is a List.
func (d *document) objects(path Path, node *yaml.Node) ([]*Object, error) {
	value := jsonOf(node)
	if isNull(node) {
		return nil, nil
	}
	if value[0] != '{' {
		return nil, fmt.Errorf("the document at line %d is not a Kubernetes object: remove it, or fix what printed it",
			d.line)
	}
	object := &Object{doc: d, path: path}
	if err := json.Unmarshal(value, object); err != nil {
		return nil, fmt.Errorf("the document at line %d is not a Kubernetes object: %w", d.line, err)
	}
	if !strings.HasSuffix(object.Kind, "List") {
		return []*Object{object}, nil
	}

	if len(path)/2 >= maxListDepth {
		return nil, fmt.Errorf("the List at line %d nests more than %d Lists: use one", d.line, maxListDepth)
	}
	trail, items := walk(node, Path{"items"})
	if len(trail) == 0 || isNull(items) {
		return nil, nil
	}
	if expand(items).Kind != yaml.SequenceNode {
		return nil, fmt.Errorf("the List at line %d: its items are not a list", d.line)
	}
	var objects []*Object
	for i, item := range items.Content {
		found, err := d.objects(path.To("items").At(i), item)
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
	whole := o.path.To(path...)
	trail, node := walk(o.doc.value, whole)
	if len(trail) == len(whole) {
		return json.Unmarshal(jsonOf(node), into)
	}
	step := whole[len(trail)]
	if node.Kind == yaml.MappingNode || isNull(node) || node.Kind == yaml.SequenceNode && isIndex(step) {
		return json.Unmarshal([]byte("null"), into)
	}
	return fmt.Errorf("%s: what should hold %q is not a mapping", path, step)
}

// Add puts value at a key that does not exist yet, or before a list index, and
// makes the parents that are missing.
func (o *Object) Add(path Path, value any) error {
	encoded, err := json.Marshal(value)
	if err != nil {
		return err
	}
	block, err := blockNode(encoded)
	if err != nil {
		return err
	}
	path = o.path.To(path...)
	return o.doc.edit(path, false, func(root *yaml.Node) error {
		if root == o.doc.value {
			return add(root, path, rawJSON(indentJSON(encoded, o.doc.jsonIndent, len(path))))
		}
		return add(root, path, block)
	})
}

// Remove takes out the value at path. A parent that it leaves empty goes too,
// or back to the empty value that Add found there.
func (o *Object) Remove(path Path) error {
	path = o.path.To(path...)
	return o.doc.edit(path, true, func(root *yaml.Node) error {
		remove(root, path)
		return nil
	})
}

// Substitute replaces the first old in the string at path, and keeps its quoting.
func (o *Object) Substitute(path Path, old, replacement string) error {
	var current string
	if err := o.Decode(path, &current); err != nil {
		return err
	}
	path = o.path.To(path...)
	return o.doc.edit(path, true, func(root *yaml.Node) error {
		_, node := walk(root, path)
		if node.Kind != yaml.ScalarNode {
			return errShared
		}
		node.Tag, node.Value = "!!str", strings.Replace(current, old, replacement, 1)
		return nil
	})
}

func isIndex(step string) bool {
	_, err := strconv.Atoi(step)
	return err == nil || step == Append
}
