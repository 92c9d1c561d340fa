package rewrite

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"math"
	"strconv"

	"github.com/fxamacker/cbor/v2"
	"k8s.io/apimachinery/pkg/runtime/serializer/cbor/direct"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// From RFC 8949, section 3.
const (
	cborArray      = 4
	cborMap        = 5
	cborTag        = 6
	cborIndefinite = 31
	cborNull       = 0xf6
	cborBreak      = 0xff
)

var errBadCBOR = errors.New("the body is not valid CBOR")

// cborFraming only finds where items end, within the server's own limits.
var cborFraming, _ = cbor.DecOptions{
	MaxNestedLevels: 10_000, MaxArrayElements: math.MaxInt32, MaxMapPairs: math.MaxInt32,
}.DecMode()

func parseCBOR(body []byte) (tree, error) {
	if cborFraming.Wellformed(body) != nil {
		return tree{}, errBadCBOR
	}
	return tree{syntax: cborSyntax{}, raw: body}, nil
}

type cborSyntax struct{}

// skipped lets the library step over an item without decoding or copying it.
type skipped struct{}

func (*skipped) UnmarshalCBOR([]byte) error { return nil }

func cutCBOR(data []byte) (item, rest []byte, err error) {
	rest, err = cborFraming.UnmarshalFirst(data, &skipped{})
	if err != nil {
		return nil, nil, errBadCBOR
	}
	return data[:len(data)-len(rest)], rest, nil
}

func cborHeadLength(first byte) int {
	if info := first & 0x1f; info >= 24 && info <= 27 {
		return 1 + 1<<(info-24)
	}
	return 1
}

// reencodesText recognizes tags 21 to 23, under which every byte string, a key too, is read as its base64 or hex.
func reencodesText(tagHead []byte) bool {
	number := tagHead[0] & 0x1f
	if len(tagHead) > 1 {
		digits := bytes.TrimLeft(tagHead[1:], "\x00")
		if len(digits) != 1 {
			return false
		}
		number = digits[0]
	}
	return number >= 21 && number <= 23
}

func (cborSyntax) split(value []byte) (container, error) {
	start, reencodes := 0, false
	for value[start]>>5 == cborTag {
		head := value[start : start+cborHeadLength(value[start])]
		reencodes = reencodes || reencodesText(head)
		start += len(head)
	}
	major := value[start] >> 5
	if reencodes && (major == cborMap || major == cborArray) {
		return container{}, errors.New("a CBOR tag changes the meaning of the keys inside it")
	}
	level := container{open: value[:start]}
	switch {
	case major == cborMap:
		level.shape = object
	case major == cborArray:
		level.shape = list
	case value[start] == cborNull:
		return container{shape: null}, nil
	default:
		return container{shape: scalar}, nil
	}
	rest := value[start+cborHeadLength(value[start]):]
	if value[start]&0x1f == cborIndefinite {
		rest, level.tail = rest[:len(rest)-1], []byte{cborBreak}
	}
	for len(rest) > 0 {
		var m member
		var err error
		if level.shape == object {
			m.head, rest, err = cutCBOR(rest)
			if err != nil || direct.Unmarshal(m.head, &m.key) != nil {
				return container{}, errBadCBOR
			}
		}
		m.value, rest, err = cutCBOR(rest)
		if err != nil {
			return container{}, err
		}
		level.members = append(level.members, m)
		if len(level.members) > maxMembers {
			return container{}, errTooWide
		}
	}
	return level, nil
}

func (cborSyntax) join(level container) []byte {
	major := byte(cborMap << 5)
	if level.shape == list {
		major = cborArray << 5
	}
	var head []byte
	n := len(level.members)
	switch {
	case level.tail != nil:
		head = []byte{major | cborIndefinite}
	case n < 24:
		head = []byte{major | byte(n)}
	default:
		head = binary.BigEndian.AppendUint32([]byte{major | 26}, uint32(n))
	}
	pieces := [][]byte{level.open, head}
	for _, m := range level.members {
		pieces = append(pieces, m.head, m.value)
	}
	return bytes.Join(append(pieces, level.tail), nil)
}

func (cborSyntax) toJSON(value []byte) (json.RawMessage, error) {
	var decoded any
	if direct.Unmarshal(value, &decoded) != nil {
		return nil, errBadCBOR
	}
	if number, ok := decoded.(float64); ok {
		// A whole float must not pass for an integer: the server tells them apart.
		return strconv.AppendFloat(nil, number, 'e', -1, 64), nil
	}
	return json.Marshal(decoded)
}

func (cborSyntax) newMember(key string, value json.RawMessage) (m member, err error) {
	var decoded any
	if err := utiljson.Unmarshal(value, &decoded); err != nil {
		return m, err
	}
	m.head, err = direct.Marshal(key)
	if err != nil {
		return m, err
	}
	m.key = key
	m.value, err = direct.Marshal(decoded)
	return m, err
}
