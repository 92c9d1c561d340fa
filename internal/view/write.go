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

// beforeWrite makes a stop that is due, so that a write of what was shown conflicts and is not stored by mistake.
func (v *View) beforeWrite(x *exchange) {
	if x.Info.Verb != "update" && x.Info.Verb != "patch" || x.Info.Name == "" {
		return
	}
	ctx, k := x.req.Context(), x.key(x.Info.Namespace, x.Info.Name)
	if x.req.Method == http.MethodPut && x.Info.Subresource == "" {
		x.LastRead = v.recallVersion(k)
	}
	mayBeShown := v.mayBeShown(k)
	route, _ := x.Policy.Match(x.Caller, x.Info.Namespace)
	if !mayBeShown && route.View != policy.ViewAsked {
		return
	}
	w := k.write()
	lacksAutoscaler := v.options.Locate(ctx, w) == nil && w.Claim == nil
	var stopErr error
	if mayBeShown || lacksAutoscaler && w.MayShow() {
		stopErr = v.stopIfDue(ctx, v.clientOf(x), k)
	}
	x.Shown = v.stateOf(k).count != 0
	x.MayStoreShown = lacksAutoscaler && stopErr == nil && v.delay(k, finding.NoAutoscaler) == 0
}

// afterWrite runs the loop test, and stores in the annotation what the write could not carry itself.
func (v *View) afterWrite(x *exchange) {
	w, plan := x.Accepted.Write, x.Accepted.Plan
	if w.DryRun {
		x.pending = plan.PendingEntry
		return
	}
	if x.Accepted.Stored != nil && x.readObject() != nil {
		x.Accepted.Stored(x.object)
	}
	k := x.key(w.Namespace, w.Name)
	if (plan.ShownBefore == 0) != (plan.ShownAfter == 0) {
		v.reportChange(w, x.readObject(), plan.ShownBefore, plan.ShownAfter, reasonFor(w, plan.ShownAfter))
		v.endLoop(x, k)
	}
	starts := v.testLoop(x, k)
	stops := plan.OmitsCount && v.delay(k, finding.CountOmitted) == 0
	if plan.PendingEntry == nil && !starts && !stops {
		return
	}

	change := func(_ *rewrite.Object, entry asked.Entry) (asked.Entry, finding.ViewReason) {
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
	wrote, err := v.annotate(context.WithoutCancel(x.req.Context()), v.clientOf(x), w, change)
	if stops {
		v.countStop(k)
	}
	if err != nil {
		reportUnannotated(x.Accepted, starts, err)
		return
	}
	if starts || plan.PendingEntry != nil && plan.PendingEntry.Replicas != plan.ShownBefore {
		v.endLoop(x, k)
	}
	if wrote {
		v.readReplyAgain(x)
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

func reportUnannotated(write *Accepted, starts bool, err error) {
	w, object := write.Write, write.Plan.Decision.Object
	err = fmt.Errorf("cannot store what %s asked for in the annotation %s: %w; check that its account may get %s, "+
		"and patch or update them, and that the 256 KiB for annotations have room",
		rule.Who(w.Caller), asked.Key, err, w.Resource.Resource)
	if starts {
		write.Report(stuck(w, write.Plan, "The guard "+err.Error(), ""))
	} else {
		write.Report(rule.Concerning(finding.RuleFailed, object, err))
	}
}

// readReplyAgain gives the caller the version that has the annotation, or its next write would conflict.
func (v *View) readReplyAgain(x *exchange) {
	w := x.Accepted.Write
	call := kube.Call{Path: w.URLPath(w.Live()), Accept: x.req.Header.Get("Accept")}
	again, err := v.clientOf(x).Open(x.req.Context(), call) //nolint:bodyclose // it becomes the body of the reply
	if err != nil {
		return
	}
	_ = x.resp.Body.Close()
	x.resp.Body, x.object, x.readErr = again.Body, nil, nil
	x.resp.Header.Del("Content-Encoding")
	ReplaceBody(x.resp, again.Body.Read)
}

// testLoop reports a caller that is stuck, and returns true if the view is to start for it.
func (v *View) testLoop(x *exchange, k key) (starts bool) {
	write := x.Accepted
	o := observation{Accepted: write, at: time.Now()}
	if write.Plan.Decision.Outcome == finding.Kept && write.Write.Enforced() {
		o.left = x.readObject()
	}
	v.mu.Lock()
	var f finding.Finding
	if write.IsStuck || write.Plan.Decision.Corrected() || write.Plan.RestoresAnnotation || v.loops.Peek(k) != nil {
		if c := v.callers.Peek(x.Caller); c != nil {
			o.restarted = c.restarted
		}
		l, _ := v.loops.Touch(k)
		starts, f = l.observe(o)
	}
	v.mu.Unlock()
	if f != nil {
		write.Report(f)
	}
	return starts
}

// endLoop forgets the writes from before the caller was shown another count.
func (v *View) endLoop(x *exchange, k key) {
	v.mu.Lock()
	v.loops.Remove(k)
	v.mu.Unlock()
	x.Accepted.Report(finding.Resolved{Kind: finding.Stuck, Subject: x.Accepted.Write.StuckSubject()})
	x.Accepted.IsStuck = false
}
