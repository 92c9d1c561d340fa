package scan

import (
	"slices"
	"strings"

	"replicaguard.io/replicaguard/internal/text"
)

// noManager stands for whoever scales to 0, which the server records under no manager.
const noManager = ""

// mergers create whole objects, but never remove what another manager has added.
var mergers = []string{"helm", "kubectl-create", "kubectl-client-side-apply"}

// guessOperator says which side of a fight is the one to guard. Unless the object shows that for certain,
// guess gives the reason, as a format for the managers of that side and of the other.
func (v objectVersion) guessOperator(sides [2]side, contests map[fieldPath]*contest) (operator int, guess string) {
	created := [2]bool{v.createdBy(sides[0].manager), v.createdBy(sides[1].manager)}
	for i, s := range sides {
		other := sides[1-i]
		switch {
		case other.manager == noManager:
			return i, "that the scale to 0 is not %[1]s's own: the server records it under no manager"
		case s.removals > 0 && !s.certain:
			return i, "that %s drops what %s sets: the server does not record who removes a value, " +
				"so it may be a third manager, or %[2]s itself"
		case s.removals > other.removals && created[i]:
			return i, ""
		case s.removals > other.removals:
			return i, "that %s is the operator: it drops the value of %s, and a policy can keep only a value"
		}
	}
	if created[0] != created[1] {
		return slices.Index(created[:], true), ""
	}
	owned := v.fieldCounts(contests)
	for i, s := range sides {
		if owned[s.manager] > owned[sides[1-i].manager] {
			return i, "that %s is the operator: it manages more fields of the object than %s"
		}
	}
	return 0, "that %s is the operator: it managed the field before %s"
}

// createdBy reports whether a manager owns what the creator of an object sets once: its controller, or its selector.
func (v objectVersion) createdBy(manager string) bool {
	// A workload's selector cannot change, but that of a Service can.
	isWorkload := slices.ContainsFunc(v.fields, func(f field) bool {
		return strings.HasPrefix(f.path.pointer()+"/", "/spec/template/")
	})
	return slices.ContainsFunc(v.fields, func(f field) bool {
		pointer := f.path.pointer()
		isController := text.MatchGlob("/metadata/ownerReferences/*/controller", pointer) && f.value == digestOf(true)
		isSelector := isWorkload && pointer == "/spec/selector" && f.value != absent
		return (isController || isSelector) && v.owner(f) == manager
	})
}

// fieldCounts counts the fields of each manager. Contested ones say nothing, since they change hands.
func (v objectVersion) fieldCounts(contests map[fieldPath]*contest) map[string]int {
	counts := map[string]int{}
	_, uncontested := v.split(func(f field) bool { return contests[f.path] != nil })
	for _, f := range uncontested {
		counts[v.owner(f)]++
	}
	return counts
}

// guessRemover names who most likely removed a value: the manager with the most fields, among its owner and
// those that can remove it. An apply cannot remove what another manager owns, nor can a write to /scale.
func (v objectVersion) guessRemover(owner string, contests map[fieldPath]*contest) string {
	remover, owned := owner, v.fieldCounts(contests)
	for _, e := range v.entries {
		canRemove := !e.Applies && e.Subresource == "" && !slices.Contains(mergers, e.Manager)
		if canRemove && owned[e.Manager] > owned[remover] {
			remover = e.Manager
		}
	}
	return remover
}
