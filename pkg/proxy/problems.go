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
	"replicaguard.io/replicaguard/pkg/rewrite"
)

const (
	// maxStanding is as many as /status lists.
	maxStanding = 100
	// A problem is looked at again after a quarter of its age, within these bounds.
	soonestRecheck, latestRecheck = 2 * time.Second, time.Minute
	// recheckPace is the least time between any two rechecks.
	recheckPace = 250 * time.Millisecond
)

// problems passes on the findings of writes. It remembers the problems among them, so that each
// ends with its cause even if the operator never writes again.
type problems struct {
	reporter Reporter
	mu       sync.Mutex
	standing map[Resolved]*standing
	raised   chan struct{}
}

// standing is a problem, with the last write that met it. That write's token is the one to look again with.
type standing struct {
	Problem
	write        *write
	seen, due    time.Time
	tokenExpired bool
}

func (s *standing) end() Resolved { return Resolved{Kind: s.Kind, Subject: s.Subject} }

func newProblems(reporter Reporter) *problems {
	return &problems{reporter: reporter, standing: map[Resolved]*standing{}, raised: make(chan struct{}, 1)}
}

func (ps *problems) record(w *write, findings ...Finding) {
	for _, f := range findings {
		ps.mu.Lock()
		switch f := f.(type) {
		case Resolved:
			delete(ps.standing, f)
		case Problem:
			s := &standing{Problem: f, write: w.kept(), seen: time.Now(), due: time.Now().Add(soonestRecheck)}
			if len(ps.standing) < maxStanding || ps.standing[s.end()] != nil {
				ps.standing[s.end()] = s
			}
			select {
			case ps.raised <- struct{}{}:
			default:
			}
		}
		ps.mu.Unlock()
		ps.reporter.Report(f)
	}
}

// run asks of each problem in turn whether it is over.
func (ps *problems) run(ctx context.Context, over func(context.Context, *standing) bool) {
	for {
		next, idle := ps.next()
		if next != nil && over(ctx, next) && ps.isStill(next) {
			ps.record(next.write, next.end())
		}
		wake, pace := ps.raised, (<-chan time.Time)(nil)
		if !idle {
			wake, pace = nil, time.After(recheckPace)
		}
		select {
		case <-ctx.Done():
			return
		case <-wake:
		case <-pace:
		}
	}
}

// next returns the problem that is most overdue, if any, and sets its next turn.
func (ps *problems) next() (next *standing, idle bool) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	now := time.Now()
	for key, s := range ps.standing {
		if now.Sub(s.seen) > s.Kind.Lasts() {
			delete(ps.standing, key)
		} else if s.due.Before(now) && (next == nil || s.due.Before(next.due)) {
			next = s
		}
	}
	if next != nil {
		next.due = now.Add(min(max(now.Sub(next.seen)/4, soonestRecheck), latestRecheck))
	}
	return next, len(ps.standing) == 0
}

func (ps *problems) stands(kind ProblemKind, subject string) bool {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	return ps.standing[Resolved{Kind: kind, Subject: subject}] != nil
}

// isStill is false if a write has met the problem again while it was being looked at.
func (ps *problems) isStill(s *standing) bool {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	return ps.standing[s.end()] == s
}

// recheck reports whether the cause of a problem has gone.
func (p *Proxy) recheck(ctx context.Context, s *standing) bool {
	w, err := p.current(ctx, s.write)
	if err != nil {
		return false
	}
	if slices.Contains(rule.AutoscalerFindings(&w.Write, s.Object), Finding(s.end())) {
		return true
	}
	if s.Kind != finding.BadAnnotation && !rule.Reaches(&w.Write) {
		return true
	}
	gainsView := w.MayShow() && (!s.write.MayShow() || w.Route.View != s.write.Route.View)
	getsItsCount := w.stuckOn != nil && (w.Claim == nil || gainsView && *w.stuckOn > 0)
	if s.Kind == finding.Stuck && (!w.Enforced() || getsItsCount) {
		return true
	}
	if s.tokenExpired {
		return false
	}
	exists, mayRead, err := p.probe(ctx, w)
	s.tokenExpired = kube.Refused(err, http.StatusUnauthorized)
	return err == nil && mayRead && (!exists || s.Kind == finding.MissingRight || s.Kind == finding.Stuck && w.stuckOn != nil && p.hasItsCount(ctx, w))
}

// hasItsCount reports whether the workload has come to the count that a stuck caller asked for.
func (p *Proxy) hasItsCount(ctx context.Context, w *write) bool {
	body, contentType, err := p.callers.As(w.identity).Read(ctx, kube.Call{Path: w.URLPath(w.Live())})
	if err != nil {
		return false
	}
	live, err := rewrite.ParseObject(contentType, w.Resource, body)
	if err != nil {
		return false
	}
	count, _ := live.Count(w.CountPath())
	return count == *w.stuckOn
}
