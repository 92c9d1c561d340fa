package proxy

import (
	"errors"

	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/internal/rule"
)

// writeReporter reports the writes that the server has accepted, and starts what follows from them.
type writeReporter struct {
	upstream   *upstream
	publisher  *publisher
	shutdowns  *shutdowns
	writeBacks *writeBackQueue
}

func (r writeReporter) report(w *write, plan rule.Plan) {
	d := plan.Decision
	r.publisher.publish(w, plan.Findings(&w.Write)...)
	if d.Outcome == finding.Kept && len(d.KeptFields) == 0 {
		w.keptFrom = new(d.Asked.Value)
	}
	w.x.Accepted.IsStuck = r.publisher.reporter.OpenProblems().IsOpen(finding.Stuck, w.StuckSubject())
	r.shutdowns.trackZero(w, d)
	for _, target := range plan.WriteBacks {
		job := &writeBack{WriteBack: target, write: w.detached(), kept: d}
		if !r.writeBacks.add(job) {
			r.publisher.publish(w, job.finding(errors.New("too many are waiting; check that the API server answers")))
		}
	}
	if d.Outcome.Holds() && w.Enforced() && !w.DryRun {
		r.publisher.publish(w, r.upstream.checkAdmission(w, plan))
	}
}
