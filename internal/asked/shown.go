package asked

import (
	"encoding/json"

	"replicaguard.io/replicaguard/pkg/rewrite"
)

// HasEntry reports whether an object's annotation has an entry for the caller, even one that was copied.
func (k EntryKey) HasEntry(object *rewrite.Object) bool { return parse(object).By[k.Caller] != nil }

// Hide returns what must go for an object to look as if it had no annotation, if that has an entry for the
// caller. An operator that compares annotations would try for ever to remove it. Other callers see it, so
// that they keep it when they write back what they read.
func (k EntryKey) Hide(object *rewrite.Object) []rewrite.Member {
	if !k.HasEntry(object) {
		return nil
	}
	var annotations map[string]json.RawMessage
	_ = json.Unmarshal(object.Value(Path[:2]...), &annotations) // the annotation was just read from there
	hidden := rewrite.Member{Path: Path}
	if len(annotations) == 1 {
		hidden.Path = Path[:2]
	}
	return append(object.Disown(Path), hidden)
}

// Show returns the count and the counters that differ in what the caller is shown of a workload or a Scale.
// path leads to the count.
func (e Entry) Show(object *rewrite.Object, path []string) []rewrite.Member {
	if e.Replicas == 0 || path == nil {
		return nil
	}
	kept, exists := object.Count(path)
	if !exists {
		return nil
	}
	members := []rewrite.Member{rewrite.Integer(path, e.Replicas)}
	live := ReadCounters(object)
	for i, shown := range live.Shown(e.Replicas, kept) {
		switch shown {
		case live[i]:
		case 0:
			// The server leaves out a counter that is 0.
			members = append(members, rewrite.Member{Path: CounterPaths[i]})
		default:
			members = append(members, rewrite.Integer(CounterPaths[i], shown))
		}
	}
	return members
}

// The counters of pods in a workload's status.
const (
	// Total is status.replicas.
	Total = iota
	updated
	ready
	available
	unavailable
	// current is a StatefulSet's.
	current
	numCounters
)

// CounterPaths lead to the Counters.
var CounterPaths = [numCounters][]string{
	{"status", "replicas"}, {"status", "updatedReplicas"}, {"status", "readyReplicas"},
	{"status", "availableReplicas"}, {"status", "unavailableReplicas"}, {"status", "currentReplicas"},
}

// Counters are a workload's counts of pods. One that it lacks is 0.
type Counters [numCounters]int64

// ReadCounters returns those of a workload or of a Scale.
func ReadCounters(object *rewrite.Object) Counters {
	var status struct {
		Replicas, UpdatedReplicas, ReadyReplicas, AvailableReplicas, UnavailableReplicas, CurrentReplicas int64
	}
	_ = json.Unmarshal(object.Value("status"), &status) // what is absent, or no integer, stays 0 and so is left alone
	return Counters{
		status.Replicas, status.UpdatedReplicas, status.ReadyReplicas,
		status.AvailableReplicas, status.UnavailableReplicas, status.CurrentReplicas,
	}
}

// Shown shifts the counters from the kept count to the asked one, which must be positive.
// A counter that is at, above or below the kept count is shown as at, above or below the asked one.
func (c Counters) Shown(asked, kept int64) (shown Counters) {
	if kept == 0 {
		return c
	}
	shift := func(n int64) int64 {
		if n >= kept {
			return asked + n - kept
		}
		return min(n, asked-1)
	}
	for i, n := range c {
		shown[i] = shift(n)
	}
	// The only value below 1 is 0, which would read as an outage. So only updatedReplicas shows that pods are missing.
	for _, i := range []int{Total, ready, available} {
		if asked == 1 && c[i] > 0 && c[i] < kept {
			shown[i], shown[updated] = 1, 0
		}
	}
	shown[unavailable] = 0
	if c[unavailable] > 0 {
		shown[unavailable] = max(shift(c[available]+c[unavailable])-shown[available], 0)
	}
	return shown
}
