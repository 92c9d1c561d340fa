package proxy

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/internal/kube"
	"replicaguard.io/replicaguard/internal/rule"
)

const (
	// maxOpenProblems is as many as /status lists.
	maxOpenProblems = 100
	// A problem is rechecked after a quarter of its age, within these bounds.
	soonestRecheck, latestRecheck = 2 * time.Second, time.Minute
	// recheckInterval is the least time between any two rechecks.
	recheckInterval = 250 * time.Millisecond
)

// problems passes the findings of writes on to the reporter. It remembers the problems among them and rechecks
// those, so that each is resolved once its cause has gone, even if the operator never writes again.
type problems struct {
	reporter Reporter
	mu       sync.Mutex
	open     map[Resolved]*openProblem
}

// openProblem has the last write that ran into the problem. Rechecks use the token of that write.
type openProblem struct {
	Problem
	write        *write
	seen, due    time.Time
	tokenExpired bool
}

func (o *openProblem) resolved() Resolved { return Resolved{Kind: o.Kind, Subject: o.Subject} }

func (ps *problems) publish(w *write, findings ...Finding) {
	for _, f := range findings {
		ps.mu.Lock()
		switch f := f.(type) {
		case Resolved:
			delete(ps.open, f)
		case Problem:
			o := &openProblem{Problem: f, write: w.detached(), seen: time.Now(), due: time.Now().Add(soonestRecheck)}
			if len(ps.open) < maxOpenProblems || ps.open[o.resolved()] != nil {
				ps.open[o.resolved()] = o
			}
		}
		ps.mu.Unlock()
		ps.reporter.Report(f)
	}
}

func (ps *problems) get(key Resolved) *openProblem {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	return ps.open[key]
}

// nextDue returns the problem that is most overdue, if any, and schedules its next recheck.
func (ps *problems) nextDue(now time.Time) (next *openProblem) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	for key, o := range ps.open {
		if now.Sub(o.seen) > o.Kind.Lasts() {
			delete(ps.open, key)
		} else if o.due.Before(now) && (next == nil || o.due.Before(next.due)) {
			next = o
		}
	}
	if next != nil {
		next.due = now.Add(min(max(now.Sub(next.seen)/4, soonestRecheck), latestRecheck))
	}
	return next
}

func (p *Proxy) recheckNextProblem(ctx context.Context) {
	o := p.problems.nextDue(time.Now())
	// A write that runs into the problem during the recheck replaces the entry, which then stays.
	if o != nil && p.isResolved(ctx, o) && p.problems.get(o.resolved()) == o {
		p.problems.publish(o.write, o.resolved())
	}
}

// isResolved reports whether the cause of a problem has gone.
func (p *Proxy) isResolved(ctx context.Context, o *openProblem) bool {
	w, err := p.current(ctx, o.write)
	if err != nil {
		return false
	}
	if o.isResolvedBySettings(w) {
		return true
	}
	if o.tokenExpired {
		return false
	}
	exists, mayRead, err := p.probe(ctx, w)
	o.tokenExpired = kube.Refused(err, http.StatusUnauthorized)
	switch {
	case err != nil || !mayRead:
		return false
	case !exists || o.Kind == finding.MissingPermission:
		return true
	case o.Kind != finding.Stuck || w.keptFrom == nil:
		return false
	}
	// A caller is no longer stuck once the workload has the count that it asked for.
	live, err := fetch(ctx, p.callers.As(w.identity), w.Resource, kube.Call{Path: w.URLPath(w.Live())})
	count, _ := live.Count(w.CountPath())
	return err == nil && count == *w.keptFrom
}

// isResolvedBySettings goes by the route and the autoscaler that apply now, and reads nothing.
func (o *openProblem) isResolvedBySettings(now *write) bool {
	switch {
	case slices.Contains(rule.AutoscalerFindings(&now.Write, o.Object), Finding(o.resolved())):
		return true
	case o.Kind != finding.BadAnnotation && !rule.Applies(&now.Write):
		return true
	case o.Kind != finding.Stuck:
		return false
	}
	gainsView := now.MayShow() && (!o.write.MayShow() || now.Route.View != o.write.Route.View)
	getsItsCount := now.keptFrom != nil && (now.Claim == nil || gainsView && *now.keptFrom > 0)
	return !now.Enforced() || getsItsCount
}
