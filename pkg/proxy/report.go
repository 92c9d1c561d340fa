package proxy

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/internal/kube"
	"replicaguard.io/replicaguard/internal/rule"
	"replicaguard.io/replicaguard/pkg/ownership"
	"replicaguard.io/replicaguard/pkg/rewrite"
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
	p.problems.report(w, plan.Findings(&w.Write)...)
	if d.Outcome == finding.Kept && len(d.KeptFields) == 0 {
		w.keptFrom = new(d.Asked.Value)
	}
	w.x.Accepted.IsStuck = p.problems.get(Resolved{Kind: finding.Stuck, Subject: w.StuckSubject()}) != nil
	p.trackZero(w, d)
	for _, target := range plan.WriteBacks {
		job := &writeBack{WriteBack: target, write: w.detached(), kept: d}
		if !p.writeBacks.add(job) {
			p.problems.report(w, job.finding(errors.New("too many are waiting; check that the API server answers")))
		}
	}
	if d.Outcome.Holds() && w.Enforced() && !w.DryRun {
		p.checkAdmission(w, plan)
	}
}

// checkAdmission reports a write that was stored with another count than the one that the guard kept in it.
func (p *Proxy) checkAdmission(w *write, plan rule.Plan) {
	d := plan.Decision
	count, exists := w.x.ResponseObject().Count(w.CountPath())
	switch {
	case !exists:
	case count == d.Live:
		// Only a corrected write clears the problem. Admission that sets the operator's count has no effect on others.
		if d.Outcome == finding.Kept {
			p.problems.report(w, rule.ProblemWith(finding.AdmissionChanged, d.Object, nil))
		}
	// Without a precondition, the other count may come from a scale that raced with the write.
	case plan.Conditional || plan.SetsStart || p.admissionChanges(w, d.Live):
		p.problems.report(w, rule.ProblemWith(finding.AdmissionChanged, d.Object, fmt.Errorf(
			"a write by %s kept %d replicas, and admission then changed the count to %d; "+
				"have the mutating webhook or policy that sets it leave autoscaled workloads alone",
			rule.Who(w.Caller), d.Live, count)))
	}
}

// admissionChanges tells by a dry run whether a patch of this count would store another.
func (p *Proxy) admissionChanges(w *write, count int64) bool {
	call := countPatch(w, count)
	call.Query.Set("dryRun", metav1.DryRunAll)
	result, _ := fetch(w.x.Request.Context(), p.callers.As(w.identity), w.Resource, call) // nil has no count
	stored, exists := result.Count(w.CountPath())
	return exists && stored != count
}

// countPatch returns a merge patch that sets the count of the object that w writes.
func countPatch(w *write, count int64) kube.Call {
	return kube.Call{
		Method: http.MethodPatch, Path: w.URLPath(w.Live()), Query: url.Values{"fieldManager": {w.Manager}},
		ContentType: string(types.MergePatchType), Body: rewrite.NewMergePatch(rewrite.Integer(w.CountPath(), count)),
	}
}

// trackerOptions turn what the tracker sees into findings.
func (p *Proxy) trackerOptions() ownership.Options {
	report := p.options.Reporter.Report
	objectOf := func(t ownership.Target) Object {
		return Object{Group: t.Group, Kind: t.Kind, Namespace: t.Namespace, Name: t.Name}
	}
	return ownership.Options{
		Namespaces: p.options.Namespaces,
		Released: func(a ownership.Autoscaler) {
			report(Released{Workload: objectOf(a.Target), By: rule.Describe(a)})
		},
		Changed: func(t ownership.Target, before, after *ownership.Autoscaler) {
			none := &ownership.Autoscaler{}
			if mode := cmp.Or(after, none).Mode; mode != cmp.Or(before, none).Mode {
				report(Annotated{Workload: objectOf(t), Mode: mode})
			}
			p.view.AutoscalerChanged(t, cmp.Or(before, none), after)
		},
		Fault: func(subject string, err error) {
			kind, other := finding.BrokenWatch, finding.MissingPermission
			if errors.Is(err, ownership.ErrMissingRight) {
				kind, other = other, kind
			}
			report(Resolved{Kind: other, Subject: subject})
			if err == nil {
				report(Resolved{Kind: kind, Subject: subject})
			} else {
				report(Problem{Kind: kind, Subject: subject, Message: err.Error()})
			}
		},
	}
}
