package proxy

import (
	"context"
	"net/http"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/internal/kube"
	"replicaguard.io/replicaguard/internal/rule"
)

// recheckInterval is the least time between any two rechecks.
const recheckInterval = 250 * time.Millisecond

// publisher passes the findings of writes on to the reporter. It has the problems among them rechecked, so that each
// is resolved once its cause has gone, even if the operator never writes again.
type publisher struct {
	reporter finding.ProblemKeeper
	resolver *resolver
	upstream *upstream
}

// publish reports each finding that is not nil, and schedules a recheck of each Problem with this write's token.
func (p *publisher) publish(w *write, findings ...Finding) {
	for _, f := range findings {
		if f == nil {
			continue
		}
		p.reporter.Report(f)
		if problem, ok := f.(Problem); ok {
			c := &recheck{Problem: problem, write: w.detached()}
			isResolved := func(ctx context.Context) bool { return p.isResolved(ctx, c) }
			p.reporter.OpenProblems().SetRecheck(problem, isResolved)
		}
	}
}

// run rechecks problems until ctx ends.
func (p *publisher) run(ctx context.Context) {
	recheckNext := func(ctx context.Context) { p.reporter.OpenProblems().RecheckNext(ctx, p.reporter) }
	wait.UntilWithContext(ctx, recheckNext, recheckInterval)
}

// recheck has the last write that ran into a problem, whose token it uses.
type recheck struct {
	Problem
	write        *write
	tokenExpired bool
}

// isResolved reports whether the cause of a problem has gone.
func (p *publisher) isResolved(ctx context.Context, c *recheck) bool {
	w, err := p.resolver.current(ctx, c.write)
	if err != nil {
		return false
	}
	if c.isResolvedBySettings(w) {
		return true
	}
	if c.tokenExpired {
		return false
	}
	exists, mayRead, err := p.upstream.probe(ctx, w)
	c.tokenExpired = kube.Refused(err, http.StatusUnauthorized)
	switch {
	case err != nil || !mayRead:
		return false
	case !exists || c.Kind == finding.MissingPermission:
		return true
	case c.Kind != finding.Stuck || w.keptFrom == nil:
		return false
	}
	// A caller is no longer stuck once the workload has the count that it asked for.
	live, err := fetch(ctx, p.upstream.callers.As(w.identity), w.Resource, kube.Call{Path: w.URLPath(w.Live())})
	count, _ := live.Count(w.CountPath())
	return err == nil && count == *w.keptFrom
}

// isResolvedBySettings goes by the route and the autoscaler that apply now, and reads nothing.
func (c *recheck) isResolvedBySettings(now *write) bool {
	resolved := Finding(Resolved{Kind: c.Kind, Subject: c.Subject})
	switch {
	case slices.Contains(rule.AutoscalerFindings(&now.Write, c.Object), resolved):
		return true
	case c.Kind != finding.BadAnnotation && !rule.Applies(&now.Write):
		return true
	case c.Kind != finding.Stuck:
		return false
	}
	gainsView := now.MayShow() && (!c.write.MayShow() || now.Route.View != c.write.Route.View)
	getsItsCount := now.keptFrom != nil && (now.Claim == nil || gainsView && *now.keptFrom > 0)
	return !now.Enforced() || getsItsCount
}
