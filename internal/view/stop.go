package view

import (
	"context"
	"fmt"
	"net/http"
	"time"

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
	// At most maxStops are made within stopPeriod, or two guards with different policies or images would fight.
	maxStops   = 3
	stopPeriod = time.Minute
	// A call that fails is tried again after retryAfter. One that is refused needs a new permission.
	retryAfter, retryRefusedAfter = 2 * time.Second, time.Minute
)

// stopReason returns "" if the view is to go on. w is as Resolve leaves it.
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
	// Under the view, a fixed operator would still look broken. If it is not fixed, the view starts again.
	case w.Route.View == policy.ViewAuto && w.Image != "" && w.Image != state.image:
		return finding.ImageChanged
	case state.count == state.live:
		return ""
	case w.Claim == nil:
		return finding.NoAutoscaler
	// Otherwise a workload that someone set to 0 would look healthy, and stay there.
	case w.Decide(finding.Asked{Value: state.count, Stated: true}, state.live) != finding.Kept:
		return finding.ZeroRule
	}
	return ""
}

// stopDelay returns how long a stop for this reason must wait.
func (v *View) stopDelay(k key, reason finding.ViewReason) (delay time.Duration) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if stops, ok := v.stops.Peek(k.target()); ok {
		delay = stopPeriod - time.Since(stops[0])
	}
	if reason == finding.NoAutoscaler {
		delay = max(delay, autoscalerGrace-time.Since(v.autoscalerLostAtLocked(k)))
	}
	return max(delay, 0)
}

// countStop keeps the times of the last maxStops stops, the oldest first.
func (v *View) countStop(k key) {
	v.mu.Lock()
	defer v.mu.Unlock()
	stops, _ := v.stops.Peek(k.target())
	v.stops.Add(k.target(), [maxStops]time.Time(append(stops[1:], time.Now())))
}

// processNext returns false once the queue has been shut down.
func (v *View) processNext(ctx context.Context) bool {
	k, shutDown := v.queue().Get()
	if shutDown {
		return false
	}
	defer v.queue().Done(k)
	client := v.clientFor(k)
	// A workload that has left the cache since it was queued has been read already, or evicted.
	if client == nil || ctx.Err() != nil || !v.mayBeShown(k) {
		return true
	}
	if err := v.stopIfDue(ctx, client, k); kube.Refused(err, http.StatusUnauthorized) {
		v.forgetIdentity(k)
	}
	return true
}

// stopIfDue removes the caller's count from the annotation if there is a stopReason.
// It reads the workload unless the cache shows that no stop is due.
func (v *View) stopIfDue(ctx context.Context, client *kube.Client, k key) error {
	w := k.write()
	resolveErr := v.options.Resolver.Resolve(ctx, w)
	if state := v.stateOf(k); state.count != 0 && !state.stale && v.dueNow(k, w, resolveErr, state) == "" {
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
			v.forgetShown(k)
			return entry, ""
		}
		reason = v.dueNow(k, w, resolveErr, v.cacheShown(k, entry, live, workload))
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
		v.forgetShown(k)
		err = nil
	}
	if reason != "" {
		// A failure counts too, so that a stop which cannot succeed is not tried at each event.
		v.countStop(k)
		v.reportStop(w, err)
	}
	v.requeue(k, err)
	return err
}

// dueNow returns "" unless a stop is due and need not wait. It queues the workload for the end of any wait.
func (v *View) dueNow(k key, w *rule.Write, resolveErr error, state shownState) finding.ViewReason {
	reason := stopReason(w, state)
	// While the autoscalers are not known, only the route can decide, and only once that is known.
	routeDecides := w.Route.Mode != "" && (reason == finding.NotEnforced || reason == finding.ViewLive)
	if resolveErr != nil && !routeDecides {
		v.queue().AddAfter(k, retryAfter)
		return ""
	}
	delay := v.stopDelay(k, reason)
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
	v.options.Reporter.Report(rule.ProblemOrResolved(finding.ViewFailed, w.Object(), err))
}

func (v *View) requeue(k key, err error) {
	switch {
	case err == nil, kube.Refused(err, http.StatusUnauthorized):
	case kube.Refused(err, http.StatusForbidden) && v.stateOf(k).count == 0:
		// A caller that may not read the workload cannot have the view of it.
		v.forgetShown(k)
	case kube.Refused(err, http.StatusForbidden):
		v.queue().AddAfter(k, retryRefusedAfter)
	default:
		v.queue().AddAfter(k, retryAfter)
	}
}
