package proxy

import (
	"fmt"
	"net/http"
	"net/url"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/internal/kube"
	"replicaguard.io/replicaguard/internal/rule"
	"replicaguard.io/replicaguard/pkg/rewrite"
)

// checkAdmission reports a write that was stored with another count than the one that the guard kept in it.
func (p *Proxy) checkAdmission(w *write, plan rule.Plan) {
	d := plan.Decision
	count, exists := w.x.ResponseObject().Count(w.CountPath())
	switch {
	case !exists:
	case count == d.Live:
		// Only a corrected write clears the problem. Admission that sets the operator's count has no effect on others.
		if d.Outcome == finding.Kept {
			p.problems.publish(w, rule.ProblemWith(finding.AdmissionChanged, d.Object, nil))
		}
	// Without a precondition, the other count may come from a scale that raced with the write.
	case plan.Conditional || plan.SetsStart || p.admissionChanges(w, d.Live):
		p.problems.publish(w, rule.ProblemWith(finding.AdmissionChanged, d.Object, fmt.Errorf(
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
