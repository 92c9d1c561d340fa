package ownership

import (
	"slices"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// CountField says where a resource keeps its replica count.
type CountField struct {
	// Path is nil if the resource has no scale subresource.
	Path []string

	// atomic is the ancestor of Path that an apply replaces as a whole, if any.
	// Unless schemaKnown, it has to be inferred from each object's managedFields.
	atomic      []string
	schemaKnown bool
}

// Holder is a field manager that owns a workload's count.
type Holder struct {
	Manager string
	// Applies says that it owns the count by a server-side apply, and Scales that it wrote through /scale.
	Applies, Scales bool
	// Autoscaler says that it scaled under a name that the controller of some kind of autoscaler is known to use.
	Autoscaler bool
}

// Holders is HoldersOf for a caller that does not know the schema.
func (f Fields) Holders(path []string) []Holder { return f.HoldersOf(CountField{Path: path}) }

// HoldersOf returns the managers that own the count, or an atomic value around it, in the order of managedFields.
func (f Fields) HoldersOf(count CountField) (holders []Holder) {
	path, atomic := fieldPath(count.Path), fieldPath(f.atomicAncestor(count))
	// A scale is recorded inside an atomic value until the next write of that value. So the value's owner
	// has not changed it since the scale, and only an apply says that it will.
	scaledLast := slices.ContainsFunc(f.Entries, func(e Entry) bool { return e.scales() && e.Set.Has(path) })
	for _, e := range f.Entries {
		if e.Set.Has(path) || e.Set.Has(atomic) && (e.Applies || !scaledLast) {
			holders = append(holders, Holder{e.Manager, e.Applies, e.scales(), e.scales() && isAutoscaler(e.Manager)})
		}
	}
	return holders
}

// Applier says what one manager's server-side apply can do to the count.
type Applier struct {
	// Holds says that its last apply still owns the count, so leaving the count out gives it up.
	Holds bool
	// Shared says that another manager owns the count too, so giving it up does not remove it.
	Shared bool
	// Atomic is the ancestor of the count that an apply replaces as a whole, or nil if there is none.
	Atomic []string
}

// Applier tells what the named manager's apply of the workload itself can do to the claimed count.
func (f Fields) Applier(name string, claim *Claim) Applier {
	a := Applier{Atomic: f.atomicAncestor(CountField{claim.Path, claim.atomic, claim.schemaKnown})}
	for _, e := range f.Entries {
		if !e.Set.Has(fieldPath(claim.Path)) && !e.Set.Has(fieldPath(a.Atomic)) {
			continue
		}
		if e.Manager == name && e.Applies && e.Subresource == "" {
			a.Holds = true
		} else {
			a.Shared = true
		}
	}
	return a
}

// atomicAncestor returns the path of the atomic value around the count, or nil. Without a schema, that is a value
// that is owned as a whole while nothing inside it is. A scale is recorded inside it all the same.
func (f Fields) atomicAncestor(count CountField) []string {
	if count.schemaKnown {
		return count.atomic
	}
	for depth := 1; depth < len(count.Path); depth++ {
		ancestor := fieldPath(count.Path[:depth])
		ownsWhole := func(e Entry) bool { return e.Set.Has(ancestor) }
		ownsPart := func(e Entry) bool { return !e.scales() && hasBelow(e.Set, ancestor) }
		if slices.ContainsFunc(f.Entries, ownsWhole) && !slices.ContainsFunc(f.Entries, ownsPart) {
			return count.Path[:depth]
		}
	}
	return nil
}

func (e Entry) scales() bool { return e.Subresource == "scale" }

func fieldPath(keys []string) fieldpath.Path {
	path := make(fieldpath.Path, len(keys))
	for i := range keys {
		path[i].FieldName = &keys[i]
	}
	return path
}
