package ownership

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"

	"replicaguard.io/replicaguard/internal/text"
)

// Fields is the managedFields of one object: which field managers own which fields.
type Fields struct {
	// Entries are in the order of managedFields.
	Entries []Entry
}

// Entry is one entry of managedFields.
type Entry struct {
	Manager, Subresource string
	// Applies says that the operation is a server-side apply.
	Applies bool
	// Time is when the manager last changed the object. A write to /scale has none.
	Time time.Time
	Set  *fieldpath.Set
}

var errUnreadableFields = errors.New("the object's managedFields are in a format that this build does not know")

// ParseFields reads metadata.managedFields from JSON. It may be nil.
func ParseFields(managedFields []byte) (fields Fields, err error) {
	var entries []struct {
		Manager, Subresource string
		Operation            metav1.ManagedFieldsOperationType
		Time                 time.Time
		FieldsV1             json.RawMessage
	}
	if managedFields != nil && json.Unmarshal(managedFields, &entries) != nil {
		return Fields{}, errUnreadableFields
	}
	for _, e := range entries {
		set := fieldpath.NewSet()
		if e.FieldsV1 != nil && set.FromJSON(bytes.NewReader(e.FieldsV1)) != nil {
			return Fields{}, errUnreadableFields
		}
		applies := e.Operation == metav1.ManagedFieldsOperationApply
		fields.Entries = append(fields.Entries, Entry{e.Manager, e.Subresource, applies, e.Time, set})
	}
	return fields, nil
}

// ManagerName returns the field manager that the server records for a write with this parameter and User-Agent.
func ManagerName(fieldManager, userAgent string) string {
	if fieldManager != "" {
		return fieldManager
	}
	prefix, _, _ := strings.Cut(userAgent, "/")
	var name strings.Builder
	for _, r := range prefix {
		if !unicode.IsPrint(r) {
			continue
		}
		if name.Len()+utf8.RuneLen(r) > validation.FieldManagerMaxLength {
			break
		}
		name.WriteRune(r)
	}
	return name.String()
}

// hasBelow reports whether the set has anything inside the value at path.
func hasBelow(set *fieldpath.Set, path fieldpath.Path) bool {
	for _, element := range path {
		set = set.WithPrefix(element)
	}
	return !set.Empty()
}

// Foreign returns the values and list items at or under the patterns that a manager other than writer owns.
// A pattern has one glob for each segment, and a list item goes by the value of its merge key.
//
// Where a pattern points inside a value that such a manager owns as a whole, that value is in opaque.
func (f Fields) Foreign(writer string, patterns [][]string) (paths, opaque []fieldpath.Path) {
	all, others := fieldpath.NewSet(), fieldpath.NewSet()
	for _, e := range f.Entries {
		all = all.Union(e.Set)
		if e.Manager != writer {
			others = others.Union(e.Set)
		}
	}
	others.Iterate(func(path fieldpath.Path) {
		isItem := path[len(path)-1].FieldName == nil
		// Whoever first wrote a map owns the map, which says nothing about its members.
		if !isItem && hasBelow(all, path) {
			return
		}
		switch {
		case slices.ContainsFunc(patterns, func(p []string) bool { return len(p) <= len(path) && overlap(p, path) }):
			paths = append(paths, path.Copy())
		case !isItem && slices.ContainsFunc(patterns, func(p []string) bool { return overlap(p, path) }):
			opaque = append(opaque, path.Copy())
		}
	})
	return paths, opaque
}

// overlap reports whether the pattern and the path agree as far as both go.
func overlap(pattern []string, path fieldpath.Path) bool {
	for i := range min(len(pattern), len(path)) {
		if !matchElement(pattern[i], path[i]) {
			return false
		}
	}
	return true
}

func matchElement(pattern string, element fieldpath.PathElement) bool {
	matchValue := func(v value.Value) bool { return text.MatchGlob(pattern, fmt.Sprint(v.Unstructured())) }
	switch {
	case element.FieldName != nil:
		return text.MatchGlob(pattern, *element.FieldName)
	case element.Key != nil:
		return slices.ContainsFunc(*element.Key, func(f value.Field) bool { return matchValue(f.Value) })
	}
	return element.Value != nil && matchValue(*element.Value)
}

// Managers returns the field managers that own the value or list item at path, in the order of managedFields.
func (f Fields) Managers(path fieldpath.Path) (names []string) {
	for _, e := range f.Entries {
		if e.Set.Has(path) {
			names = append(names, e.Manager)
		}
	}
	return names
}

// Items returns each list item that a manager owns in whole or in part. Their paths reveal the merge keys.
func (f Fields) Items() (items []fieldpath.Path) {
	all := fieldpath.NewSet()
	for _, e := range f.Entries {
		e.Set.Iterate(func(path fieldpath.Path) {
			for i, element := range path {
				if element.FieldName == nil {
					all.Insert(path[:i+1].Copy())
				}
			}
		})
	}
	all.Iterate(func(path fieldpath.Path) { items = append(items, path.Copy()) })
	return items
}
