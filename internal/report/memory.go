package report

import (
	"slices"
	"time"

	"replicaguard.io/replicaguard/internal/status"
)

// maxHandOver is the longest that a restart is taken to last. In a longer gap the operator may have run unguarded.
const maxHandOver = 5 * time.Minute

// Changed delivers a value after something has happened that a verdict rests on.
func (r *Reporter) Changed() <-chan struct{} { return r.changed }

func (r *Reporter) noteChange() {
	select {
	case r.changed <- struct{}{}:
	default:
	}
}

// SetRecord names the ConfigMap that the memory is kept in, or with "" says that there is none.
func (r *Reporter) SetRecord(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ledger.record = name
}

func (r *Reporter) record() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.ledger.record
}

// SetOperatorImage names the image of the operator beside this process. It must come before Inherit.
func (r *Reporter) SetOperatorImage(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.operatorImage = name
	r.ledger.image = status.Image{Name: name, Since: r.ledger.processes[0].Started}
}

// OperatorImage returns what SetOperatorImage was given.
func (r *Reporter) OperatorImage() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.operatorImage
}

// Memory returns what is to outlive the process, as it would be after Inherit(earlier...).
func (r *Reporter) Memory(earlier ...status.Status) status.Status {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.refreshInherited()
	memory := r.ledger.memoryWith(earlier, r.now())
	memory.Version = r.options.Version
	return memory
}

// Inherit takes over the memory of processes that have ended.
func (r *Reporter) Inherit(earlier ...status.Status) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ledger.load(r.ledger.memoryWith(earlier, r.now()))
}

// refreshInherited catches up with what became of autoscalers while no process watched them.
func (r *Reporter) refreshInherited() {
	if r.options.AutoscalerOf == nil || !r.options.Ready() {
		return
	}
	for _, w := range r.ledger.workloads.All() {
		if w.version == "" && w.Autoscaler != "" && w.Kind != "" && r.watches(w.Caller) {
			autoscaler, exists := r.options.AutoscalerOf(w.object())
			w.Released, w.annotation = w.Released || !exists, autoscaler.Mode
		}
	}
}

func (l *ledger) memory(now time.Time) status.Status {
	s := status.Status{
		Since: l.since, Now: now, Unseen: l.unseen, Requests: l.requests, Forgotten: l.forgotten,
		Record: l.record, Processes: slices.Clone(l.processes), OperatorImage: l.image,
		Operators: []status.Operator{}, Workloads: make([]status.Workload, 0, l.workloads.Len()),
	}
	s.Processes[0].Until = now
	for _, o := range l.operators.All() {
		s.Operators = append(s.Operators, o.Operator)
		s.Operators[len(s.Operators)-1].Watched = o.watchedUntil(now)
	}
	for _, w := range l.workloads.All() {
		s.Workloads = append(s.Workloads, w.Workload)
	}
	return s
}

func (l *ledger) memoryWith(earlier []status.Status, now time.Time) status.Status {
	own := l.memory(now)
	if len(earlier) == 0 {
		return own
	}
	merged := status.Merge(append([]status.Status{own}, earlier...)...)
	merged.Now, merged.Processes = now, own.Processes
	var lastEnd time.Time
	for _, memory := range earlier {
		merged.Processes = slices.Insert(merged.Processes, 1, memory.Processes[0])
		if memory.Now.After(lastEnd) {
			lastEnd = memory.Now
		}
	}
	merged.Processes = merged.Processes[:min(len(merged.Processes), maxProcesses)]
	for i, w := range merged.Workloads {
		if started := own.Processes[0].Started; w.Trace.At.Before(merged.Unseen) || w.Trace.At.Before(started) && started.Sub(lastEnd) > maxHandOver {
			merged.Workloads[i].Trace = status.Trace{}
		}
	}
	return merged
}

// load replaces the memory with one that includes it.
func (l *ledger) load(s status.Status) {
	l.since, l.unseen, l.requests, l.forgotten = s.Since, s.Unseen, s.Requests, s.Forgotten
	l.processes, l.image = s.Processes, s.OperatorImage
	for _, remembered := range s.Operators {
		o, _ := l.operators.Touch(remembered.Caller)
		o.Operator = remembered
		l.unrouted.Remove(remembered.Caller)
	}
	// The oldest first, since those are to make room.
	slices.SortFunc(s.Workloads, func(a, b status.Workload) int { return a.LastWrite.Compare(b.LastWrite) })
	for _, remembered := range s.Workloads {
		w, dropped := l.workloads.Touch(remembered.Key)
		if w.Workload = remembered; dropped != nil {
			l.forget(dropped, s.Now)
		}
	}
	l.loseTrack(s.Unseen)
}
