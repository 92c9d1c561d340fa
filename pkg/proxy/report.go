package proxy

import (
	"errors"
	"slices"
	"time"

	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/internal/rule"
)

// verbs bounds the values of a metric label: for a path that is no resource, the verb is any method that was sent.
var verbs = []string{"get", "list", "watch", "create", "update", "patch", "delete", "deletecollection"}

func (x *exchange) answer(code int) Answer {
	answer := Answer{Verb: "other", Code: code, Guarded: x.guarded, Took: time.Since(x.Started)}
	if slices.Contains(verbs, x.Info.Verb) {
		answer.Verb = x.Info.Verb
	}
	if code/100 == 2 {
		answer.Caller = x.Caller
		answer.Routed, answer.Viewed = x.Policy.Covers(x.Caller), x.Policy.HasViewAsked(x.Caller)
	}
	return answer
}

// reportWrite reports a write that the server has accepted, and starts what follows from it.
func (p *Proxy) reportWrite(w *write, plan rule.Plan) {
	d := plan.Decision
	p.problems.publish(w, plan.Findings(&w.Write)...)
	if d.Outcome == finding.Kept && len(d.KeptFields) == 0 {
		w.keptFrom = new(d.Asked.Value)
	}
	w.x.Accepted.IsStuck = p.problems.get(Resolved{Kind: finding.Stuck, Subject: w.StuckSubject()}) != nil
	p.trackZero(w, d)
	for _, target := range plan.WriteBacks {
		job := &writeBack{WriteBack: target, write: w.detached(), kept: d}
		if !p.writeBacks.add(job) {
			p.problems.publish(w, job.finding(errors.New("too many are waiting; check that the API server answers")))
		}
	}
	if d.Outcome.Holds() && w.Enforced() && !w.DryRun {
		p.checkAdmission(w, plan)
	}
}
