// Package manifest edits Kubernetes manifests in YAML or JSON.
//
// A document whose value does not change stays byte for byte. An edited one is encoded again from yaml.v3 nodes:
// it keeps its comments, order and quoting, but not its blank lines or indentation. An edit that a YAML alias
// would carry to another place is refused.
package manifest

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"replicaguard.io/replicaguard/internal/text"
)

// Stream is YAML documents, or JSON objects one after another.
type Stream struct {
	documents []*document
	// parsed is the documents before any was added or removed.
	parsed []*document
	eol    string
	json   bool
	// How the input began and ended, so that Bytes can do the same.
	hasBOM, unterminated bool
}

// Bytes returns the stream as UTF-8. Edits that cancel out leave the whole text as it came.
func (s *Stream) Bytes() []byte {
	var before, after strings.Builder
	unchanged := len(s.parsed) == len(s.documents)
	for _, d := range s.parsed {
		before.WriteString(d.text)
	}
	for i, d := range s.documents {
		encoded := d.String()
		after.WriteString(encoded)
		// A document that Replace added may equal the one that it removed.
		unchanged = unchanged && encoded == d.text && sameValue(s.parsed[i].original, d.original)
	}
	out := after.String()
	if unchanged {
		out = before.String()
	}
	if s.hasBOM {
		out = byteOrderMark + out
	}
	if s.unterminated {
		out = strings.TrimSuffix(out, s.eol)
	}
	return []byte(out)
}

// Objects lists the objects in order, with the items of a List in its place.
func (s *Stream) Objects() ([]*Object, error) {
	var objects []*Object
	for _, d := range s.documents {
		found, err := d.objects(nil, d.value)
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
	content := text.SafeJSON(string(indentJSON(encoded, "  ", 0))) + "\n"
	if !s.json {
		block, err := Marshal(value)
		if err != nil {
			return nil, err
		}
		content = documentMarker + "\n" + string(block)
	}
	return &document{text: strings.ReplaceAll(content, "\n", s.eol), original: encoded, value: rawJSON(encoded)}, nil
}
