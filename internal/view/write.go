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

// beforeWrite stops the view if that is due, so that a write of the shown count conflicts and is not stored by mistake.
func (v *View) beforeWrite(x *Exchange) {
	if x.Info.Verb != "update" && x.Info.Verb != "patch" || x.Info.Name == "" {
		return
	}
	ctx, k := x.Request.Context(), x.key(x.Info.Namespace, x.Info.Name)
	if x.Request.Method == http.MethodPut && x.Info.Subresource == "" {
		x.LastRead = v.summaryOf(k)
	}
	mayBeShown := v.mayBeShown(k)
	route, _ := x.Policy.Match(x.Caller, x.Info.Namespace)
	if !mayBeShown && route.View != policy.ViewAsked {
		return
	}
	w := k.write()
	lacksAutoscaler := v.options.Resolver.Resolve(ctx, w) == nil && w.Claim == nil
	var stopErr error
	if mayBeShown || lacksAutoscaler && w.MayShow() {
		stopErr = v.stopIfDue(ctx, v.clientOf(x), k)
	}
	x.IsShown = v.stateOf(k).count != 0
	x.MayStoreShown = lacksAutoscaler && stopErr == nil && v.stopDelay(k, finding.NoAutoscaler) == 0
}

// afterWrite looks for a loop, and stores in the annotation what the write could not carry itself.
func (v *View) afterWrite(x *Exchange) {
	w, plan := x.Accepted.Write, x.Accepted.Plan
	if w.DryRun {
		x.pendingEntry = plan.PendingEntry
		return
	}
	k := x.key(w.Namespace, w.Name)
	if (plan.ShownBefore == 0) != (plan.ShownAfter == 0) {
		v.reportChange(w, x.ResponseObject(), plan.ShownBefore, plan.ShownAfter, reasonFor(w, plan.ShownAfter))
		v.resetLoop(x, k)
	}
	starts := v.detectLoop(x, k)
	stops := plan.OmitsCount && v.stopDelay(k, finding.CountOmitted) == 0
	if plan.PendingEntry == nil && !starts && !stops {
		return
	}

	update := func(_ *rewrite.Object, entry asked.Entry) (asked.Entry, finding.ViewReason) {
		if plan.PendingEntry != nil {
			entry = *plan.PendingEntry
		}
		switch {
		case starts:
			return entry.WithCount(plan.Decision.Asked.Value, w.Image), finding.RepeatedWrite
		case stops:
			return entry.WithCount(0, ""), finding.CountOmitted
		}
		return entry, reasonFor(w, entry.Replicas)
	}
	// The write has landed, so its annotation must too, even if the caller hangs up.
	wrote, err := v.annotate(context.WithoutCancel(x.Request.Context()), v.clientOf(x), w, update)
	if stops {
		v.countStop(k)
	}
	if err != nil {
		x.findings = append(x.findings, x.Accepted.notAnnotated(starts, err))
		return
	}
	if starts || plan.PendingEntry != nil && plan.PendingEntry.Replicas != plan.ShownBefore {
		v.resetLoop(x, k)
	}
	if wrote {
		v.refreshResponse(x)
	}
}

// reasonFor returns why the rules have left this count in the annotation.
func reasonFor(w *rule.Write, count int64) finding.ViewReason {
	switch {
	case count == 0:
		return finding.ZeroRule
	case w.Route.View == policy.ViewAsked:
		return finding.ViewAsked
	}
	return finding.ScaleWrite
}

// notAnnotated returns the problem that the annotation could not be written. If the view was to start, the caller
// stays stuck.
func (a *Accepted) notAnnotated(starts bool, err error) finding.Finding {
	err = fmt.Errorf("cannot store what %s asked for in the annotation %s: %w; check that its account may get %s, "+
		"and patch or update them, and that the 256 KiB for annotations have room",
		rule.Who(a.Write.Caller), asked.Key, err, a.Write.Resource.Resource)
	if starts {
		return a.stuck("The guard "+err.Error(), "")
	}
	return rule.ProblemOrResolved(finding.RuleFailed, a.Plan.Decision.Object, err)
}

// refreshResponse gives the caller the version that has the annotation, or its next write would conflict.
func (v *View) refreshResponse(x *Exchange) {
	w := x.Accepted.Write
	call := kube.Call{Path: w.URLPath(w.Live()), Accept: x.Request.Header.Get("Accept")}
	fresh, err := v.clientOf(x).Open(x.Request.Context(), call) //nolint:bodyclose // it becomes the response's body
	if err != nil {
		return
	}
	_ = x.Response.Body.Close()
	x.Response.Body, x.object, x.readErr = fresh.Body, nil, nil
	x.Response.Header.Del("Content-Encoding")
	ReplaceBody(x.Response, fresh.Body.Read)
}

// detectLoop finds out whether the caller is stuck, and returns true if the view is to start for it.
func (v *View) detectLoop(x *Exchange, k key) bool {
	o := observation{Accepted: x.Accepted, at: time.Now()}
	if o.Plan.Decision.Outcome == finding.Kept && o.Write.Enforced() {
		o.stored = x.ResponseObject()
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	l, known := v.loops.Peek(k)
	if !known && !o.IsStuck && !o.Plan.Decision.Corrected() && !o.Plan.RestoresAnnotation {
		return false
	}
	c, _ := v.callers.Peek(x.Caller)
	o.restarted = c.restarted
	starts, f := l.observe(o)
	v.loops.Add(k, l)
	if f != nil {
		x.findings = append(x.findings, f)
	}
	return starts
}

// resetLoop forgets the writes from before the caller was shown another count.
func (v *View) resetLoop(x *Exchange, k key) {
	x.findings = append(x.findings, x.Accepted.notStuck())
	x.Accepted.IsStuck = false
	v.mu.Lock()
	defer v.mu.Unlock()
	v.loops.Remove(k)
}
