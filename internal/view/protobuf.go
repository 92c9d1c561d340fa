package view

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
)

// A response is this prefix and a runtime.Unknown. Its field 2 holds the object, and a list's field 2 an item.
var protobufPrefix = []byte("k8s\x00")

const (
	contentField = 2
	// fillerField is one that no list has, so every decoder skips it.
	fillerField = 2047
)

var errBadProtobuf = errors.New("the response is not valid protobuf")

func (s *stream) nextProtobufEvent() ([]byte, error) {
	var size uint32
	if err := binary.Read(s.in, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	event, err := s.take(uint64(size))
	if err != nil {
		return nil, err
	}
	return withLength(s.protobufEvent(event)), nil
}

func withLength(event []byte) []byte {
	return append(binary.BigEndian.AppendUint32(make([]byte, 0, 4+len(event)), uint32(len(event))), event...)
}

func (e editor) protobufEvent(frame []byte) []byte {
	var event metav1.WatchEvent
	if !e.wants(frame) || event.Unmarshal(frame) != nil {
		return frame
	}
	deleted := event.Type == string(watch.Deleted)
	event.Object.Raw = e.edit(runtime.ContentTypeProtobuf, event.Object.Raw, deleted)
	if event.Object.Raw == nil {
		return frame
	}
	if edited, err := event.Marshal(); err == nil {
		return edited
	}
	return frame
}

// protobufItems splits a list into its fields. The list's length is sent before any item is known, so it cannot
// change: an item that an edit has shortened is padded with filler fields.
func (s *stream) protobufItems() func() ([]byte, error) {
	started, leftOfList := false, 0
	return func() ([]byte, error) {
		if !started {
			started = true
			return s.take(uint64(len(protobufPrefix)))
		}
		head, number, size, err := readFieldHead(s.in)
		if errors.Is(err, io.EOF) && leftOfList > 0 {
			return nil, io.ErrUnexpectedEOF
		} else if err != nil {
			return nil, err
		}
		if leftOfList == 0 && number == contentField {
			leftOfList = int(size)
			return head, nil
		}
		value, err := s.take(size)
		if err != nil {
			return nil, err
		}
		field := slices.Concat(head, value)
		inList := leftOfList > 0
		leftOfList = max(leftOfList-len(field), 0)
		if inList && number == contentField && s.wants(value) {
			return s.protobufItem(field), nil
		}
		return field, nil
	}
}

// protobufItem makes use of an item's field having the same number as the object's in an envelope.
func (e editor) protobufItem(field []byte) []byte {
	edited := e.edit(runtime.ContentTypeProtobuf, slices.Concat(protobufPrefix, field), false)
	edited = bytes.TrimPrefix(edited, protobufPrefix)
	gap := len(field) - len(edited)
	if edited == nil || gap < 3 {
		return field
	}
	// A filler takes 3 to 130 bytes: 2 for its tag, 1 for its length, and its content.
	for gap > 0 {
		size := gap
		if gap > 130 {
			size = 100
		}
		edited = protowire.AppendTag(edited, fillerField, protowire.BytesType)
		edited = protowire.AppendBytes(edited, make([]byte, size-3))
		gap -= size
	}
	return edited
}

// readFieldHead reads a field's tag, and its length or its whole value. size is what remains of it.
func readFieldHead(in *bufio.Reader) (head []byte, number protowire.Number, size uint64, err error) {
	peeked, err := in.Peek(2 * binary.MaxVarintLen64)
	if len(peeked) == 0 {
		return nil, 0, 0, err
	}
	number, wireType, length := protowire.ConsumeTag(peeked)
	var rest int
	if length > 0 && wireType == protowire.BytesType {
		size, rest = protowire.ConsumeVarint(peeked[length:])
	} else if length > 0 {
		rest = protowire.ConsumeFieldValue(number, wireType, peeked[length:])
	}
	if length < 0 || rest < 0 {
		return nil, 0, 0, errBadProtobuf
	}
	head = slices.Clone(peeked[:length+rest])
	_, err = in.Discard(len(head))
	return head, number, size, err
}
