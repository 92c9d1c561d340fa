package rewrite

import (
	"encoding/json"
	"slices"
	"strconv"
)

var versionPath = []string{"metadata", "resourceVersion"}

// Object is an object as the server sent it. Only the parts that are asked for get decoded.
// A nil *Object has no values.
type Object struct {
	doc   document
	body  []byte
	scale bool
	// metadata is split once, since most of what is asked for is in it. It is empty unless the object is JSON.
	metadata container
	// paths and values take the place of doc in a partial object.
	paths  [][]string
	values []json.RawMessage
}

// ParseObject reads a response in JSON or protobuf. The caller must not change body afterwards.
func ParseObject(contentType string, resource Resource, body []byte) (*Object, error) {
	doc, _, err := parseObject(contentType, resource, body)
	if err != nil {
		return nil, err
	}
	o := &Object{doc: doc, body: body, scale: resource.Scale}
	if t, is := doc.(tree); is && t.syntax == (jsonSyntax{}) {
		o.metadata = splitOrEmpty(o.Value("metadata"))
	}
	return o, nil
}

// PartialObject returns an object that has a value at exactly these paths, and not at their parents.
// It can be read, and be the live object of a Put that is given only a text or a count.
func PartialObject(paths [][]string, values []json.RawMessage) *Object {
	return &Object{paths: paths, values: values}
}

// Value returns the JSON at path, or nil if there is none.
func (o *Object) Value(path ...string) (value json.RawMessage) {
	switch {
	case o == nil:
	case o.doc == nil:
		if i := slices.IndexFunc(o.paths, func(known []string) bool { return slices.Equal(known, path) }); i >= 0 {
			value = o.values[i]
		}
	case len(path) > 1 && path[0] == "metadata" && o.metadata.shape == object:
		if member, _ := o.metadata.last(path[1]); member != nil {
			value, _ = jsonTree(member).lookup(path[2:])
		}
	default:
		value, _ = o.doc.lookup(path)
	}
	return value
}

// Text returns the string at path, or "" if there is none.
func (o *Object) Text(path ...string) string { return jsonText(o.Value(path...)) }

// Version returns the object's resourceVersion.
func (o *Object) Version() string { return o.Text(versionPath...) }

// Count returns the integer at path. A Scale that shows none is at 0.
func (o *Object) Count(path []string) (count int64, exists bool) {
	value := o.Value(path...)
	if value == nil {
		return 0, o != nil && o.scale
	}
	count, err := strconv.ParseInt(string(value), 10, 64)
	return count, err == nil
}

// Member is a value inside an object, in JSON. With no Value it stands for the absence of one.
type Member struct {
	Path  []string
	Value json.RawMessage
	// inItem goes on from a list at Path.
	inItem []step
}

// Integer returns the member that has n at path.
func Integer(path []string, n int64) Member {
	return Member{Path: path, Value: strconv.AppendInt(nil, n, 10)}
}

// Precondition returns the member that makes a patch apply only to this version of the object.
func (o *Object) Precondition() Member {
	return Member{Path: versionPath, Value: jsonString(o.Version())}
}

// With returns the object's bytes, in their encoding, with these members set or removed. All else stays as it is.
func (o *Object) With(members []Member) ([]byte, error) {
	var c change
	for _, m := range members {
		at := c.atKeys(m.Path...).at(m.inItem...)
		at.set(m.Value)
		at.remove = m.Value == nil
	}
	return o.doc.apply(&c)
}
