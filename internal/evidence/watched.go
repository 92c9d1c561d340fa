package evidence

import (
	"cmp"
	"slices"
	"time"

	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/internal/policy"
)

// PolicyChanged stops the clock for a caller whose writes now pass unseen, and starts it again afterwards.
func (t *Tracker) PolicyChanged() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.passing {
		t.dropTracesBefore(t.now())
	}
	t.passing = slices.ContainsFunc(t.policy().Switches, func(s policy.ModeOverride) bool {
		return s.Mode == policy.Pass
	})
	t.updateWatched(t.operators.Values()...)
}

// ProblemsChanged stops a caller's clock while an open problem could hide its resets, and starts it again afterwards.
func (t *Tracker) ProblemsChanged() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.updateWatched(t.operators.Values()...)
}

// dropTracesBefore follows a time in which writes passed unseen. The count may be the operator's own since then.
func (t *Tracker) dropTracesBefore(moment time.Time) {
	t.completeSince = later(t.completeSince, moment)
	for _, w := range t.workloads.Values() {
		if w.Trace.At.Before(moment) {
			w.Trace = Trace{}
		}
	}
}

// seesWrites returns a test of whether a reset by a caller would be seen now.
func (t *Tracker) seesWrites() func(caller string) bool {
	problems := t.Problems.List()
	return func(caller string) bool {
		blinds := func(p finding.OpenProblem) bool { return !p.Expires() && problemOf(p).Blinds(caller) }
		return !slices.ContainsFunc(problems, blinds) && t.policy().ModeOf(accountOf(caller)) != policy.Pass
	}
}

// updateWatched starts or ends each operator's current span of Watched.
func (t *Tracker) updateWatched(operators ...*operator) {
	seesWrites := t.seesWrites()
	for _, o := range operators {
		if o.called && seesWrites(o.Caller) {
			o.watchedFrom = cmp.Or(o.watchedFrom, t.now())
		} else {
			o.Operator, o.watchedFrom = o.asOf(t.now()), time.Time{}
		}
	}
}

// asOf includes the span that has not ended.
func (o *operator) asOf(now time.Time) Operator {
	current := o.Operator
	if !o.watchedFrom.IsZero() {
		current.Watched = o.Watched.With(Span{From: o.watchedFrom, To: now})
	}
	return current
}
