package scan

import (
	"encoding/json"
	"hash/maphash"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"

	"replicaguard.io/replicaguard/internal/asked"
	"replicaguard.io/replicaguard/internal/glob"
	"replicaguard.io/replicaguard/internal/policy"
)

// digest stands for a value. No value is kept, so none can be printed, and a large one costs no more than a small one.
type digest uint32

const (
	// absent also stands for an empty map or list, and for one whose members are fields of their own.
	absent digest = iota
	// listed stands for an item of a list, whose members are fields of their own.
	listed
)

var seed = maphash.MakeSeed()

func digestOf(content any) digest {
	encoded, _ := json.Marshal(content) // It came from JSON.
	if text := string(encoded); text == "null" || text == "{}" || text == "[]" {
		return absent
	}
	return max(digest(maphash.Bytes(seed, encoded)), listed+1)
}

// fieldID stands for a path.
type fieldID uint64

func (id fieldID) child(key string) fieldID {
	return fieldID(maphash.Comparable(seed, struct {
		parent fieldID
		key    string
	}{id, key}))
}

// field is a value or a list item that some manager holds.
type field struct {
	id     fieldID
	value  digest
	holder int16 // among the version's entries, or nobody
	depth  uint16
}

const nobody = -1

// entry is one of managedFields, without its fields.
type entry struct {
	manager, subresource, time string
	applies                    bool
}

// version is all that is remembered of one version of an object.
type version struct {
	entries []entry
	// fields has each field before those inside it.
	fields []field
}

// holder names the manager of a field. The name is empty if it has none.
func (v version) holder(f field) string {
	if f.holder == nobody {
		return ""
	}
	return v.entries[f.holder].manager
}

// reading is a version while its object is at hand.
type reading struct {
	version
	// paths has the path of each field.
	paths []fieldpath.Path
}

// claim is the part of one entry's fieldsV1 that is about one value.
type claim struct {
	entry  int16
	fields map[string]any
}

// bookkeeping are annotations that a tool or the system rewrites by itself.
var bookkeeping = append([]string{"kubectl.kubernetes.io/last-applied-configuration", asked.Key}, policy.SystemAnnotations...)

// readVersion digests what managedFields lists, but for status and bookkeeping.
func readVersion(object *unstructured.Unstructured) *reading {
	r := &reading{}
	var claims []claim
	managedFields, _, _ := unstructured.NestedFieldNoCopy(object.Object, "metadata", "managedFields")
	entries, _ := managedFields.([]any)
	for _, item := range entries {
		members, _ := item.(map[string]any)
		text := func(key string) string { s, _ := members[key].(string); return s }
		fields, _ := members["fieldsV1"].(map[string]any)
		if text("subresource") == "status" {
			// Its fields still show that a map around them is no atomic value.
			claims = append(claims, claim{nobody, fields})
			continue
		}
		claims = append(claims, claim{int16(len(r.entries)), fields})
		r.entries = append(r.entries, entry{text("manager"), text("subresource"), text("time"), text("operation") == string(metav1.ManagedFieldsOperationApply)})
	}
	r.readMembers(nil, 0, object.Object, claims)
	return r
}

func (r *reading) readMembers(parent fieldpath.Path, parentID fieldID, content any, claims []claim) {
	members := map[string][]claim{}
	for _, c := range claims {
		for key, inner := range c.fields {
			fields, _ := inner.(map[string]any)
			members[key] = append(members[key], claim{c.entry, fields})
		}
	}
	for key, claims := range members {
		element, err := fieldpath.DeserializePathElement(key)
		if err != nil { // as for ".", which is the parent itself
			continue
		}
		path := append(slices.Clip(parent), element)
		if member := memberOf(content, element); member != nil && !isIgnored(path) {
			r.readField(path, parentID.child(key), member, claims)
		}
	}
}

func (r *reading) readField(path fieldpath.Path, id fieldID, content any, claims []claim) {
	f, whole := field{id: id, holder: nobody, depth: uint16(len(path))}, true
	for _, c := range claims {
		_, itself := c.fields["."]
		if f.holder == nobody && (itself || len(c.fields) == 0) {
			f.holder = c.entry
		}
		whole = whole && len(c.fields) == 0
	}
	if path[len(path)-1].FieldName == nil {
		f.value = listed
		// An item is there for as long as anyone holds a part of it.
		for i := 0; i < len(claims) && f.holder == nobody; i++ {
			f.holder = claims[i].entry
		}
	} else if whole {
		f.value = digestOf(content)
	}
	if f.holder != nobody {
		r.fields, r.paths = append(r.fields, f), append(r.paths, path)
	}
	if !whole {
		r.readMembers(path, id, content, claims)
	}
}

// addCount takes in the count even if nobody holds it, as after a scale to 0.
func (r *reading) addCount(object *unstructured.Unstructured, keys []string) {
	count, found, _ := unstructured.NestedInt64(object.Object, keys...)
	f, path := field{value: digestOf(count), holder: nobody}, fieldpath.Path{}
	for _, key := range keys {
		f.id, path = f.id.child("f:"+key), append(path, fieldpath.PathElement{FieldName: &key})
	}
	if found && !slices.ContainsFunc(r.fields, func(held field) bool { return held.id == f.id }) {
		r.fields, r.paths = append(r.fields, f), append(r.paths, path)
	}
}

// omitCount leaves out the count, and an atomic value around it.
func (r *reading) omitCount(keys []string) {
	for i, path := range r.paths {
		if len(path) <= len(keys) && startsWith(path, keys[:len(path)]...) {
			r.fields[i].value = absent
		}
	}
}

func memberOf(content any, element fieldpath.PathElement) any {
	if members, ok := content.(map[string]any); ok && element.FieldName != nil {
		return members[*element.FieldName]
	}
	items, _ := content.([]any)
	for _, item := range items {
		if isItem(item, element) {
			return item
		}
	}
	return nil
}

func isItem(item any, element fieldpath.PathElement) bool {
	if element.Key == nil {
		return element.Value != nil && value.Equals(value.NewValueInterface(item), *element.Value)
	}
	members, _ := item.(map[string]any)
	return !slices.ContainsFunc(*element.Key, func(key value.Field) bool {
		return !value.Equals(value.NewValueInterface(members[key.Name]), key.Value)
	})
}

func isIgnored(path fieldpath.Path) bool {
	return startsWith(path, "status") ||
		len(path) == 3 && startsWith(path, "metadata", "annotations") && path[2].FieldName != nil && glob.MatchAny(bookkeeping, *path[2].FieldName)
}

func startsWith(path fieldpath.Path, keys ...string) bool {
	return len(path) >= len(keys) && slices.EqualFunc(path[:len(keys)], keys, func(element fieldpath.PathElement, key string) bool {
		return element.FieldName != nil && *element.FieldName == key
	})
}
