package proxy

import (
	"errors"
	"net/http"
	"time"

	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/internal/kube"
	"replicaguard.io/replicaguard/internal/policy"
	"replicaguard.io/replicaguard/internal/rule"
	"replicaguard.io/replicaguard/internal/view"
)

// guardTransport is the transport of the reverse proxy. It calls the steps below it, and none of them calls back.
type guardTransport struct {
	resolver  *resolver
	upstream  *upstream
	publisher *publisher
	shutdowns *shutdowns
	writes    writeReporter
	view      *view.View
}

// RoundTrip takes a request through each step: prepare the view, classify, read, plan, forward, report, and edit the
// response.
//
// An error from a step takes one of two forms. A *kube.RefusalError is the server's answer, and goes back as it came.
// Any other is the proxy's own, and writeError makes a Status of it.
func (g *guardTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	x := exchangeOf(req)
	x.Request = req
	g.view.Prepare(&x.Exchange)

	// Classify. Then read, plan and forward a write that a route matches, and only forward the rest.
	w, err := g.resolver.classify(x)
	switch {
	case err != nil:
	case w != nil:
		x.Response, err = g.guardWrite(w)
	case x.deletesObject():
		x.Response, err = g.guardDelete(x)
	case x.watchCtx != nil:
		x.Response, err = g.upstream.forwardWatch(x)
	default:
		x.Response, err = g.upstream.forward(x, req)
	}
	if w != nil {
		g.publisher.publish(w, w.refusalProblem)
	}
	if refusal, ok := errors.AsType[*kube.RefusalError](err); ok {
		x.Response = refusal.Response()
	} else if err != nil {
		return nil, x.abortErrorOr(err)
	}

	// The request has taken effect, whatever becomes of the response. So the decision is reported now.
	if x.Accepted != nil {
		g.writes.report(w, x.Accepted.Plan)
	}
	if succeeded(x.Response) {
		if name, changed := g.resolver.refreshAutoscalers(x); changed {
			g.shutdowns.finish(x, name)
		}
	}

	// Edit the response, and report what the view has found out about the write.
	findings, err := g.view.Finish(&x.Exchange)
	if w != nil {
		g.publisher.publish(w, findings...)
	}
	if err != nil {
		return nil, x.abortErrorOr(err)
	}
	// The budget no longer covers the plan, so a slow caller must not hold it.
	x.Accepted = nil
	return g.upstream.streamResponse(x), nil
}

// guardWrite reads, plans and forwards a write. It starts again from the read if:
//   - the read came from a cache, and the plan has no precondition that would catch a stale one;
//   - the workload is at 0, and it has waited for the HPA to say whether that is its doing;
//   - the server refuses the annotation or the starting count, which the next plan then leaves out;
//   - the server refuses the rewritten write, and the object may have changed since the read.
func (g *guardTransport) guardWrite(w *write) (*http.Response, error) {
	defer w.releaseReads()
	if err := g.resolveAndParse(w); err != nil {
		return g.failUnlessAudit(w, err)
	}
	var retries retries
	for cached := w.mayReadFromCache(); ; cached = false {
		reads, err := g.upstream.read(w, rule.Needs(&w.Write), cached)
		if err != nil {
			return g.failUnlessAudit(w, err)
		}

		// The plan includes the rewritten body.
		plan := rule.NewPlan(&w.Write, reads)
		switch {
		case cached && plan.NeedsFreshRead():
			continue
		case plan.Decision.Outcome == finding.FromZero && w.Enforced() && w.ZeroMayBeAutoscalers() && !w.awaitedZero:
			g.resolver.awaitScaledToZero(w)
			continue
		case plan.Blocked != nil:
			return nil, g.upstream.refuseBlocked(w, plan)
		case retries.exhausted(plan):
			return nil, retries.refuse(w, plan.Version)
		}

		resp, rejected, err := g.upstream.forwardPlan(w, plan)
		switch {
		case rejected == nil:
			if succeeded(resp) && (w.Claim != nil || w.x.guarded) {
				w.x.Accepted = &view.Accepted{Write: &w.Write, Plan: plan}
			}
			return resp, err
		// The annotation and the starting count matter less than the write, so the next plan leaves them out.
		case !rejected.conflict && plan.Annotates:
			w.AnnotationRefused = true
		case !rejected.conflict && plan.SetsStart:
			w.StartRefused = true
		default:
			retries.backOff(rejected)
		}
	}
}

// resolveAndParse finds the autoscaler and, if any rule applies to the write, parses its body.
func (g *guardTransport) resolveAndParse(w *write) error {
	ctx := w.x.Request.Context()
	if err := g.resolver.findAutoscaler(ctx, &w.Write); err != nil || !rule.Applies(&w.Write) {
		return err
	}
	w.x.guarded = true
	if err := g.upstream.readBody(w); err != nil || !w.IsCreate || w.Body == nil {
		return err
	}
	// Only the body of a create names the object.
	w.Name = w.Body.Name()
	return g.resolver.findAutoscaler(ctx, &w.Write)
}

// failUnlessAudit ends a write that could not be inspected. It fails only where the guard enforces.
func (g *guardTransport) failUnlessAudit(w *write, err error) (*http.Response, error) {
	if w.Enforced() {
		return nil, err
	}
	return g.upstream.forward(w.x, w.x.Request)
}

// guardDelete first reads the count of an autoscaled workload, in case the caller is about to create it again.
// No failure of that read stops the delete, and it does not wait for the proxy to be ready.
func (g *guardTransport) guardDelete(x *exchange) (*http.Response, error) {
	w := g.resolver.newWrite(x)
	resolved := g.resolver.Ready() == nil && g.resolver.Resolve(x.Request.Context(), &w.Write) == nil
	if !resolved || w.Claim == nil || w.Mode() == policy.Pass {
		return g.upstream.forward(x, x.Request)
	}
	reads, _ := g.upstream.read(w, []rule.Read{w.Live()}, false)
	var count int64
	live := reads[w.Live()].Object
	if live != nil {
		count, _ = live.Count(w.Claim.Path)
	}
	w.releaseReads()

	resp, err := g.upstream.forward(x, x.Request)
	// DeleteOptions in the body may also ask for a dry run. The count that is then stored is still the true one.
	if live != nil && succeeded(resp) && !w.DryRun {
		g.resolver.deletedCounts.Add(keyOf(&w.Write), deletedCount{count, time.Now()})
	}
	return resp, err
}
