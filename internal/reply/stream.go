package reply

import (
	"bufio"
	"errors"
	"io"
)

// maxPiece is far above any one object that a server stores.
const maxPiece = 32 << 20

var errTooLarge = errors.New("the response holds an object of more than 32 MiB")

func makeRoom(memory Memory, size uint64) error {
	if size > maxPiece {
		return errTooLarge
	}
	return memory.Grow(int(size))
}

// source is the response as it came. What is taken from it is kept within the limits of memory.
type source struct {
	*bufio.Reader
	memory Memory
}

// appendSome waits for bytes, and takes as many of them as wanted says.
func (s *source) appendSome(piece []byte, wanted func(buffered []byte) int) ([]byte, error) {
	if _, err := s.Peek(1); err != nil {
		return piece, err
	}
	buffered, _ := s.Peek(s.Buffered())
	n := wanted(buffered)
	if err := makeRoom(s.memory, uint64(len(piece)+n)); err != nil {
		return nil, err
	}
	piece = append(piece, buffered[:n]...)
	_, err := s.Discard(n)
	return piece, err
}

// take is for a piece whose size the response states.
func (s *source) take(size uint64) ([]byte, error) {
	if err := makeRoom(s.memory, size); err != nil {
		return nil, err
	}
	piece := make([]byte, size)
	if _, err := io.ReadFull(s, piece); errors.Is(err, io.EOF) {
		return nil, io.ErrUnexpectedEOF
	} else if err != nil {
		return nil, err
	}
	return piece, nil
}

// stream is the edited response.
type stream struct {
	source  *source
	next    cutter
	pending []byte
	err     error
}

func (s *stream) Read(p []byte) (int, error) {
	for len(s.pending) == 0 {
		// An idle watch must not keep its last event alive.
		s.pending = nil
		s.source.memory.Hold(0)
		if s.err != nil {
			return 0, s.err
		}
		if s.pending, s.err = s.next(); s.err != nil && !errors.Is(s.err, io.EOF) {
			s.pending = nil
		}
		s.source.memory.Hold(len(s.pending))
	}
	n := copy(p, s.pending)
	if s.pending = s.pending[n:]; len(s.pending) == 0 && errors.Is(s.err, io.EOF) {
		return n, io.EOF
	}
	return n, nil
}

// filling gives as much in each read as there is room for, since the proxy flushes after each.
type filling struct{ io.Reader }

func (f filling) Read(p []byte) (n int, err error) {
	for n < len(p) && err == nil {
		var more int
		more, err = f.Reader.Read(p[n:])
		n += more
	}
	return n, err
}
