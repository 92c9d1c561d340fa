package proxy

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/internal/kube"
	"replicaguard.io/replicaguard/internal/rule"
	"replicaguard.io/replicaguard/pkg/rewrite"
)

// checkAdmission reports a write that was stored with another count than the one that was kept in it.
func (p *Proxy) checkAdmission(w *write, plan rule.Plan, stored *rewrite.Object) {
	d := plan.Decision
	count, exists := stored.Count(w.CountPath())
	switch {
	case !exists:
	case count == d.Live:
		// Admission that sets the operator's count changes nothing while that is the live one.
		if d.Outcome == finding.Kept {
			p.problems.record(w, rule.Concerning(finding.AdmissionChanged, d.Object, nil))
		}
	// A write that is not pinned may have met a new scale.
	case plan.Conditional || plan.SetsStart || p.admissionChanges(w, d.Live):
		p.problems.record(w, rule.Concerning(finding.AdmissionChanged, d.Object, fmt.Errorf(
			"a write by %s kept %d replicas, and admission then changed the count to %d; "+
				"have the mutating webhook or policy that sets it leave autoscaled workloads alone",
			rule.Who(w.Caller), d.Live, count)))
	}
}

// admissionChanges tells by a dry run whether a patch of this count would store another.
func (p *Proxy) admissionChanges(w *write, count int64) bool {
	call := countPatch(&w.Write, count)
	call.Query.Set("dryRun", metav1.DryRunAll)
	body, contentType, err := p.callers.As(w.identity).Read(w.req.Context(), call)
	if err != nil {
		return false
	}
	result, err := rewrite.ParseObject(contentType, w.Resource, body)
	if err != nil {
		return false
	}
	stored, exists := result.Count(w.CountPath())
	return exists && stored != count
}

// countPatch returns a merge patch that sets the count of what w is for.
func countPatch(w *rule.Write, count int64) kube.Call {
	body := fmt.Append(nil, count)
	for _, key := range slices.Backward(w.CountPath()) {
		body, _ = json.Marshal(map[string]json.RawMessage{key: body}) // it is JSON already
	}
	return kube.Call{
		Method: http.MethodPatch, Path: w.URLPath(w.Live()), Query: url.Values{"fieldManager": {w.Manager}},
		ContentType: string(types.MergePatchType), Body: body,
	}
}
