package view

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
)

// nextJSONEvent relies on the server's line break after each event.
func (s *stream) nextJSONEvent() (line []byte, err error) {
	toLineEnd := func(buffered []byte) int { return cmp.Or(bytes.IndexByte(buffered, '\n')+1, len(buffered)) }
	for !bytes.HasSuffix(line, []byte("\n")) {
		line, err = s.appendSome(line, toLineEnd)
		if err != nil {
			// Half an event is of no use to anyone, and would not be edited.
			return nil, err
		}
	}
	return s.jsonEvent(line), nil
}

// jsonEvent relies on the server's form of an event, which is its type and then its object.
func (e editor) jsonEvent(line []byte) []byte {
	const objectKey = `"object":`
	start, end := bytes.Index(line, []byte(objectKey))+len(objectKey), bytes.LastIndexByte(line, '}')
	if start < len(objectKey) || end < start || !e.wants(line) {
		return line
	}
	deleted := bytes.Contains(line[:start], []byte(watch.Deleted))
	edited := e.edit(runtime.ContentTypeJSON, line[start:end], deleted)
	if edited == nil {
		return line
	}
	return slices.Concat(line[:start], edited, line[end:])
}

// jsonItems splits a list before and after each object in its items.
func (s *stream) jsonItems() func() ([]byte, error) {
	var list listScanner
	return func() (piece []byte, err error) {
		inItem := list.item
		for list.item == inItem && (inItem || len(piece) == 0) {
			piece, err = s.appendSome(piece, list.scan)
			if errors.Is(err, io.EOF) && list.depth > 0 {
				return nil, io.ErrUnexpectedEOF
			} else if err != nil {
				return piece, err
			}
		}
		if inItem && s.wants(piece) {
			if edited := s.edit(runtime.ContentTypeJSON, piece, false); edited != nil {
				return edited, nil
			}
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
			s.inString = true
			if s.depth == 1 {
				s.key = s.key[:0]
			}
		case c == '{' && s.depth == 2 && !s.item && bytes.Equal(s.key, []byte(`items"`)):
			s.item = true
			return i
		case c == '{' || c == '[':
			s.depth++
		case c == '}' || c == ']':
			s.depth--
			if s.item && s.depth == 2 {
				s.item = false
				return i + 1
			}
		}
	}
	return len(data)
}
