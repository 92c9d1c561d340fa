package view

import (
	"net/http"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/validate/content"

	"replicaguard.io/replicaguard/internal/policy"
	"replicaguard.io/replicaguard/pkg/ownership"
)

// autoscalerChange is the last change of a workload's autoscaler that may call for a stop.
type autoscalerChange struct {
	at     time.Time
	target ownership.Target
	// deleted names the autoscaler if the change was the loss of the last one.
	deleted string
	// deletedBy is the caller that deleted it through the guard, and so does not expect it back.
	deletedBy *string
}

// isRecent reports whether the change still applies to callers that this process has not seen yet.
func (c *autoscalerChange) isRecent() bool { return time.Since(c.at) < 10*time.Minute }

// AutoscalerChanged queues a read of the workload for each caller that may be shown its own count of it. That goes
// for a workload that is not in the cache too, or it could stay at 0 while another count is shown.
// after is nil if the last autoscaler has gone. It does not block.
func (v *View) AutoscalerChanged(target ownership.Target, before, after *ownership.Autoscaler) {
	mayStop := after == nil || after.Mode != before.Mode || before.ClaimsZero && !after.ClaimsZero
	if !mayStop || len(content.IsPathSegmentName(target.Name)) > 0 {
		return
	}
	change := &autoscalerChange{at: time.Now(), target: target}
	if after == nil {
		change.deleted = before.Name
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.changes.Add(ownership.Target{Group: target.Group, Namespace: target.Namespace, Name: target.Name}, change)
	for _, scope := range v.scopes.Keys() {
		v.queueTargetLocked(scope, target)
	}
}

// catchUpLocked is for a caller's first request in a scope, which brings the token that stops may have lacked.
func (v *View) catchUpLocked(scope key) {
	for _, k := range v.shown.Keys() {
		if k.viewer == scope.viewer && scope.covers(k.namespace) {
			v.queue().Add(k)
		}
	}
	for _, change := range v.changes.Values() {
		if change.isRecent() {
			v.queueTargetLocked(scope, change.target)
		}
	}
}

// queueTargetLocked queues a read of the target if it is in the scope, and the caller may have the view of it.
func (v *View) queueTargetLocked(scope key, target ownership.Target) (k key, queued bool) {
	viewer := scope.viewer.Value()
	resource := viewer.resource.GroupResource()
	// The kind of a custom resource is not known here, and a read of the wrong one does no harm.
	kind := policy.KindOf(resource)
	sameKind := resource.Group == target.Group && (kind == "" || strings.EqualFold(kind, target.Kind))
	if !sameKind || !scope.covers(target.Namespace) {
		return key{}, false
	}
	k = key{scope.viewer, target.Namespace, target.Name}
	route, matched := v.options.Policy().Match(viewer.caller, target.Namespace)
	queued = v.shown.Contains(k) || matched && route.Views(resource)
	if queued {
		v.queueReadLocked(k)
	}
	return k, queued
}

// autoscalerLostAtLocked returns the time from which a stop for lack of an autoscaler waits. The guard's own start
// counts, since one may have been deleted just before it.
func (v *View) autoscalerLostAtLocked(k key) time.Time {
	change, changed := v.changes.Peek(k.target())
	switch {
	case !changed || change.deleted == "":
		return v.started
	case change.deletedBy != nil && *change.deletedBy == k.viewer.Value().caller:
		return time.Time{}
	}
	return change.at
}

// afterAutoscalerDelete stops the view before the response where the caller itself has deleted the autoscaler,
// so that its next write takes effect. The tracker knows of the deletion by then.
func (v *View) afterAutoscalerDelete(x *Exchange) {
	if x.Request.Method != http.MethodDelete {
		return
	}
	if v.options.Tracker.Watches(x.Resource().GroupResource(), x.Info.Namespace) {
		for _, k := range v.attributeDeletions(x) {
			_ = v.stopIfDue(x.Request.Context(), v.clientOf(x), k) // it is tried again in the background
		}
	}
}

// attributeDeletions records the caller as the one who deleted the autoscalers that went during its request.
// It returns their workloads.
func (v *View) attributeDeletions(x *Exchange) (keys []key) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, change := range v.changes.Values() {
		isNamed := change.deleted != "" && (x.Info.Name == "" || x.Info.Name == change.deleted)
		if !isNamed || change.target.Namespace != x.Info.Namespace || change.at.Before(x.Started) {
			continue
		}
		change.deletedBy = new(x.Caller)
		for _, scope := range v.scopes.Keys() {
			if scope.viewer.Value().caller != x.Caller {
				continue
			}
			if k, queued := v.queueTargetLocked(scope, change.target); queued {
				keys = append(keys, k)
			}
		}
	}
	return keys
}
