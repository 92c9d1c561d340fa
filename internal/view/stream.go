package view

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
)

// maxObject is far above any one object that a server stores.
const maxObject = 32 << 20

var errTooLarge = errors.New("the response holds an object of more than 32 MiB")

// Memory keeps the objects of one response within a budget. The response holds one at a time.
type Memory interface {
	// Grow is called before the object comes to have this size. It may wait for room.
	Grow(size int) error
	// Hold is called once the object is whole, and with 0 once it has been sent.
	Hold(size int)
}

func grow(memory Memory, size uint64) error {
	if size > maxObject {
		return errTooLarge
	}
	return memory.Grow(int(size))
}

// readAll reads a response that is one object.
func readAll(body io.Reader, memory Memory) ([]byte, error) {
	object := make([]byte, 0, 8<<10)
	for {
		if len(object) == cap(object) {
			if err := grow(memory, 2*uint64(len(object))); err != nil {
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

// framing says how a response holds its objects.
type framing int

const (
	listFraming framing = iota
	watchFraming
	webSocketFraming
)

// editor changes the objects of a list or a watch as they stream by, one at a time. All else passes byte for byte.
type editor struct {
	// wants is given the bytes of each item or event. Those that it does not want are not decoded.
	wants func(encoded []byte) bool
	// edit is given an object as a GET would return it. It returns the one to send instead, or nil for no change.
	// In a list in protobuf, that must be shorter by at least 3 bytes.
	edit   func(contentType string, object []byte, deleted bool) []byte
	memory Memory
}

// stream returns the edited body. Each event of a watch is passed on as soon as it is whole.
// Except for a WebSocket, canEdit must hold for the content type.
func (e editor) stream(body io.Reader, contentType string, framing framing) io.Reader {
	// A watch holds its buffer for as long as it lasts.
	size := 4 << 10
	if framing == listFraming {
		size = 32 << 10
	}
	s := &stream{editor: e, in: bufio.NewReaderSize(body, size), fills: framing == listFraming}
	isJSON := strings.HasPrefix(contentType, runtime.ContentTypeJSON)
	switch {
	case framing == webSocketFraming:
		s.next = s.nextWebSocketMessage
	case framing == listFraming && isJSON:
		s.next = s.jsonItems()
	case framing == listFraming:
		s.next = s.protobufItems()
	case isJSON:
		s.next = s.nextJSONEvent
	default:
		s.next = s.nextProtobufEvent
	}
	return s
}

// stream is the edited response.
type stream struct {
	editor
	in *bufio.Reader
	// next returns the next piece of the response, edited, or io.EOF.
	next func() ([]byte, error)
	// fills makes each Read return as much as fits, since ReverseProxy may flush after each.
	fills   bool
	pending []byte
	err     error
}

func (s *stream) Read(p []byte) (n int, err error) {
	for n < len(p) && (n == 0 || s.fills) {
		if len(s.pending) == 0 {
			// An idle watch must not keep its last event alive.
			s.pending = nil
			s.memory.Hold(0)
			if s.err != nil {
				return n, s.err
			}
			s.pending, s.err = s.next()
			s.memory.Hold(len(s.pending))
		}
		copied := copy(p[n:], s.pending)
		n, s.pending = n+copied, s.pending[copied:]
	}
	return n, nil
}

// appendSome waits for bytes, and appends as many of them as wanted says. With any error but io.EOF it returns none.
func (s *stream) appendSome(piece []byte, wanted func(buffered []byte) int) ([]byte, error) {
	if _, err := s.in.Peek(1); errors.Is(err, io.EOF) {
		return piece, err
	} else if err != nil {
		return nil, err
	}
	buffered, _ := s.in.Peek(s.in.Buffered())
	n := wanted(buffered)
	if err := grow(s.memory, uint64(len(piece)+n)); err != nil {
		return nil, err
	}
	piece = append(piece, buffered[:n]...)
	_, err := s.in.Discard(n)
	return piece, err
}

// take reads a piece whose size the response states.
func (s *stream) take(size uint64) ([]byte, error) {
	if err := grow(s.memory, size); err != nil {
		return nil, err
	}
	piece := make([]byte, size)
	if _, err := io.ReadFull(s.in, piece); errors.Is(err, io.EOF) {
		return nil, io.ErrUnexpectedEOF
	} else if err != nil {
		return nil, err
	}
	return piece, nil
}

// The first byte of a WebSocket frame that is a whole message (RFC 6455). The server sends each event as one.
const (
	textMessage   = 0x81
	binaryMessage = 0x82
)

func (s *stream) nextWebSocketMessage() ([]byte, error) {
	var head [2]byte
	if _, err := io.ReadFull(s.in, head[:]); err != nil {
		return nil, err
	}
	// A server masks nothing, so the second byte is the length, or says how long that is.
	size := uint64(head[1])
	if width := map[byte]int{126: 2, 127: 8}[head[1]]; width > 0 {
		var long [8]byte
		if _, err := io.ReadFull(s.in, long[8-width:]); err != nil {
			return nil, err
		}
		size = binary.BigEndian.Uint64(long[:])
	}
	payload, err := s.take(size)
	if err != nil {
		return nil, err
	}
	switch head[0] {
	case textMessage:
		payload = s.jsonEvent(payload)
	case binaryMessage:
		payload = s.protobufEvent(payload)
	}
	return frame(head[0], payload), nil
}

func frame(kind byte, payload []byte) []byte {
	head := []byte{kind, byte(len(payload))}
	if len(payload) > math.MaxUint16 {
		head = binary.BigEndian.AppendUint64([]byte{kind, 127}, uint64(len(payload)))
	} else if len(payload) > 125 {
		head = binary.BigEndian.AppendUint16([]byte{kind, 126}, uint16(len(payload)))
	}
	return append(head, payload...)
}
