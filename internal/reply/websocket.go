package reply

import (
	"encoding/binary"
	"io"
	"math"
)

// The first byte of a frame that is a whole message (RFC 6455). The server sends each event as one.
const (
	textMessage   = 0x81
	binaryMessage = 0x82
)

func (e Editor) webSocketMessages(in *source) cutter {
	return func() ([]byte, error) {
		var head [2]byte
		if _, err := io.ReadFull(in, head[:]); err != nil {
			return nil, err
		}
		// A server masks nothing, so the second byte is the length, or says how long that is.
		size := uint64(head[1])
		if width := map[byte]int{126: 2, 127: 8}[head[1]]; width > 0 {
			var long [8]byte
			if _, err := io.ReadFull(in, long[8-width:]); err != nil {
				return nil, err
			}
			size = binary.BigEndian.Uint64(long[:])
		}
		payload, err := in.take(size)
		if err != nil {
			return nil, err
		}
		switch head[0] {
		case textMessage:
			payload = e.jsonEvent(payload)
		case binaryMessage:
			payload = e.protobufEvent(payload)
		}
		return frame(head[0], payload), nil
	}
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
