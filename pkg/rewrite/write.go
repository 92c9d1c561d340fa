package rewrite

import (
	"encoding/json"
	"errors"
	"fmt"
	"mime"
	"net/http"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

// ErrTooComplex marks a body that would take too much time or memory to inspect.
var ErrTooComplex = errors.New("the body is too complex to inspect")

var errMediaType = errors.New("the content type is not one that this build knows")

// Kind is a way to write an object.
type Kind string

// The kinds of write.
const (
	Create         Kind = "create"
	Put            Kind = "put"
	MergePatch     Kind = "merge-patch"
	StrategicPatch Kind = "strategic-patch"
	JSONPatch      Kind = "json-patch"
	Apply          Kind = "apply"
)

// Write is the parsed body of a request. It never changes, so one Write serves every retry.
type Write struct {
	kind Kind
	form form
	// lossy says that parsing lost something for which the server might refuse the write.
	lossy bool
}

// form is what differs between the kinds of write. Only a whole object or an apply takes a nil live object.
type form interface {
	// reaches is false if the write cannot change the value at path, whatever the live object holds.
	reaches(path []string) bool
	// effect tells what the write does to the value at path.
	effect(live *Object, path []string) (effect, error)
	// result returns, as JSON, the object that the write asks for.
	result(live *Object) (json.RawMessage, error)
	admits(c *change) error
	// encode returns the body with the change made.
	encode(live *Object, c *change) ([]byte, error)
}

// Effect is what a write does to one value.
type Effect int

// The effects.
const (
	// Untouched means that the live value stays.
	Untouched Effect = iota
	// Stated means that the write gives a value.
	Stated
	// Dropped means that the write removes the value, so that a default takes its place.
	Dropped
	// Unstated means that an apply leaves the value out. The server drops it if no other manager holds it.
	Unstated
	// Unknown means that the patch does not apply to this version of the object.
	Unknown
)

type effect struct {
	Effect
	value json.RawMessage
	// strip, if set, is the removal after which the write no longer touches the value.
	strip []string
}

// Parse reads the body of a POST, PUT or PATCH, under every spelling of its content type that the server accepts.
// Its errors never quote the body. Unless one is ErrTooComplex, the server is sure to refuse the body too,
// or is newer than this build. The caller must not change body afterwards.
func Parse(method, contentType string, resource Resource, body []byte) (*Write, error) {
	if method == http.MethodPatch {
		return parsePatch(contentType, resource, body)
	}
	w := &Write{kind: Put}
	if method == http.MethodPost {
		w.kind = Create
	}
	doc, lossy, err := parseObject(contentType, resource, body)
	if err != nil {
		return nil, err
	}
	w.form, w.lossy = put{doc}, lossy
	return w, nil
}

func parseObject(contentType string, resource Resource, body []byte) (doc document, lossy bool, err error) {
	mediaType := runtime.ContentTypeJSON
	if contentType != "" {
		mediaType, _, err = mime.ParseMediaType(contentType)
		if err != nil {
			return nil, false, errMediaType
		}
	}
	schema, typed := resource.schema()
	var t tree
	switch mediaType {
	case runtime.ContentTypeProtobuf:
		doc, err = parseProtobuf(body, schema)
		return doc, false, err
	case runtime.ContentTypeJSON:
		t, err = parseJSON(body)
		t.merges = typed
	case runtime.ContentTypeYAML:
		t, lossy, err = parseYAML(body)
	case runtime.ContentTypeCBOR:
		t, err = parseCBOR(body)
	default:
		err = errMediaType
	}
	return t, lossy, err
}

func parsePatch(contentType string, resource Resource, body []byte) (w *Write, err error) {
	w = &Write{}
	// For patches the server cuts parameters off, and no more.
	patchType, _, _ := strings.Cut(contentType, ";")
	switch types.PatchType(patchType) {
	case types.MergePatchType:
		w.kind = MergePatch
		w.form, err = parseMergePatch(body)
	case types.StrategicMergePatchType:
		w.kind = StrategicPatch
		w.form, err = parseStrategicPatch(body, resource)
	case types.JSONPatchType:
		w.kind = JSONPatch
		w.form, err = parseJSONPatch(body)
	case types.ApplyYAMLPatchType, types.ApplyCBORPatchType:
		w.kind = Apply
		w.form, w.lossy, err = parseApply(types.PatchType(patchType), body)
	default:
		err = errMediaType
	}
	if err != nil {
		return nil, err
	}
	return w, nil
}

// Kind returns the kind of the write.
func (w *Write) Kind() Kind { return w.kind }

// CanStrip reports whether the write can leave a value alone by not naming it. One that cannot
// keeps a value only by stating it, and is then pinned.
func (w *Write) CanStrip() bool {
	return w.kind == MergePatch || w.kind == StrategicPatch || w.kind == Apply
}

// CanCreate reports whether the write says all that is to be stored if there is no object yet.
func (w *Write) CanCreate() bool { return w.kind == Create || w.kind == Apply }

// Name returns the name that a Create, Put or Apply states.
func (w *Write) Name() string { return w.Against(nil).Text("metadata", "name") }

// Version returns the resourceVersion that a Create, Put or Apply states.
func (w *Write) Version() string { return w.Against(nil).Text(versionPath...) }

// Reaches is false if the write cannot change the value at path, whatever the live object holds.
func (w *Write) Reaches(path []string) bool { return w.form.reaches(path) }

// Reads reports whether what the write does depends on the live value at path, as a JSON patch's test does.
func (w *Write) Reads(path []string) bool {
	patch, is := w.form.(jsonPatch)
	return is && overlapsAny(patch.sources, path)
}

// Assuming adapts a write whose caller believes that the live object has these members, though it has not.
// It returns the write that has the effect that the caller expects, and its body. If that is w, the body is nil.
func (w *Write) Assuming(members []Member) (_ *Write, body []byte, err error) {
	if patch, is := w.form.(jsonPatch); is {
		body = patch.assuming(members)
	}
	if body == nil {
		return w, nil, nil
	}
	assumed, err := parsePatch(string(types.JSONPatchType), Resource{}, body)
	return assumed, body, err
}

// Against starts an edit of the write. For a patch, and for Edit.Restore, live must have been read as JSON.
// It may be nil for a Create, Put or Apply, which can then only be read, and given a text or a count.
func (w *Write) Against(live *Object) *Edit { return &Edit{write: w, live: live, doubtful: w.lossy} }

var errPatchFails = errors.New("the patch does not apply to the live object")

// evaluate runs one of the patch libraries. They panic on some malformed patches, and their errors quote the body.
func evaluate(apply func() ([]byte, error)) (result json.RawMessage, err error) {
	defer func() {
		if recover() != nil {
			result, err = nil, errPatchFails
		}
	}()
	result, err = apply()
	if err != nil || !json.Valid(result) {
		return nil, errPatchFails
	}
	return result, nil
}

// maxPatchDepth bounds the patch libraries, which parse a value once for each level above it.
const maxPatchDepth = 200

var errTooDeep = fmt.Errorf("%w: the patch nests deeper than %d levels", ErrTooComplex, maxPatchDepth)

func checkPatchDepth(valid []byte) error {
	if _, depth := skipValue(valid, skipSpace(valid, 0)); depth > maxPatchDepth {
		return errTooDeep
	}
	return nil
}
