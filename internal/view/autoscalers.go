package view

import (
	"net/http"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/validate/content"

	"replicaguard.io/replicaguard/internal/policy"
	"replicaguard.io/replicaguard/pkg/ownership"
)

// deletion is the loss of a workload's last autoscaler.
type deletion struct {
	at         time.Time
	autoscaler ownership.Autoscaler
	// byCaller says that a caller deleted it through the guard, and so does not expect it back.
	byCaller bool
}

// AutoscalerChanged has the workload read for each caller that may be shown its own count of it. That goes for
// one that is not remembered too, or it could stay at 0 while another count is shown. It does not block.
func (v *View) AutoscalerChanged(target ownership.Target, before, after *ownership.Autoscaler) {
	var was ownership.Autoscaler
	if before != nil {
		was = *before
	}
	mayStop := after == nil || after.Mode != was.Mode || was.ClaimsZero && !after.ClaimsZero
	if !mayStop || len(content.IsPathSegmentName(target.Name)) > 0 {
		return
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if after == nil {
		slot, _ := v.deletions.Touch(ownership.Target{Group: target.Group, Namespace: target.Namespace, Name: target.Name})
		*slot = deletion{at: time.Now(), autoscaler: was}
	}
	for _, k := range v.viewersOf(target) {
		v.queue().Add(k)
	}
}

// viewersOf returns a key for each caller that has made requests for such workloads and may have the view.
// It marks what is remembered as stale. The lock must be held.
func (v *View) viewersOf(target ownership.Target) (keys []key) {
	for scope := range v.scopes.All() {
		k := key{scope.viewer, target.Namespace, target.Name}
		viewer := scope.viewer.Value()
		resource := viewer.resource.GroupResource()
		// The kind of a custom resource is not known here, and a read of the wrong one does no harm.
		kind := policy.KindOf(resource)
		sameKind := resource.Group == target.Group && (kind == "" || strings.EqualFold(kind, target.Kind))
		if !sameKind || scope.namespace != "" && scope.namespace != target.Namespace {
			continue
		}
		state := v.shown.Peek(k)
		if state != nil {
			state.stale = true
		}
		route, matched := v.options.Policy().Match(viewer.caller, target.Namespace)
		if state != nil || matched && route.Views(resource) {
			keys = append(keys, k)
		}
	}
	return keys
}

// lostAutoscaler returns the time from which a stop for lack of an autoscaler waits. The guard's own start counts,
// since one may have been deleted just before it. The lock must be held.
func (v *View) lostAutoscaler(k key) time.Time {
	switch lost := v.deletions.Peek(k.target()); {
	case lost == nil:
		return v.started
	case lost.byCaller:
		return time.Time{}
	default:
		return lost.at
	}
}

// afterAutoscalerDelete stops the view before the reply where the caller itself has deleted the autoscaler,
// so that its next write takes effect. The tracker knows of the deletion by then.
func (v *View) afterAutoscalerDelete(x *exchange) {
	if x.req.Method != http.MethodDelete || !v.options.Tracker.Watches(x.Resource().GroupResource(), x.Info.Namespace) {
		return
	}
	var keys []key
	v.mu.Lock()
	for target, lost := range v.deletions.All() {
		isNamed := x.Info.Name == "" || x.Info.Name == lost.autoscaler.Name
		if isNamed && target.Namespace == x.Info.Namespace && lost.at.After(x.Started) {
			lost.byCaller = true
			keys = append(keys, v.viewersOf(lost.autoscaler.Target)...)
		}
	}
	v.mu.Unlock()
	for _, k := range keys {
		w := k.write()
		if w.Caller != x.Caller {
			v.queue().Add(k)
			continue
		}
		v.stopIfDue(x.req.Context(), v.clientOf(x), k, w, v.options.Locate(x.req.Context(), w))
	}
}
