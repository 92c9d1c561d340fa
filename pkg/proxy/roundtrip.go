package proxy

import (
	"errors"
	"math/rand/v2"
	"net/http"
	"time"

	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/internal/kube"
	"replicaguard.io/replicaguard/internal/policy"
	"replicaguard.io/replicaguard/internal/rule"
	"replicaguard.io/replicaguard/internal/view"
)

// contentionTimeout is how long a write is retried while it keeps conflicting with other writers.
const contentionTimeout = 5 * time.Second

// roundTrip takes a request through each step: prepare the view, classify, read, plan, forward, report, and edit the
// response. It is the transport of the reverse proxy.
//
// An error from a step takes one of two forms. A *kube.RefusalError is the server's answer, and goes back as it came.
// Any other is the proxy's own, and writeError makes a Status of it.
func (p *Proxy) roundTrip(req *http.Request) (*http.Response, error) {
	x := exchangeOf(req)
	x.Request = req
	p.view.Prepare(&x.Exchange)

	// Classify. Then read, plan and forward a write that a route matches, and only forward the rest.
	w, err := p.classify(x)
	switch {
	case err != nil:
	case w != nil:
		x.Response, err = p.guardWrite(w)
	case x.deletesObject():
		x.Response, err = p.guardDelete(x)
	case x.watchCtx != nil:
		x.Response, err = p.forwardWatch(x)
	default:
		x.Response, err = p.forward(x, req)
	}
	if refusal, ok := errors.AsType[*kube.RefusalError](err); ok {
		x.Response = refusal.Response()
	} else if err != nil {
		return nil, x.abortErrorOr(err)
	}

	// The request has taken effect, whatever becomes of the response. So the decision is reported now.
	if x.Accepted != nil {
		p.reportWrite(w, x.Accepted.Plan)
	}
	if succeeded(x.Response) {
		p.refreshAutoscalers(x)
	}

	// Edit the response, and report what the view has found out about the write.
	findings, err := p.view.Finish(&x.Exchange)
	if w != nil {
		p.problems.publish(w, findings...)
	}
	if err != nil {
		return nil, x.abortErrorOr(err)
	}
	resp := p.streamResponse(x)
	// A stopped timer keeps the exchange alive for seconds after the request, so that must not hold the bodies.
	x.Response, x.Accepted = nil, nil
	return resp, nil
}

// guardWrite reads, plans and forwards a write. It starts again from the read if:
//   - the read came from a cache, and the plan has no precondition that would catch a stale one;
//   - the workload is at 0, and it has waited for the HPA to say whether that is its doing;
//   - the server refuses the annotation or the starting count, which the next plan then leaves out;
//   - the server refuses the rewritten write, and the object may have changed since the read.
func (p *Proxy) guardWrite(w *write) (*http.Response, error) {
	defer w.releaseReads()
	if err := p.inspect(w); err != nil {
		return p.failUnlessAudit(w, err)
	}
	var retries retries
	for cached := w.mayReadFromCache(); ; cached = false {
		reads, err := p.read(w, rule.Needs(&w.Write), cached)
		if err != nil {
			return p.failUnlessAudit(w, err)
		}

		// The plan includes the rewritten body.
		plan := rule.NewPlan(&w.Write, reads)
		switch {
		case cached && plan.NeedsFreshRead():
			continue
		case plan.Decision.Outcome == finding.FromZero && w.Enforced() && w.ZeroMayBeAutoscalers() && !w.awaitedZero:
			p.awaitScaledToZero(w)
			continue
		case plan.Blocked != nil:
			return nil, p.refuseBlocked(w, plan)
		case retries.exhausted(plan):
			return nil, p.refuseRejected(w, retries.last, plan.Version)
		}

		resp, rejected, err := p.forwardPlan(w, plan)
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

// failUnlessAudit ends a write that could not be inspected. It fails only where the guard enforces.
func (p *Proxy) failUnlessAudit(w *write, err error) (*http.Response, error) {
	if w.Enforced() {
		return nil, err
	}
	return p.forward(w.x, w.x.Request)
}

// guardDelete first reads the count of an autoscaled workload, in case the caller is about to create it again.
// No failure of that read stops the delete, and it does not wait for the proxy to be ready.
func (p *Proxy) guardDelete(x *exchange) (*http.Response, error) {
	w := p.newWrite(x)
	if p.Ready() != nil || p.resolve(x.Request.Context(), &w.Write) != nil || w.Claim == nil ||
		w.Mode() == policy.Pass {
		return p.forward(x, x.Request)
	}
	reads, _ := p.read(w, []rule.Read{w.Live()}, false)
	var count int64
	live := reads[w.Live()].Object
	if live != nil {
		count, _ = live.Count(w.Claim.Path)
	}
	w.releaseReads()

	resp, err := p.forward(x, x.Request)
	// DeleteOptions in the body may also ask for a dry run. The count that is then stored is still the true one.
	if live != nil && succeeded(resp) && !w.DryRun {
		p.deletedCounts.Add(keyOf(&w.Write), deletedCount{count, time.Now()})
	}
	return resp, err
}

// retries tracks the rejected plans of one write.
type retries struct {
	last     *rejection
	count    int
	deadline time.Time
}

// backOff spreads out the writers that race for an object, from the third rejection on.
func (r *retries) backOff(rejected *rejection) {
	if r.last == nil {
		r.deadline = time.Now().Add(contentionTimeout)
	}
	longest := time.Duration(min(r.count/2, 10)) * 3 * time.Millisecond
	time.Sleep(rand.N(longest + 1))
	r.last = rejected
	r.count++
}

// exhausted reports whether the next plan is not worth trying: the object has not changed, or time is up.
func (r *retries) exhausted(next rule.Plan) bool {
	return r.last != nil && (next.Version == r.last.plan.Version || time.Now().After(r.deadline))
}

func succeeded(resp *http.Response) bool { return resp != nil && resp.StatusCode/100 == 2 }
