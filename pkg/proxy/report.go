package proxy

import (
	"context"
	"slices"
	"time"

	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/internal/rule"
	"replicaguard.io/replicaguard/internal/serve/writeback"
	"replicaguard.io/replicaguard/internal/view"
	"replicaguard.io/replicaguard/pkg/rewrite"
)

// verbs bounds what a request can put into a report: for other paths, its verb is whatever method it names.
var verbs = []string{"get", "list", "watch", "create", "update", "patch", "delete", "deletecollection"}

func (x *exchange) answer(code int) Answer {
	answer := Answer{Verb: "other", Code: code, Guarded: x.guarded, Took: time.Since(x.Started)}
	if slices.Contains(verbs, x.Info.Verb) {
		answer.Verb = x.Info.Verb
	}
	if code/100 == 2 {
		answer.Caller, answer.Routed, answer.Viewed = x.Caller, x.Policy.Covers(x.Caller), x.Policy.HasViewAsked(x.Caller)
	}
	return answer
}

// report is for a write that the server has accepted.
func (p *Proxy) report(w *write, plan rule.Plan) {
	if w.Claim == nil && !exchangeOf(w.req).guarded {
		return
	}
	p.problems.record(w, plan.Findings(&w.Write)...)
	if d := plan.Decision; d.Outcome == finding.Kept && len(d.KeptFields) == 0 {
		w.stuckOn = new(d.Asked.Value)
	}
	p.rememberZero(w, plan)
	written := &view.Accepted{
		Write: &w.Write, Plan: plan, IsStuck: p.problems.stands(finding.Stuck, w.StuckSubject()),
		Report: func(f Finding) { p.problems.record(w, f) },
	}
	if plan.Decision.Outcome.Holds() && w.Enforced() {
		written.Stored = func(stored *rewrite.Object) { p.checkAdmission(w, plan, stored) }
	}
	exchangeOf(w.req).Accepted = written
	for _, target := range plan.WriteBacks {
		kept := w.kept()
		p.writeBacks.Add(writeback.Job{
			Rule: target, Kept: plan.Decision, Client: p.callers.As(w.identity), WorkloadPath: w.URLPath(rule.Read{Name: w.Name}),
			Report: func(f Finding) { p.problems.record(kept, f) },
			Wanted: func(ctx context.Context) bool {
				now, err := p.current(ctx, kept)
				return err == nil && now.Claim != nil && now.Enforced()
			},
		})
	}
}
