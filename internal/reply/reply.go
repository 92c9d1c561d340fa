// Package reply edits the objects in a response of the API server as it streams by, one at a time,
// in JSON or protobuf. All else passes byte for byte. It opens no connection.
package reply

import (
	"bufio"
	"errors"
	"io"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
)

// Shape says how a response holds its objects.
type Shape int

// The shapes.
const (
	List Shape = iota
	Watch
	// WebSocket is a watch whose events are messages.
	WebSocket
)

// Item is one object of a list or a watch, as a GET of it would have it.
type Item struct {
	ContentType string
	Data        []byte
	// Deleted says that it comes from a DELETED event.
	Deleted bool
}

// Editor changes the objects of one response.
type Editor struct {
	// Wants is asked of the bytes of each item or event. Those that it does not want are not decoded.
	Wants func(encoded []byte) bool
	// Edit returns the object to send in the place of the item, or nil to send that as it is.
	// In a list in protobuf, the result must be shorter by at least 3 bytes.
	Edit   func(Item) []byte
	Memory Memory
}

// Memory keeps the objects of one response within a budget. The response holds one at a time.
type Memory interface {
	// Grow is called before the object comes to have this size. It may wait for room.
	Grow(size int) error
	// Hold is called once the object is whole, and with 0 once it has been sent.
	Hold(size int)
}

// cutter returns the next piece of a response, edited, or io.EOF.
type cutter func() ([]byte, error)

// Stream returns the edited body. Each event of a watch is passed on as soon as it is whole.
// Except for a WebSocket, CanEdit must hold for the content type.
func (e Editor) Stream(body io.Reader, contentType string, shape Shape) io.Reader {
	// A watch holds its buffer for as long as it lasts.
	size := 4 << 10
	if shape == List {
		size = 32 << 10
	}
	in := &source{Reader: bufio.NewReaderSize(body, size), memory: e.Memory}
	s := &stream{source: in}
	switch isJSON := strings.HasPrefix(contentType, runtime.ContentTypeJSON); {
	case shape == WebSocket:
		s.next = e.webSocketMessages(in)
	case shape == List && isJSON:
		s.next = e.jsonItems(in)
	case shape == List:
		s.next = e.protobufItems(in)
	case isJSON:
		s.next = e.jsonEvents(in)
	default:
		s.next = e.protobufEvents(in)
	}
	if shape == List {
		return filling{s}
	}
	return s
}

// Accept narrows an Accept header to the encodings that can be edited, unless that leaves none.
func Accept(header string) string {
	var kept []string
	for choice := range strings.SplitSeq(header, ",") {
		choice = strings.TrimSpace(choice)
		if CanEdit(choice) || strings.Contains(choice, "/*") {
			kept = append(kept, choice)
		}
	}
	if len(kept) == 0 {
		return header
	}
	return strings.Join(kept, ",")
}

// ReadObject reads a response that is one object.
func ReadObject(body io.Reader, memory Memory) ([]byte, error) {
	object := make([]byte, 0, 8<<10)
	for {
		if len(object) == cap(object) {
			if err := makeRoom(memory, 2*uint64(len(object))); err != nil {
				return nil, err
			}
			object = slices.Grow(object, len(object))
		}
		n, err := body.Read(object[len(object):cap(object)])
		object = object[:len(object)+n]
		if errors.Is(err, io.EOF) {
			memory.Hold(len(object))
			return object, nil
		} else if err != nil {
			return nil, err
		}
	}
}

// CanEdit reports whether a response with this content type can be edited.
func CanEdit(contentType string) bool {
	mediaType, _, _ := strings.Cut(contentType, ";")
	return mediaType == runtime.ContentTypeJSON || mediaType == runtime.ContentTypeProtobuf
}
