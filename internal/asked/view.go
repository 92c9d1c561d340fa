package asked

import (
	"encoding/json"
	"math"
	"slices"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"replicaguard.io/replicaguard/internal/decision"
	"replicaguard.io/replicaguard/internal/policy"
	"replicaguard.io/replicaguard/pkg/rewrite"
)

// View is how one caller sees one workload, under a route that enforces and has view: asked.
type View struct {
	Subject
	Route policy.Route
	// Path leads to the workload's count.
	Path []string
	// Autoscaled says that an autoscaler owns the count, and ClaimsZero that it keeps the workload at 0 on purpose.
	Autoscaled, ClaimsZero bool
	// Pending, if set, counts in the place of the workload's note.
	Pending *Entry
}

var scalePath = []string{"spec", "replicas"}

// Asked returns the count that the caller asked for, unless it is to be told the truth whatever that is.
func (v *View) Asked(workload *rewrite.Object) (count int64, exists bool) {
	wishes := v.Read(workload)
	if v.Pending != nil {
		wishes = *v.Pending
	}
	if wishes.Replicas == nil || v.writesBack(workload) {
		return 0, false
	}
	return *wishes.Replicas, true
}

// writesBack lets writeBack win. It follows corrected writes, which the view makes rare.
func (v *View) writesBack(workload *rewrite.Object) bool {
	rules := v.Route.WriteBacks(v.Name)
	if len(rules) == 0 {
		return false
	}
	var owners []metav1.TypeMeta
	_ = json.Unmarshal(workload.Value("metadata", "ownerReferences"), &owners) // absent means none
	return slices.ContainsFunc(owners, func(owner metav1.TypeMeta) bool {
		return slices.ContainsFunc(rules, func(rule policy.WriteBack) bool { return rule.Owner == owner.GroupVersionKind().GroupKind() })
	})
}

// Workload returns all that differs between a workload and what the caller is shown of it.
func (v *View) Workload(workload *rewrite.Object) []rewrite.Member {
	members := hideNote(workload)
	if asked, exists := v.Asked(workload); exists {
		members = append(members, v.Counts(workload, asked)...)
	}
	return members
}

// hideNote returns what must go for an object to look as if it had no note. An operator that
// compares annotations would try for ever to remove it.
func hideNote(object *rewrite.Object) []rewrite.Member {
	var annotations map[string]json.RawMessage
	if json.Unmarshal(object.Value(Path[:2]...), &annotations) != nil || annotations[Key] == nil {
		return nil
	}
	hidden := rewrite.Member{Path: Path}
	if len(annotations) == 1 {
		hidden.Path = Path[:2]
	}
	return append(object.Disown(Path), hidden)
}

// Counts returns the count and the counters that differ in what a caller that asked for a count is shown of a workload.
func (v *View) Counts(workload *rewrite.Object, asked int64) []rewrite.Member {
	return v.counts(workload, v.Path, asked)
}

// Scale is Counts for the workload's Scale.
func (v *View) Scale(scale *rewrite.Object, asked int64) []rewrite.Member {
	return v.counts(scale, scalePath, asked)
}

func (v *View) counts(object *rewrite.Object, path []string, asked int64) []rewrite.Member {
	kept, exists := object.Count(path)
	// Only while a write of that count would be corrected. Else a workload that someone set to 0 would look healthy, and stay there.
	facts := decision.Facts{Asked: decision.Asked{Value: asked, Stated: true}, Live: kept, Zero: v.Route.Zero, ClaimsZero: v.ClaimsZero}
	if !exists || !v.Autoscaled || asked <= 0 || asked > math.MaxInt32 || decision.Decide(facts) != decision.Kept {
		return nil
	}
	members := []rewrite.Member{{Path: path, Value: number(asked)}}
	live := ReadCounters(object)
	for i, shown := range live.Shown(asked, kept) {
		if shown == live[i] {
			continue
		}
		member := rewrite.Member{Path: CounterPaths[i]}
		// The server leaves out a counter that is 0.
		if shown != 0 {
			member.Value = number(shown)
		}
		members = append(members, member)
	}
	return members
}

func number(n int64) json.RawMessage { return strconv.AppendInt(nil, n, 10) }
