package reply

import (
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

func (e Editor) protobufEvents(in *source) cutter {
	return func() ([]byte, error) {
		var size uint32
		if err := binary.Read(in, binary.BigEndian, &size); err != nil {
			return nil, err
		}
		event, err := in.take(uint64(size))
		if err != nil {
			return nil, err
		}
		return withLength(e.protobufEvent(event)), nil
	}
}

func withLength(event []byte) []byte {
	return append(binary.BigEndian.AppendUint32(make([]byte, 0, 4+len(event)), uint32(len(event))), event...)
}

func (e Editor) protobufEvent(frame []byte) []byte {
	var event metav1.WatchEvent
	if !e.Wants(frame) || event.Unmarshal(frame) != nil {
		return frame
	}
	deleted := event.Type == string(watch.Deleted)
	event.Object.Raw = e.Edit(Item{ContentType: runtime.ContentTypeProtobuf, Data: event.Object.Raw, Deleted: deleted})
	if event.Object.Raw == nil {
		return frame
	}
	if edited, err := event.Marshal(); err == nil {
		return edited
	}
	return frame
}

// protobufItems cuts a list into its fields. Its whole length comes first, before any item is known.
// So it must stay as it is, and what an edit takes from an item is made up for by a filler.
func (e Editor) protobufItems(in *source) cutter {
	started, leftOfList := false, 0
	return func() ([]byte, error) {
		if !started {
			started = true
			return in.take(uint64(len(protobufPrefix)))
		}
		head, number, size, err := readFieldHead(in)
		if errors.Is(err, io.EOF) && leftOfList > 0 {
			return nil, io.ErrUnexpectedEOF
		} else if err != nil {
			return nil, err
		}
		if leftOfList == 0 && number == contentField {
			leftOfList = int(size)
			return head, nil
		}
		value, err := in.take(size)
		if err != nil {
			return nil, err
		}
		field := slices.Concat(head, value)
		inList := leftOfList > 0
		if leftOfList = max(leftOfList-len(field), 0); inList && number == contentField && e.Wants(value) {
			return e.protobufItem(field), nil
		}
		return field, nil
	}
}

// protobufItem makes use of an item's field having the same number as the object's in an envelope.
func (e Editor) protobufItem(field []byte) []byte {
	edited := e.Edit(Item{ContentType: runtime.ContentTypeProtobuf, Data: slices.Concat(protobufPrefix, field)})
	edited = bytes.TrimPrefix(edited, protobufPrefix)
	gap := len(field) - len(edited)
	if edited == nil || gap < 3 {
		return field
	}
	// Fillers of up to 130 bytes, so that each length fits one byte, and none is left with less than its 3 of overhead.
	for gap > 0 {
		size := gap
		if gap > 130 {
			size = 100
		}
		edited = protowire.AppendBytes(protowire.AppendTag(edited, fillerField, protowire.BytesType), make([]byte, size-3))
		gap -= size
	}
	return edited
}

// readFieldHead reads a field's tag, and its length or its whole value. size is what remains of it.
func readFieldHead(in *source) (head []byte, number protowire.Number, size uint64, err error) {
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
