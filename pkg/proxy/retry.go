package proxy

import (
	"math/rand/v2"
	"time"

	"replicaguard.io/replicaguard/internal/rule"
)

// contentionTimeout is how long a write is retried while it keeps conflicting with other writers.
const contentionTimeout = 5 * time.Second

// rejection is a refusal of a rewritten request that the rewrite may have caused, so another plan may succeed.
type rejection struct {
	plan rule.Plan
	// conflict says that cause is the server's 409. Otherwise the server refused a changed value.
	conflict bool
	cause    error
}

// retries tracks the rejected plans of one write.
type retries struct {
	last     *rejection
	count    int
	deadline time.Time
}

// backOff spreads out the writers that race for an object, from the third rejection on.
func (r *retries) backOff(rejected *rejection) {
	if r.last == nil {
		r.deadline = time.Now().Add(contentionTimeout)
	}
	longest := time.Duration(min(r.count/2, 10)) * 3 * time.Millisecond
	time.Sleep(rand.N(longest + 1))
	r.last = rejected
	r.count++
}

// exhausted reports whether the next plan is not worth trying: the object has not changed, or time is up.
func (r *retries) exhausted(next rule.Plan) bool {
	return r.last != nil && (next.Version == r.last.plan.Version || time.Now().After(r.deadline))
}

// refuse answers a write for which no further plan is worth trying.
func (r *retries) refuse(w *write, liveVersion string) error {
	last := r.last
	switch {
	case !last.conflict:
		// The dry run was answered with 2xx, so the caller is who it claims to be.
		w.refusalProblem = last.plan.RefusalProblem(&w.Write, last.cause)
		return unavailable("%v", last.cause)
	case liveVersion == last.plan.Version:
		return last.cause // The object has not changed, so the conflict is the caller's own.
	}
	return tooManyRequests("the object keeps changing, so the write could not be placed without undoing a change")
}
