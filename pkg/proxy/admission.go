package proxy

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/internal/rule"
)

// checkAdmission returns the problem that a write was stored with another count than the one that the guard kept in
// it, or its resolution. It returns nil if the write shows neither.
func (u *upstream) checkAdmission(w *write, plan rule.Plan) Finding {
	d := plan.Decision
	count, exists := w.x.ResponseObject().Count(w.CountPath())
	switch {
	case !exists:
	case count == d.Live:
		// Only a corrected write clears the problem. Admission that sets the operator's count has no effect on others.
		if d.Outcome == finding.Kept {
			return rule.ProblemOrResolved(finding.AdmissionChanged, d.Object, nil)
		}
	// Without a precondition, the other count may come from a scale that raced with the write.
	case plan.Conditional || plan.SetsStart || u.admissionChanges(w, d.Live):
		return rule.ProblemOrResolved(finding.AdmissionChanged, d.Object, fmt.Errorf(
			"a write by %s kept %d replicas, and admission then changed the count to %d; "+
				"have the mutating webhook or policy that sets it leave autoscaled workloads alone",
			rule.Who(w.Caller), d.Live, count))
	}
	return nil
}

// admissionChanges tells by a dry run whether a patch of this count would store another.
func (u *upstream) admissionChanges(w *write, count int64) bool {
	call := countPatch(w, count)
	call.Query.Set("dryRun", metav1.DryRunAll)
	result, _ := fetch(w.x.Request.Context(), u.callers.As(w.identity), w.Resource, call) // nil has no count
	stored, exists := result.Count(w.CountPath())
	return exists && stored != count
}
