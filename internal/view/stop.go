package view

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"replicaguard.io/replicaguard/internal/asked"
	"replicaguard.io/replicaguard/internal/decision"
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
	retryAfter = 2 * time.Second
)

// shownState is what decides whether the view of a workload is to stop, as it was last seen.
type shownState struct {
	count, live int64
	image       string
	owners      []schema.GroupKind
	// liveSince is when the live count was first seen.
	liveSince time.Time
	// stale says that the workload must be read before this is believed.
	stale bool
}

// stopReason returns "" if the view is to go on. w is as Locate leaves it.
func stopReason(w *rule.Write, state shownState) decision.ViewReason {
	switch {
	case !w.Enforced():
		return decision.NotEnforced
	case w.Route.View == policy.ViewLive:
		return decision.ViewLive
	case !w.Route.Views(w.Resource.GroupResource()):
		return decision.NotNamed
	case w.WritesBack(state.owners):
		return decision.WritesBack
	// An operator that is shown its own count looks broken even once it is fixed. One that is not earns the view again.
	case w.Route.View == policy.ViewAuto && w.Image != "" && w.Image != state.image:
		return decision.ImageChanged
	case state.count == state.live:
		return ""
	case w.Claim == nil:
		return decision.NoAutoscaler
	// Else a workload that someone set to 0 would look healthy, and stay there.
	case w.Decide(decision.Asked{Value: state.count, Stated: true}, state.live) != decision.Kept:
		return decision.ZeroRule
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

func (v *View) stateOf(k key) (state shownState, isShown bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if slot := v.shown.Peek(k); slot != nil {
		return *slot, true
	}
	return shownState{}, false
}

// suspect has a workload read if it is remembered as shown. A reply without the count may be older than that memory.
func (v *View) suspect(k key) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if state := v.shown.Peek(k); state != nil {
		state.stale = true
		v.queue().Add(k)
	}
}

// delay returns how long a stop for this reason must wait.
func (v *View) delay(k key, reason decision.ViewReason) time.Duration {
	v.mu.Lock()
	defer v.mu.Unlock()
	var delay time.Duration
	if stops := v.stops.Peek(k.target()); stops != nil {
		delay = stopPeriod - time.Since(stops[0])
	}
	if reason == decision.NoAutoscaler {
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
	if client := v.clientFor(k); client != nil && ctx.Err() == nil {
		w := k.write()
		v.stopIfDue(ctx, client, k, w, v.options.Locate(ctx, w))
	}
	return true
}

// stopIfDue is the one place that takes a count out of the annotation for what has happened around the workload.
// It reads the workload unless what is remembered of it shows that no stop is due. unlocated is Locate's error.
func (v *View) stopIfDue(ctx context.Context, client *kube.Client, k key, w *rule.Write, unlocated error) {
	due := func(state shownState) decision.ViewReason {
		reason := stopReason(w, state)
		// A route that does not enforce lets writes pass even while the autoscalers are not known.
		if unlocated != nil && (w.Route.Mode == "" || w.Enforced() && reason != decision.ViewLive) {
			v.queue().AddAfter(k, retryAfter)
			return ""
		}
		delay := v.delay(k, reason)
		if reason == decision.ZeroRule && w.ZeroMayBeAutoscalers() {
			delay = max(delay, rule.ScaledToZeroWait-time.Since(state.liveSince))
		}
		if reason != "" && delay > 0 {
			v.queue().AddAfter(k, delay)
			return ""
		}
		return reason
	}
	if state, isShown := v.stateOf(k); isShown && !state.stale && due(state) == "" {
		return
	}

	var reason decision.ViewReason
	path, err := v.options.Tracker.CountPath(ctx, w.Resource.GroupVersionResource)
	if err == nil {
		_, err = v.annotate(ctx, client, w, func(workload *rewrite.Object, entry asked.Entry) (asked.Entry, decision.ViewReason) {
			reason = ""
			live, exists := workload.Count(path)
			if entry.Replicas == 0 || !exists {
				v.forget(k)
				return entry, ""
			}
			reason = due(v.remember(k, entry, live, workload))
			if reason == "" {
				return entry, ""
			}
			return entry.WithCount(0, ""), reason
		})
	}
	v.afterStop(k, w, reason, err)
}

// afterStop is given no reason if no stop was tried.
func (v *View) afterStop(k key, w *rule.Write, reason decision.ViewReason, err error) {
	if reason != "" && err == nil || kube.Refused(err, http.StatusNotFound) {
		v.forget(k)
		err = nil
	}
	// A failure counts too, so that a stop which cannot succeed is not tried at each event.
	if reason != "" {
		v.countStop(k)
		if err != nil {
			err = fmt.Errorf("%s is still shown its own spec.replicas, since the annotation %s cannot be changed: %w; "+
				"check that its account may patch or update %s", rule.Who(w.Caller), asked.Key, err, w.Resource.Resource)
		}
		v.options.Reporter.Report(rule.Concerning(decision.ViewFailed, w.Undecided().Object, err))
	}
	// After a refusal, the caller's next request brings the workload back here.
	if err != nil && !kube.Refused(err, http.StatusUnauthorized, http.StatusForbidden) {
		v.queue().AddAfter(k, retryAfter)
	}
}
