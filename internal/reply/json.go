package reply

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
)

// jsonEvents relies on the server's line break after each event.
func (e Editor) jsonEvents(in *source) cutter {
	toLineEnd := func(buffered []byte) int { return cmp.Or(bytes.IndexByte(buffered, '\n')+1, len(buffered)) }
	return func() (line []byte, err error) {
		for !bytes.HasSuffix(line, []byte("\n")) {
			if line, err = in.appendSome(line, toLineEnd); err != nil {
				// Half an event is of no use to anyone, and would not be edited.
				return nil, err
			}
		}
		return e.jsonEvent(line), nil
	}
}

// jsonEvent relies on the server's form of an event, which is its type and then its object.
func (e Editor) jsonEvent(line []byte) []byte {
	const objectKey = `"object":`
	start, end := bytes.Index(line, []byte(objectKey))+len(objectKey), bytes.LastIndexByte(line, '}')
	if start < len(objectKey) || end < start || !e.Wants(line) {
		return line
	}
	deleted := bytes.Contains(line[:start], []byte(watch.Deleted))
	edited := e.Edit(Item{ContentType: runtime.ContentTypeJSON, Data: line[start:end], Deleted: deleted})
	if edited == nil {
		return line
	}
	return slices.Concat(line[:start], edited, line[end:])
}

// jsonItems cuts a list before and after each object in its items.
func (e Editor) jsonItems(in *source) cutter {
	var s listScanner
	return func() (piece []byte, err error) {
		inItem := s.item
		for s.item == inItem && (inItem || len(piece) == 0) {
			if piece, err = in.appendSome(piece, s.scan); errors.Is(err, io.EOF) && s.depth > 0 {
				return nil, io.ErrUnexpectedEOF
			} else if err != nil {
				return piece, err
			}
		}
		if !inItem || !e.Wants(piece) {
			return piece, nil
		}
		if edited := e.Edit(Item{ContentType: runtime.ContentTypeJSON, Data: piece}); edited != nil {
			return edited, nil
		}
		return piece, nil
	}
}

// listScanner follows the nesting of a list's JSON, without decoding it.
type listScanner struct {
	depth             int
	inString, escaped bool
	// key is the start of the last string at the top level, and item says that the next byte belongs to an item.
	key  []byte
	item bool
}

// scan returns how many bytes come before an item starts or after it ends, or else all.
func (s *listScanner) scan(data []byte) int {
	for i, c := range data {
		switch {
		case s.escaped:
			s.escaped = false
		case s.inString:
			s.inString, s.escaped = c != '"', c == '\\'
			if s.depth == 1 && len(s.key) < 8 {
				s.key = append(s.key, c)
			}
		case c == '"':
			if s.inString = true; s.depth == 1 {
				s.key = s.key[:0]
			}
		case c == '{' && s.depth == 2 && !s.item && bytes.Equal(s.key, []byte(`items"`)):
			s.item = true
			return i
		case c == '{' || c == '[':
			s.depth++
		case c == '}' || c == ']':
			if s.depth--; s.item && s.depth == 2 {
				s.item = false
				return i + 1
			}
		}
	}
	return len(data)
}
