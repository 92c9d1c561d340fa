package view

import (
	"net/http"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/validate/content"

	"replicaguard.io/replicaguard/internal/policy"
	"replicaguard.io/replicaguard/pkg/ownership"
)

// lateCallerWithin is how long a change of an autoscaler waits for callers that this process has not met yet.
const lateCallerWithin = 10 * time.Minute

// autoscalerChange is the last change of a workload's autoscaler that may call for a stop.
type autoscalerChange struct {
	at     time.Time
	target ownership.Target
	// deleted names the autoscaler if the change was the loss of the last one.
	deleted string
	// deletedBy is the caller that deleted it through the guard, and so does not expect it back.
	deletedBy *string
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
	change, _ := v.changes.Touch(ownership.Target{Group: target.Group, Namespace: target.Namespace, Name: target.Name})
	*change = autoscalerChange{at: time.Now(), target: target}
	if after == nil {
		change.deleted = was.Name
	}
	for scope := range v.scopes.All() {
		v.recheckTarget(scope, target)
	}
}

// catchUp is for a caller's first request in a scope, which brings the token that stops may have lacked.
// The lock must be held.
func (v *View) catchUp(scope key) {
	for k := range v.shown.All() {
		if k.viewer == scope.viewer && (scope.namespace == "" || scope.namespace == k.namespace) {
			v.queue().Add(k)
		}
	}
	for _, change := range v.changes.All() {
		if time.Since(change.at) < lateCallerWithin {
			v.recheckTarget(scope, change.target)
		}
	}
}

// recheckTarget has the target read if it is in the scope, and the caller may have the view of it.
// The lock must be held.
func (v *View) recheckTarget(scope key, target ownership.Target) (k key, inScope bool) {
	viewer := scope.viewer.Value()
	resource := viewer.resource.GroupResource()
	// The kind of a custom resource is not known here, and a read of the wrong one does no harm.
	kind := policy.KindOf(resource)
	sameKind := resource.Group == target.Group && (kind == "" || strings.EqualFold(kind, target.Kind))
	if !sameKind || scope.namespace != "" && scope.namespace != target.Namespace {
		return key{}, false
	}
	k = key{scope.viewer, target.Namespace, target.Name}
	route, matched := v.options.Policy().Match(viewer.caller, target.Namespace)
	if v.shown.Peek(k) == nil && (!matched || !route.Views(resource)) {
		return key{}, false
	}
	state, _ := v.shown.Touch(k)
	state.stale = true
	v.queue().Add(k)
	return k, true
}

// lostAutoscaler returns the time from which a stop for lack of an autoscaler waits. The guard's own start counts,
// since one may have been deleted just before it. The lock must be held.
func (v *View) lostAutoscaler(k key) time.Time {
	switch change := v.changes.Peek(k.target()); {
	case change == nil || change.deleted == "":
		return v.started
	case change.deletedBy != nil && *change.deletedBy == k.viewer.Value().caller:
		return time.Time{}
	default:
		return change.at
	}
}

// afterAutoscalerDelete stops the view before the reply where the caller itself has deleted the autoscaler,
// so that its next write takes effect. The tracker knows of the deletion by then.
func (v *View) afterAutoscalerDelete(x *exchange) {
	if x.req.Method != http.MethodDelete || !v.options.Tracker.Watches(x.Resource().GroupResource(), x.Info.Namespace) {
		return
	}
	for _, k := range v.claimDeletions(x) {
		_ = v.stopIfDue(x.req.Context(), v.clientOf(x), k) // it is tried again in the background
	}
}

// claimDeletions returns the workloads, as the caller sees them, whose last autoscaler its request has deleted.
func (v *View) claimDeletions(x *exchange) (keys []key) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, change := range v.changes.All() {
		isNamed := change.deleted != "" && (x.Info.Name == "" || x.Info.Name == change.deleted)
		if !isNamed || change.target.Namespace != x.Info.Namespace || change.at.Before(x.Started) {
			continue
		}
		change.deletedBy = new(x.Caller)
		for scope := range v.scopes.All() {
			if scope.viewer.Value().caller != x.Caller {
				continue
			}
			if k, inScope := v.recheckTarget(scope, change.target); inScope {
				keys = append(keys, k)
			}
		}
	}
	return keys
}
