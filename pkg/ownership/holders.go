package ownership

import (
	"slices"

	"replicaguard.io/replicaguard/internal/glob"
)

// Holder is a field manager that holds a workload's count.
type Holder struct {
	Manager string
	// Applies says that it holds the count by a server-side apply, and Scales that it wrote through /scale.
	Applies, Scales bool
	// Autoscaler says that it scaled under a name that the controller of some kind of autoscaler is known to use.
	Autoscaler bool
}

// Holders returns those who hold the count at path, or an atomic value around it, in the order of managedFields.
// It infers from managedFields which value is atomic.
func (f Fields) Holders(path []string) []Holder { return f.HoldersWithin(path, f.atomicAncestor(path)) }

// HoldersWithin is Holders for a caller that knows the schema. atomic is nil if no value around the count is atomic.
func (f Fields) HoldersWithin(path, atomic []string) (holders []Holder) {
	// A scale is recorded inside an atomic value until the next write of that value. So whoever holds the value
	// has not changed it since the scale, and only an apply says that it will.
	scaledLast := slices.ContainsFunc(f.managers, func(m manager) bool {
		return m.subresource == "scale" && m.set.Has(fieldPath(path))
	})
	for _, m := range f.managers {
		holdsAtomic := atomic != nil && m.set.Has(fieldPath(atomic)) && (m.applies || !scaledLast)
		if holdsAtomic || m.set.Has(fieldPath(path)) {
			scales := m.subresource == "scale"
			holders = append(holders, Holder{Manager: m.name, Applies: m.applies, Scales: scales, Autoscaler: scales && namesAutoscaler(m.name)})
		}
	}
	return holders
}

func namesAutoscaler(manager string) bool {
	return slices.ContainsFunc(autoscalerKinds, func(kind AutoscalerKind) bool {
		return slices.ContainsFunc(kind.managers, func(pattern string) bool { return glob.Match(pattern, manager) })
	})
}
