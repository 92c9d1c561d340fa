package evidence

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"
)

const (
	// SaveEvery is the longest time between two snapshots of a running guard.
	SaveEvery = 10 * time.Minute
	// maxRestart is the longest that a restart is taken to last. In a longer gap the operator may have run unguarded.
	maxRestart = 5 * time.Minute
	// maxAge drops a workload that is no longer written, and may no longer exist.
	maxAge = 30 * 24 * time.Hour
)

// Snapshot is what one process of a guard has saved in the record.
type Snapshot struct {
	Format int `json:"format"`
	// Address is the admin port's. No two processes on one host can have the same at once.
	Address string `json:"address"`
	// Ended says that the process saved this as it stopped.
	Ended  bool   `json:"ended,omitempty"`
	Status Status `json:"status"`
}

// Process is the one that saved s.
func (s Snapshot) Process() Process { return s.Status.Processes[0] }

// StatusAtExit returns the Status of a process that was gone by a given time. One that crashed saw more than it saved.
func (s Snapshot) StatusAtExit(goneBy time.Time) Status {
	if !s.Ended {
		s.Status.Unseen = earlier(goneBy, s.Status.Now.Add(SaveEvery))
	}
	return s.Status
}

// Encode returns JSON. It drops the rows that matter least until that fits in limit bytes.
func (s Snapshot) Encode(limit int) string {
	kept := &s.Status
	kept.Operators = slices.SortedFunc(slices.Values(kept.Operators), func(a, b Operator) int {
		return b.LastRequest.Compare(a.LastRequest)
	})
	kept.Workloads = slices.DeleteFunc(slices.Clone(kept.Workloads), func(w Workload) bool {
		return kept.Now.Sub(w.LastWrite) > maxAge
	})
	rank := map[bool]int{true: 0, false: 1}
	slices.SortFunc(kept.Workloads, func(a, b Workload) int {
		return cmp.Or(rank[a.inDoubt()]-rank[b.inDoubt()], b.LastWrite.Compare(a.LastWrite))
	})
	for {
		encoded, _ := json.Marshal(s) // It holds only strings, numbers and times.
		if len(encoded) <= limit || len(kept.Workloads)+len(kept.Operators) == 0 {
			return string(encoded)
		}
		if len(kept.Workloads) == 0 {
			kept.Operators = kept.Operators[:len(kept.Operators)*limit/len(encoded)]
			continue
		}
		fit := len(kept.Workloads) * limit / len(encoded)
		for _, w := range kept.Workloads[fit:] {
			kept.Forgotten++
			i := slices.IndexFunc(kept.Operators, func(o Operator) bool { return o.Caller == w.Caller })
			if i >= 0 && w.inDoubt() {
				kept.Operators[i].LastForgotten = kept.Now
			}
		}
		kept.Workloads = kept.Workloads[:fit]
	}
}

// Snapshot returns what is to outlive the process, as it would be after Inherit(ended...).
func (t *Tracker) Snapshot(ended ...Status) Status {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.snapshot().inheriting(ended)
}

// Inherit takes over what processes that have ended saw.
func (t *Tracker) Inherit(ended ...Status) {
	if len(ended) == 0 {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	merged := t.snapshot().inheriting(ended)
	t.state = merged
	t.state.Operators, t.state.Workloads = nil, nil
	for _, o := range merged.Operators {
		getOrAdd(t.operators, o.Caller).Operator = o
		t.unrouted.Remove(o.Caller)
	}
	// The oldest first, so that those are evicted.
	slices.SortFunc(merged.Workloads, func(a, b Workload) int { return a.LastWrite.Compare(b.LastWrite) })
	for _, w := range merged.Workloads {
		getOrAdd(t.workloads, w.Key).Workload = w
	}
	t.dropTracesBefore(merged.Unseen)
}

// snapshot copies the state. Its Workloads are in the order of the table.
func (t *Tracker) snapshot() Status {
	s, ready, seesWrites := t.state, t.Proxy.Ready() == nil, t.seesWrites()
	s.Now, s.Processes = t.now(), slices.Clone(s.Processes)
	s.Processes[0].Until = s.Now
	s.Operators, s.Workloads = []Operator{}, make([]Workload, 0, t.workloads.Len())
	for _, o := range t.operators.Values() {
		s.Operators = append(s.Operators, o.asOf(s.Now))
	}
	for _, w := range t.workloads.Values() {
		// The autoscaler of an inherited row may have changed while no process watched it.
		if ready && w.version == "" && w.Autoscaler != "" && w.Kind != "" && seesWrites(w.Caller) {
			autoscaler, exists := t.Proxy.AutoscalerOf(w.object())
			w.Released, w.annotation = w.Released || !exists, autoscaler.Mode
		}
		s.Workloads = append(s.Workloads, w.Workload)
	}
	return s
}

func (s Status) inheriting(ended []Status) Status {
	if len(ended) == 0 {
		return s
	}
	merged := Merge(append([]Status{s}, ended...)...)
	merged.Version, merged.Now, merged.Record, merged.Processes = s.Version, s.Now, s.Record, s.Processes
	merged.Problems, merged.Switches = nil, nil
	var lastEnd time.Time
	for _, other := range ended {
		merged.Processes = slices.Insert(merged.Processes, 1, other.Processes[0])
		lastEnd = later(lastEnd, other.Now)
	}
	merged.Processes = merged.Processes[:min(len(merged.Processes), maxProcesses)]
	// A trace is of no use if a later write may have passed unseen.
	unseen := merged.Unseen
	if started := s.Processes[0].Started; started.Sub(lastEnd) > maxRestart {
		unseen = later(unseen, started)
	}
	for i, w := range merged.Workloads {
		if w.Trace.At.Before(unseen) {
			merged.Workloads[i].Trace = Trace{}
		}
	}
	return merged
}
