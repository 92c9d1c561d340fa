package rewrite

import (
	"bytes"
	"errors"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

var errBadProtobuf = errors.New("the body is not valid protobuf")

// record is one occurrence of a field on the wire.
type record struct {
	number protowire.Number
	raw    []byte // with its tag
}

// message is a protobuf message, split into records that join to the same bytes.
type message []record

func splitMessage(data []byte) (message, error) {
	m := make(message, 0, 16)
	for len(data) > 0 {
		number, _, length := protowire.ConsumeField(data)
		if length < 0 {
			return nil, errBadProtobuf
		}
		m = append(m, record{number, data[:length]})
		if len(m) > maxMembers {
			return nil, errTooWide
		}
		data = data[length:]
	}
	return m, nil
}

func (m message) join() []byte {
	pieces := make([][]byte, len(m))
	for i, r := range m {
		pieces[i] = r.raw
	}
	return bytes.Join(pieces, nil)
}

// positions lists where a field occurs.
func (m message) positions(number protowire.Number) (found []int) {
	for i, r := range m {
		if r.number == number {
			found = append(found, i)
		}
	}
	return found
}

func (m message) only(number protowire.Number) (found message) {
	for _, r := range m {
		if r.number == number {
			found = append(found, r)
		}
	}
	return found
}

func (m message) without(number protowire.Number) message {
	return slices.DeleteFunc(m, func(r record) bool { return r.number == number })
}

// merged returns the message in a field. Where the field is repeated, its occurrences add up.
func (m message) merged(number protowire.Number) (message, error) {
	var all message
	for _, i := range m.positions(number) {
		part, err := m[i].message()
		if err != nil {
			return nil, err
		}
		if all == nil {
			all = part
		} else {
			all = append(all, part...)
		}
		if len(all) > maxMembers {
			return nil, errTooWide
		}
	}
	return all, nil
}

// replace puts records where the field last occurs, or else at the end.
// Earlier occurrences stay, so that the server still sees a fault in them.
func (m message) replace(number protowire.Number, records ...record) message {
	if found := m.positions(number); len(found) > 0 {
		last := found[len(found)-1]
		return slices.Replace(m, last, last+1, records...)
	}
	return append(m, records...)
}

func (r record) message() (message, error) {
	_, wireType, tagLength := protowire.ConsumeTag(r.raw)
	if wireType != protowire.BytesType {
		return nil, errBadProtobuf
	}
	payload, _ := protowire.ConsumeBytes(r.raw[tagLength:])
	return splitMessage(payload)
}

// mapKey returns the key of a record that is an entry of a map.
func (r record) mapKey() string {
	entry, _ := r.message()
	return string(entry.lastBytes(1))
}

// lastBytes returns the content of a field that holds text or bytes, or nil if it has none.
func (m message) lastBytes(number protowire.Number) []byte {
	for _, r := range slices.Backward(m) {
		_, wireType, tagLength := protowire.ConsumeTag(r.raw)
		if r.number == number && wireType == protowire.BytesType {
			content, _ := protowire.ConsumeBytes(r.raw[tagLength:])
			return content
		}
	}
	return nil
}

func embed(number protowire.Number, m message) record {
	size := 0
	for _, r := range m {
		size += len(r.raw)
	}
	raw := make([]byte, 0, protowire.SizeTag(number)+protowire.SizeBytes(size))
	raw = protowire.AppendTag(raw, number, protowire.BytesType)
	raw = protowire.AppendVarint(raw, uint64(size))
	for _, r := range m {
		raw = append(raw, r.raw...)
	}
	return record{number, raw}
}
