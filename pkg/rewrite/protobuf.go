package rewrite

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"strconv"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kjson "sigs.k8s.io/json"
)

// A body is this prefix and a runtime.Unknown, whose second field holds the object.
var protobufPrefix = []byte("k8s\x00")

const (
	envelopeObjectField = 2
	// rawField holds the JSON of a FieldsV1.
	rawField = 1
)

var errUnknownField = errors.New("this build does not know the field, so it cannot write it as protobuf; " +
	"upgrade replicaguard, or have the operator send JSON")

// protobufDocument is edited on the wire. The compiled-in type only supplies field numbers and
// encodes the new values, since a decode through it would drop a newer cluster's fields.
type protobufDocument struct {
	envelope message
	object   message
	schema   reflect.Type
}

// generated is what Kubernetes' types have for protobuf.
type generated interface {
	Marshal() ([]byte, error)
	Unmarshal([]byte) error
}

func parseProtobuf(body []byte, schema reflect.Type) (d protobufDocument, err error) {
	data, ok := bytes.CutPrefix(body, protobufPrefix)
	if !ok {
		return d, errBadProtobuf
	}
	d.envelope, err = splitMessage(data)
	if err != nil {
		return d, err
	}
	found := d.envelope.positions(envelopeObjectField)
	if len(found) == 0 {
		return d, errBadProtobuf
	}
	d.schema = schema
	d.object, err = d.envelope[found[len(found)-1]].message()
	return d, err
}

func (d protobufDocument) lookup(path []string) (json.RawMessage, error) {
	m, t := d.object, d.schema
	for len(path) > 0 {
		f, ok := fieldByName(t, path[0])
		if !ok {
			return nil, errUnknownField
		}
		// A string can be read without decoding its message.
		if len(path) == 1 && f.holds == reflect.TypeFor[string]() {
			if text := m.lastBytes(f.number); len(text) > 0 && utf8.Valid(text) {
				return jsonString(string(text)), nil
			}
		}
		if !f.inline && (len(path) == 1 || f.holds.Kind() != reflect.Struct) {
			m = m.only(f.number)
			break
		}
		var err error
		m, err = m.merged(f.number)
		if err != nil {
			return nil, err
		}
		t = f.holds
		if !f.inline {
			path = path[1:]
		}
	}
	typed := reflect.New(t).Interface().(generated)
	if typed.Unmarshal(m.join()) != nil {
		return nil, errBadProtobuf
	}
	data, err := json.Marshal(typed)
	if err != nil {
		return nil, errBadProtobuf
	}
	return jsonTree(data).lookup(path)
}

func (d protobufDocument) admits(c *change) error {
	_, err := encodeMessage(d.schema, c.whole())
	return err
}

func (d protobufDocument) apply(c *change) ([]byte, error) {
	object, err := editMessage(slices.Clone(d.object), d.schema, c.below)
	if err != nil {
		return nil, err
	}
	envelope := slices.Clone(d.envelope).replace(envelopeObjectField, embed(envelopeObjectField, object))
	return slices.Concat(protobufPrefix, envelope.join()), nil
}

func editMessage(m message, t reflect.Type, changes []*change) (message, error) {
	for _, c := range changes {
		f, ok := fieldByName(t, c.key)
		var err error
		switch {
		case !ok:
			err = errUnknownField
		case f.inline:
			m, err = editEmbedded(m, f, []*change{c})
		case c.remove:
			m = m.without(f.number)
		case c.value == nil && f.holds.Kind() == reflect.Struct:
			m, err = editEmbedded(m, f, c.below)
		case c.value == nil && f.holds.Kind() == reflect.Slice:
			err = editItems(m, f, c.below)
			if err == nil {
				m, err = insertItems(m, t, f, c)
			}
		default:
			m, err = setField(m, t, f, c)
		}
		if err != nil {
			return nil, err
		}
	}
	return m, nil
}

// editEmbedded edits the last occurrence of a message field, or adds one.
func editEmbedded(m message, f protobufField, changes []*change) (message, error) {
	var last record
	if found := m.positions(f.number); len(found) > 0 {
		last = m[found[len(found)-1]]
	} else {
		last = embed(f.number, nil)
	}
	edited, err := editRecord(last, f.holds, changes)
	return m.replace(f.number, edited), err
}

func editRecord(r record, t reflect.Type, changes []*change) (record, error) {
	inner, err := r.message()
	if err == nil {
		inner, err = editMessage(inner, t, changes)
	}
	return embed(r.number, inner), err
}

func editItems(m message, f protobufField, changes []*change) error {
	found := m.positions(f.number)
	for _, c := range changes {
		if c.item == nil || c.index >= len(found) || f.holds.Elem().Kind() != reflect.Struct {
			return errNotObject
		}
		if c.remove {
			m[found[c.index]].raw = nil
			continue
		}
		item, err := editRecord(m[found[c.index]], f.holds.Elem(), c.below)
		if err != nil {
			return err
		}
		m[found[c.index]] = item
	}
	return nil
}

func insertItems(m message, t reflect.Type, f protobufField, c *change) (message, error) {
	found := m.positions(f.number)
	var edited message
	next := 0
	for _, insert := range c.inserts {
		var alone change
		alone.at(c.step).set(jsonList(insert.value))
		encoded, err := encodeMessage(t, alone.whole())
		if err != nil || len(found) == 0 || insert.before > len(found) {
			return nil, cmp.Or(err, errNotObject)
		}
		at := found[len(found)-1] + 1
		if insert.before < len(found) {
			at = found[insert.before]
		}
		edited = append(edited, m[next:at]...)
		edited = append(edited, encoded.only(f.number)...)
		next = at
	}
	return append(edited, m[next:]...), nil
}

// setField sets a whole field, or some entries of a map.
func setField(m message, t reflect.Type, f protobufField, c *change) (message, error) {
	// The view sets these two types in every object that it shows, so they are encoded directly, for speed.
	if f.holds == reflect.TypeFor[int32]() {
		if number, err := strconv.ParseInt(string(c.value), 10, 32); err == nil {
			tag := protowire.AppendTag(nil, f.number, protowire.VarintType)
			return m.replace(f.number, record{f.number, protowire.AppendVarint(tag, uint64(number))}), nil
		}
	} else if f.holds == reflect.TypeFor[metav1.FieldsV1]() && c.value != nil {
		return m.replace(f.number, embed(f.number, message{embed(rawField, message{{raw: c.value}})})), nil
	}
	encoded, err := encodeMessage(t, (&change{below: []*change{c}}).whole())
	if err != nil {
		return nil, err
	}
	if f.holds.Kind() == reflect.Map && c.value == nil {
		m = slices.DeleteFunc(m, func(r record) bool {
			return r.number == f.number && c.member(r.mapKey()) != nil && c.member(r.mapKey()).remove
		})
		// Each entry is a record, and of two with one key the later wins.
		return append(m, encoded.only(f.number)...), nil
	}
	if f.holds.Kind() == reflect.Map || f.holds.Kind() == reflect.Slice && f.holds.Elem().Kind() != reflect.Uint8 {
		return append(m.without(f.number), encoded.only(f.number)...), nil
	}
	return m.replace(f.number, encoded.only(f.number)...), nil
}

func encodeMessage(t reflect.Type, value json.RawMessage) (message, error) {
	typed := reflect.New(t).Interface().(generated)
	unknown, err := kjson.UnmarshalStrict(value, typed, kjson.DisallowUnknownFields)
	if err != nil || len(unknown) > 0 {
		return nil, errUnknownField
	}
	data, err := typed.Marshal()
	if err != nil {
		return nil, err
	}
	return splitMessage(data)
}
