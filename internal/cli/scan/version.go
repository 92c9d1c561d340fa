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
	"replicaguard.io/replicaguard/internal/policy"
	"replicaguard.io/replicaguard/internal/text"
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

var rootPath = fieldPath{unique.Make(pathNames{})}

func (p fieldPath) child(element fieldpath.PathElement) fieldPath {
	return fieldPath{unique.Make(pathNames{
		pointer: p.pointer() + rewrite.Pointer(fieldpath.Path{element}),
		exact:   p.Value().exact + element.String() + "\x00",
	})}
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

// objectVersion is all that is remembered of one version of an object.
type objectVersion struct {
	// entries are those of managedFields, without their sets.
	entries []ownership.Entry
	// fields has each field before those inside it.
	fields []field
}

func (v objectVersion) isOwned(f field) bool { return f.entry >= 0 && int(f.entry) < len(v.entries) }

func (v objectVersion) owner(f field) string {
	if !v.isOwned(f) {
		return noManager
	}
	return v.entries[f.entry].Manager
}

// ignoredAnnotations are those that a tool or the system rewrites by itself.
var ignoredAnnotations = append([]string{corev1.LastAppliedConfigAnnotation, asked.Key}, policy.SystemAnnotations...)

// readVersion digests the fields that managedFields lists, except status and ignoredAnnotations.
func readVersion(object *unstructured.Unstructured) (v objectVersion) {
	managed, _ := managedFields(object)
	var sets, statusSets []*fieldpath.Set
	for _, e := range managed.Entries {
		if e.Subresource == "status" {
			statusSets = append(statusSets, e.Set)
		} else {
			sets = append(sets, e.Set)
			e.Set = nil
			v.entries = append(v.entries, e)
		}
	}
	// What was written through /status is not followed, but it still shows that a map around it is not atomic.
	v.readMembers(rootPath, object.Object, append(sets, statusSets...))
	return v
}

// readMembers adds the fields inside one value. sets are the parts of managedFields about it, those of v.entries first.
func (v *objectVersion) readMembers(parent fieldPath, content any, sets []*fieldpath.Set) {
	var elements fieldpath.PathElementSet
	for _, set := range sets {
		set.Members.Iterate(elements.Insert)
		set.Children.Iterate(elements.Insert)
	}
	elements.Iterate(func(element fieldpath.PathElement) {
		member := memberOf(content, element)
		if member == nil || isIgnored(parent, element) {
			return
		}
		inside := make([]*fieldpath.Set, len(sets))
		for i, set := range sets {
			inside[i] = set.WithPrefix(element)
		}
		owner := slices.IndexFunc(sets, func(set *fieldpath.Set) bool { return set.Members.Has(element) })
		partOwner := slices.IndexFunc(inside, func(set *fieldpath.Set) bool { return !set.Empty() })
		f := field{path: parent.child(element), entry: int16(owner)}
		if element.FieldName == nil {
			f.value = listed
			// An item exists for as long as anyone owns a part of it.
			if !v.isOwned(f) {
				f.entry = int16(partOwner)
			}
		} else if partOwner < 0 {
			f.value = digestOf(member)
		}
		if v.isOwned(f) {
			v.fields = append(v.fields, f)
		}
		v.readMembers(f.path, member, inside)
	})
}

func memberOf(content any, element fieldpath.PathElement) any {
	if members, ok := content.(map[string]any); ok && element.FieldName != nil {
		return members[*element.FieldName]
	}
	items, _ := content.([]any)
	if i := slices.IndexFunc(items, func(item any) bool { return selects(element, item) }); i >= 0 {
		return items[i]
	}
	return nil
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

func isIgnored(parent fieldPath, element fieldpath.PathElement) bool {
	name := element.FieldName
	return name != nil && (parent == rootPath && *name == "status" ||
		parent.pointer() == "/metadata/annotations" && text.MatchAnyGlob(ignoredAnnotations, *name))
}

// split returns the fields that match, and the others. A list item that matches stands for all that is inside it.
func (v objectVersion) split(matches func(field) bool) (matching, others []field) {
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

func (v objectVersion) byPath() map[fieldPath]field {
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
func (v objectVersion) changesSince(last objectVersion) (changes []change) {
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
