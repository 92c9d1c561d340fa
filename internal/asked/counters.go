package asked

import (
	"encoding/json"

	"replicaguard.io/replicaguard/pkg/rewrite"
)

// The counters of pods in a workload's status.
const (
	total = iota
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
	return Counters{status.Replicas, status.UpdatedReplicas, status.ReadyReplicas, status.AvailableReplicas, status.UnavailableReplicas, status.CurrentReplicas}
}

// Total is status.replicas.
func (c Counters) Total() int64 { return c[total] }

// Shown shifts the counters from the kept count to the asked one, which must be positive.
// All stays all, a surplus stays a surplus, and a shortfall stays one.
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
	// 1 leaves no room for a shortfall, and 0 would read as an outage. So the updated pods carry it.
	for _, i := range []int{total, ready, available} {
		if asked == 1 && c[i] > 0 && c[i] < kept {
			shown[i], shown[updated] = 1, 0
		}
	}
	if shown[unavailable] = 0; c[unavailable] > 0 {
		shown[unavailable] = max(shift(c[available]+c[unavailable])-shown[available], 0)
	}
	return shown
}
