package scan

import (
	"encoding/json"
	"hash/maphash"
	"slices"
	"strings"
	"unique"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"

	"replicaguard.io/replicaguard/internal/asked"
	"replicaguard.io/replicaguard/internal/glob"
	"replicaguard.io/replicaguard/internal/policy"
	"replicaguard.io/replicaguard/pkg/ownership"
	"replicaguard.io/replicaguard/pkg/rewrite"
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

// fieldPath is interned, since thousands of objects have the same fields.
type fieldPath struct{ unique.Handle[pathNames] }

type pathNames struct {
	// pointer is spelled as in a policy. That names an item by its first merge key, so only exact is unique.
	pointer, exact string
}

func newFieldPath(path fieldpath.Path) fieldPath {
	names := pathNames{pointer: rewrite.Pointer(path)}
	for _, element := range path {
		names.exact += element.String() + "\x00"
	}
	return fieldPath{unique.Make(names)}
}

func (p fieldPath) pointer() string { return p.Value().pointer }

// contains reports whether other is p, or lies inside it.
func (p fieldPath) contains(other fieldPath) bool {
	return strings.HasPrefix(other.Value().exact, p.Value().exact)
}

// field is a value or a list item that some manager owns.
type field struct {
	path  fieldPath
	value digest
	// entry is the index of its owner among the version's entries, or -1.
	entry int16
}

// version is all that is remembered of one version of an object.
type version struct {
	// entries are those of managedFields, without their sets.
	entries []ownership.Entry
	// fields has each field before those inside it.
	fields []field
}

func (v version) owner(f field) string {
	if f.entry < 0 {
		return noManager
	}
	return v.entries[f.entry].Manager
}

// ignoredAnnotations are those that a tool or the system rewrites by itself.
var ignoredAnnotations = append([]string{corev1.LastAppliedConfigAnnotation, asked.Key}, policy.SystemAnnotations...)

// readVersion digests the fields that managedFields lists, except status and ignoredAnnotations.
func readVersion(object *unstructured.Unstructured) (v version) {
	managed, _ := managedFields(object)
	all := fieldpath.NewSet(managed.Items()...)
	for _, e := range managed.Entries {
		// Even the fields of status show that a map around them is not atomic.
		all = all.Union(e.Set)
		if e.Subresource != "status" {
			v.entries = append(v.entries, e)
		}
	}
	var paths []fieldpath.Path
	all.Iterate(func(path fieldpath.Path) { paths = append(paths, path.Copy()) })
	slices.SortFunc(paths, fieldpath.Path.Compare)
	for i, path := range paths {
		isItem := path[len(path)-1].FieldName == nil
		owner := slices.IndexFunc(v.entries, func(e ownership.Entry) bool { return e.Set.Has(path) })
		if owner < 0 && isItem {
			// An item exists for as long as anyone owns a part of it.
			owner = slices.IndexFunc(v.entries, func(e ownership.Entry) bool { return e.OwnsInside(path) })
		}
		content := valueAt(object.Object, path)
		if owner < 0 || content == nil || isIgnored(path) {
			continue
		}
		f := field{path: newFieldPath(path), entry: int16(owner)}
		if isItem {
			f.value = listed
		} else if i+1 == len(paths) || !startsWith(paths[i+1], path) {
			f.value = digestOf(content)
		}
		v.fields = append(v.fields, f)
	}
	for i := range v.entries {
		v.entries[i].Set = nil
	}
	return v
}

func valueAt(content any, path fieldpath.Path) any {
	for _, element := range path {
		members, _ := content.(map[string]any)
		items, _ := content.([]any)
		if element.FieldName != nil {
			content = members[*element.FieldName]
		} else if i := slices.IndexFunc(items, func(item any) bool { return selects(element, item) }); i >= 0 {
			content = items[i]
		} else {
			return nil
		}
	}
	return content
}

func selects(element fieldpath.PathElement, item any) bool {
	if element.Key == nil {
		return element.Value != nil && value.Equals(value.NewValueInterface(item), *element.Value)
	}
	members, _ := item.(map[string]any)
	return !slices.ContainsFunc(*element.Key, func(key value.Field) bool {
		return !value.Equals(value.NewValueInterface(members[key.Name]), key.Value)
	})
}

var statusPath, annotationsPath = fieldpath.MakePathOrDie("status"), fieldpath.MakePathOrDie("metadata", "annotations")

func isIgnored(path fieldpath.Path) bool {
	if len(path) == 3 && startsWith(path, annotationsPath) && path[2].FieldName != nil {
		return glob.MatchAny(ignoredAnnotations, *path[2].FieldName)
	}
	return startsWith(path, statusPath)
}

func startsWith(path, prefix fieldpath.Path) bool {
	return len(path) >= len(prefix) && path[:len(prefix)].Equals(prefix)
}

// split returns the fields that match, and the others. A list item that matches stands for all that is inside it.
func (v version) split(matches func(field) bool) (matching, others []field) {
	var item *field
	for _, f := range v.fields {
		switch {
		case item != nil && item.path.contains(f.path):
		case !matches(f):
			others = append(others, f)
		default:
			matching = append(matching, f)
			if f.value == listed {
				item = &f
			}
		}
	}
	return matching, others
}

func (v version) byPath() map[fieldPath]field {
	index := make(map[fieldPath]field, len(v.fields))
	for _, f := range v.fields {
		index[f.path] = f
	}
	return index
}

// change is what one write did to one field.
type change struct {
	path     fieldPath
	from, to digest
	// owner had the old value, and writer made the change. Either is empty if managedFields does not say.
	owner, writer string
	// guessed says that the writer is only the likeliest one.
	guessed bool
}

// changesSince compares two versions in a row. An item that comes or goes is one change, whatever is inside it.
func (v version) changesSince(last version) (changes []change) {
	before, after := last.byPath(), v.byPath()
	// The server records no removal. But a version is one write, so whoever changed anything made the removals too.
	var remover string
	changed, _ := v.split(func(f field) bool { return f.value != before[f.path].value })
	for _, f := range changed {
		old, existed := before[f.path]
		c := change{path: f.path, from: old.value, to: f.value, writer: v.owner(f)}
		if existed {
			c.owner = last.owner(old)
		}
		changes = append(changes, c)
		// A map whose last owned member was removed by someone else looks like a new value of the map's own owner.
		if !existed || c.owner != c.writer || c.from != absent && c.to != absent {
			remover = c.writer
		}
	}
	isNew := func(e ownership.Entry) bool { return !slices.Contains(last.entries, e) }
	if i := slices.IndexFunc(v.entries, isNew); i >= 0 {
		remover = v.entries[i].Manager
	}
	removed, _ := last.split(func(f field) bool {
		_, exists := after[f.path]
		return !exists && f.value != absent
	})
	for _, f := range removed {
		changes = append(changes, change{path: f.path, from: f.value, owner: last.owner(f), writer: remover})
	}
	return changes
}
