package manifest

import (
	"bytes"
	"encoding/json"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"replicaguard.io/replicaguard/internal/text"
)

// Stream is YAML documents, or JSON objects one after another.
type Stream struct {
	documents []*document
	// parsed is the documents before any edit.
	parsed []document
	eol    string
	json   bool
	// How the input began and ended, so that Bytes can do the same.
	marked, unterminated bool
}

// Bytes returns the stream as UTF-8, with everything that was not edited as
// it came. Edits that cancel out leave the whole text as it came.
func (s *Stream) Bytes() []byte {
	var out bytes.Buffer
	if s.marked {
		out.WriteString(byteOrderMark)
	}
	unchanged := slices.EqualFunc(s.parsed, s.documents, func(old document, d *document) bool {
		return sameValue(old.value, d.value) && slices.EqualFunc(old.items, d.items, func(a, b item) bool {
			return sameValue(a.value, b.value)
		})
	})
	for i, d := range s.documents {
		if unchanged {
			d = &s.parsed[i]
		}
		out.WriteString(d.wholeText())
	}
	if s.unterminated {
		return bytes.TrimSuffix(out.Bytes(), []byte(s.eol))
	}
	return out.Bytes()
}

func sameValue(a, b json.RawMessage) bool {
	var left, right any
	return bytes.Equal(a, b) ||
		json.Unmarshal(a, &left) == nil && json.Unmarshal(b, &right) == nil && reflect.DeepEqual(left, right)
}

// Objects lists the objects in order, with the items of a List in its place.
func (s *Stream) Objects() ([]*Object, error) {
	var objects []*Object
	for _, d := range s.documents {
		found, err := d.allObjects()
		if err != nil {
			return nil, inFile(d.file, err)
		}
		objects = append(objects, found...)
	}
	return objects, nil
}

// Replace removes old, which is in stream order, and adds values where the first
// of them stood. With no old they go last: in the List that holds beside, else
// in the stream. Objects listed before the call must not be used after it.
func (s *Stream) Replace(old []*Object, values []any, beside *Object) error {
	anchor, at := beside, len(s.documents)
	item := Append
	if len(old) > 0 {
		anchor, at = old[0], slices.Index(s.documents, old[0].doc)
		if len(anchor.path) > 0 {
			item = anchor.path[len(anchor.path)-1]
		}
	}
	for _, object := range slices.Backward(old) {
		if len(object.path) == 0 {
			s.documents = slices.DeleteFunc(s.documents, func(d *document) bool { return d == object.doc })
		} else if err := object.Remove(nil); err != nil {
			return err
		}
	}

	for i, value := range values {
		if len(anchor.path) > 0 {
			place := item
			if first, err := strconv.Atoi(item); err == nil {
				place = strconv.Itoa(first + i)
			}
			list := Object{doc: anchor.doc, path: anchor.path[:len(anchor.path)-1]}
			if err := list.Add(Path{place}, value); err != nil {
				return err
			}
			continue
		}
		d, err := s.newDocument(value)
		if err != nil {
			return err
		}
		s.documents = slices.Insert(s.documents, at+i, d)
	}
	return nil
}

func (s *Stream) newDocument(value any) (*document, error) {
	encoded, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	content := text.SafeJSON(indentJSON(encoded, "")) + "\n"
	if !s.json {
		content, err = blockYAML(encoded, true)
		if err != nil {
			return nil, err
		}
		content = documentMarker + "\n" + content
	}
	return &document{text: strings.ReplaceAll(content, "\n", s.eol), eol: s.eol, value: encoded}, nil
}
