package view

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"replicaguard.io/replicaguard/internal/asked"
	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/internal/kube"
	"replicaguard.io/replicaguard/internal/policy"
	"replicaguard.io/replicaguard/internal/rule"
	"replicaguard.io/replicaguard/pkg/rewrite"
)

const (
	// autoscalerGrace keeps an autoscaler that is being replaced from waking the operator in the gap.
	autoscalerGrace = time.Minute
	// At most maxStops within stopPeriod keep two guards with different policies or images from fighting.
	maxStops   = 3
	stopPeriod = time.Minute
	// A call that fails is tried again after retryAfter. One that is refused needs a new permission.
	retryAfter, retryRefusedAfter = 2 * time.Second, time.Minute
)

// shownState is what decides whether the view of a workload is to stop, as it was last seen.
type shownState struct {
	// count is 0 for a workload that is yet to be read.
	count, live int64
	image       string
	owners      []schema.GroupKind
	// liveSince is when the live count was first seen.
	liveSince time.Time
	// stale says that the workload must be read before this is believed.
	stale bool
}

// stopReason returns "" if the view is to go on. w is as Locate leaves it.
func stopReason(w *rule.Write, state shownState) finding.ViewReason {
	switch {
	case !w.Enforced():
		return finding.NotEnforced
	case w.Route.View == policy.ViewLive:
		return finding.ViewLive
	case !w.Route.Views(w.Resource.GroupResource()):
		return finding.NotNamed
	case w.WritesBack(state.owners):
		return finding.WritesBack
	// An operator that is shown its own count looks broken even once it is fixed. One that is not earns the view again.
	case w.Route.View == policy.ViewAuto && w.Image != "" && w.Image != state.image:
		return finding.ImageChanged
	case state.count == state.live:
		return ""
	case w.Claim == nil:
		return finding.NoAutoscaler
	// Else a workload that someone set to 0 would look healthy, and stay there.
	case w.Decide(finding.Asked{Value: state.count, Stated: true}, state.live) != finding.Kept:
		return finding.ZeroRule
	}
	return ""
}

func (v *View) remember(k key, entry asked.Entry, live int64, workload *rewrite.Object) shownState {
	state := shownState{count: entry.Replicas, live: live, image: entry.Image, owners: rule.OwnersOf(workload)}
	v.mu.Lock()
	defer v.mu.Unlock()
	slot, _ := v.shown.Touch(k)
	state.liveSince = slot.liveSince
	if slot.count == 0 || slot.live != live {
		state.liveSince = time.Now()
	}
	*slot = state
	return state
}

func (v *View) forget(k key) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.shown.Remove(k)
}

// stateOf returns the zero value for a workload that is not remembered.
func (v *View) stateOf(k key) shownState {
	v.mu.Lock()
	defer v.mu.Unlock()
	if slot := v.shown.Peek(k); slot != nil {
		return *slot
	}
	return shownState{}
}

// recheck is for a workload that has passed with no count for the caller. If one is remembered, only a read can
// tell which is newer, since caches and watches lag.
func (v *View) recheck(k key) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if state := v.shown.Peek(k); state != nil {
		state.stale = true
		v.queue().Add(k)
	}
}

// delay returns how long a stop for this reason must wait.
func (v *View) delay(k key, reason finding.ViewReason) time.Duration {
	v.mu.Lock()
	defer v.mu.Unlock()
	var delay time.Duration
	if stops := v.stops.Peek(k.target()); stops != nil {
		delay = stopPeriod - time.Since(stops[0])
	}
	if reason == finding.NoAutoscaler {
		delay = max(delay, autoscalerGrace-time.Since(v.lostAutoscaler(k)))
	}
	return max(delay, 0)
}

func (v *View) countStop(k key) {
	v.mu.Lock()
	defer v.mu.Unlock()
	stops, _ := v.stops.Touch(k.target())
	copy(stops[:], stops[1:])
	stops[maxStops-1] = time.Now()
}

// checkNext reports false once the queue has been shut down.
func (v *View) checkNext(ctx context.Context) bool {
	k, shutDown := v.queue().Get()
	if shutDown {
		return false
	}
	defer v.queue().Done(k)
	client := v.clientFor(k)
	// What has been forgotten in the meantime has been read, or has made room.
	if client == nil || ctx.Err() != nil || !v.mayBeShown(k) {
		return true
	}
	if err := v.stopIfDue(ctx, client, k); kube.Refused(err, http.StatusUnauthorized) {
		v.forgetScopes(k)
	}
	return true
}

// stopIfDue takes the count out of the annotation if what has happened around the workload calls for that. It reads
// the workload unless what is remembered shows that no stop is due.
func (v *View) stopIfDue(ctx context.Context, client *kube.Client, k key) error {
	w := k.write()
	locateErr := v.options.Locate(ctx, w)
	if state := v.stateOf(k); state.count != 0 && !state.stale && v.dueNow(k, w, locateErr, state) == "" {
		return nil
	}
	path, err := v.options.Tracker.CountPath(ctx, w.Resource.GroupVersionResource)
	if err != nil {
		v.queue().AddAfter(k, retryAfter)
		return err
	}

	var reason finding.ViewReason
	stop := func(workload *rewrite.Object, entry asked.Entry) (asked.Entry, finding.ViewReason) {
		live, exists := workload.Count(path)
		if entry.Replicas == 0 || !exists {
			reason = ""
			v.forget(k)
			return entry, ""
		}
		reason = v.dueNow(k, w, locateErr, v.remember(k, entry, live, workload))
		if reason == "" {
			return entry, ""
		}
		return entry.WithCount(0, ""), reason
	}
	err = client.Confirm(ctx, func() error {
		_, err := v.annotate(ctx, client, w, stop)
		return err
	}, http.StatusForbidden)
	if reason != "" && err == nil || kube.Refused(err, http.StatusNotFound) {
		v.forget(k)
		err = nil
	}
	if reason != "" {
		// A failure counts too, so that a stop which cannot succeed is not tried at each event.
		v.countStop(k)
		v.reportStop(w, err)
	}
	v.retry(k, err)
	return err
}

// dueNow returns "" unless a stop is due and need not wait. It queues the workload for the end of any wait.
func (v *View) dueNow(k key, w *rule.Write, locateErr error, state shownState) finding.ViewReason {
	reason := stopReason(w, state)
	// While the autoscalers are not known, only the route can decide, and only once that is known.
	routeDecides := w.Route.Mode != "" && (reason == finding.NotEnforced || reason == finding.ViewLive)
	if locateErr != nil && !routeDecides {
		v.queue().AddAfter(k, retryAfter)
		return ""
	}
	delay := v.delay(k, reason)
	if reason == finding.ZeroRule && w.ZeroMayBeAutoscalers() {
		delay = max(delay, rule.ScaledToZeroWait-time.Since(state.liveSince))
	}
	if reason != "" && delay > 0 {
		v.queue().AddAfter(k, delay)
		return ""
	}
	return reason
}

func (v *View) reportStop(w *rule.Write, err error) {
	if err != nil {
		err = fmt.Errorf("%s is still shown its own spec.replicas, since the annotation %s cannot be changed: %w; "+
			"check that its account may patch or update %s", rule.Who(w.Caller), asked.Key, err, w.Resource.Resource)
	}
	v.options.Reporter.Report(rule.Concerning(finding.ViewFailed, w.Undecided().Object, err))
}

func (v *View) retry(k key, err error) {
	switch {
	case err == nil, kube.Refused(err, http.StatusUnauthorized):
	case kube.Refused(err, http.StatusForbidden) && v.stateOf(k).count == 0:
		// A caller that may not read the workload cannot have the view of it.
		v.forget(k)
	case kube.Refused(err, http.StatusForbidden):
		v.queue().AddAfter(k, retryRefusedAfter)
	default:
		v.queue().AddAfter(k, retryAfter)
	}
}
