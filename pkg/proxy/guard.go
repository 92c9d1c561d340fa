package proxy

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"time"

	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/internal/kube"
	"replicaguard.io/replicaguard/internal/rule"
)

// contentionTimeout is how long a write may go on losing the race for the object.
const contentionTimeout = 5 * time.Second

// guard is the transport for every request that is no watch and no upgrade. A write that a route matches
// goes to deliver.
//
// Errors here take two forms. A *kube.RefusalError is the server's answer, and goes back as it came.
// Any other is the proxy's own, and answerError makes a Status of it.
func (p *Proxy) guard(req *http.Request) (resp *http.Response, err error) {
	if err := p.awaitSettingsFor(req); err != nil {
		return nil, err
	}
	if w := p.classify(req); w != nil {
		resp, err = p.deliver(w)
		w.releaseReads()
	} else if exchangeOf(req).deletesObject() {
		resp, err = p.passDelete(req)
	} else {
		resp, err = p.pass(req)
	}
	if accepted(resp) {
		p.refreshAutoscalers(req)
	}
	return resp, err
}

// deliver is the one loop that does a write's I/O: read, plan, forward, and again if the object moved in between.
func (p *Proxy) deliver(w *write) (*http.Response, error) {
	if err := p.inspect(w); err != nil {
		return p.failUnlessAudit(w, err)
	}
	var lost *rejection
	for from := w.firstFreshness(); ; from = latest {
		reads, err := p.readAll(w, rule.Needs(&w.Write), from)
		if err != nil {
			return p.failUnlessAudit(w, err)
		}

		plan := rule.Make(&w.Write, reads)
		switch {
		case from == cached && plan.TrustsItsRead():
			continue // That read may be old.
		case plan.Decision.Outcome == finding.FromZero && w.Enforced() && w.ZeroMayBeAutoscalers() && !w.awaitedZero:
			p.awaitScaledToZero(w)
			continue
		case plan.Blocked != nil:
			return nil, p.refuseBlocked(w, plan)
		case lost.isFinal(plan):
			return nil, p.refuseRejected(w, lost, plan.Version)
		}

		resp, rejected, err := p.forward(w, plan)
		if rejected != nil && !rejected.conflict && w.doWithout(plan) {
			continue
		} else if rejected != nil {
			lost = rejected.after(lost)
			lost.backOff()
			continue
		}
		if accepted(resp) {
			p.report(w, plan)
		}
		return resp, err
	}
}

// doWithout reports whether a refused plan has a change that matters less than the write,
// and leaves that out of the next.
func (w *write) doWithout(refused rule.Plan) bool {
	switch {
	case refused.Annotates:
		w.AnnotationRefused = true
	case refused.SetsStart:
		w.StartRefused = true
	default:
		return false
	}
	return true
}

// failUnlessAudit ends a write that could not be inspected. Only where the guard enforces does the write fail for that.
func (p *Proxy) failUnlessAudit(w *write, err error) (*http.Response, error) {
	if w.Enforced() {
		return nil, err
	}
	return p.pass(w.req)
}

// rejection is a refusal of a changed write that may be the proxy's doing, so that another plan may succeed.
type rejection struct {
	plan rule.Plan
	// since is when the first plan for this write was rejected, and earlier counts those before this one.
	since   time.Time
	earlier int
	// conflict says that cause is the server's 409. Else the server refused a changed value.
	conflict bool
	cause    error
}

func (r *rejection) after(earlier *rejection) *rejection {
	if r.since = time.Now(); earlier != nil {
		r.since, r.earlier = earlier.since, earlier.earlier+1
	}
	return r
}

// backOff spreads out the writers that race for an object, from the third loss on.
func (r *rejection) backOff() {
	time.Sleep(rand.N(time.Duration(min(r.earlier/2, 10))*3*time.Millisecond + 1))
}

// isFinal reports whether the next plan is not worth trying: the object has not moved, or time is up.
func (r *rejection) isFinal(next rule.Plan) bool {
	return r != nil && (next.Version == r.plan.Version || time.Since(r.since) > contentionTimeout)
}

// forward sends the write as planned.
func (p *Proxy) forward(w *write, plan rule.Plan) (*http.Response, *rejection, error) {
	if plan.Body == nil {
		resp, err := p.pass(w.req)
		return resp, nil, err
	}
	if plan.DryRunFirst && !w.dryRunPassed {
		// A conflict is no verdict: the real write will meet it if it is real.
		if err := p.dryRunOriginal(w, plan); err != nil && !kube.Refused(err, http.StatusConflict) {
			return nil, nil, err
		}
		w.dryRunPassed = true
	}
	changed := w.req.WithContext(w.req.Context())
	setBody(changed, plan.Body)
	resp, err := p.pass(changed)
	if err != nil {
		return nil, nil, err
	}
	switch code := resp.StatusCode; {
	case code == http.StatusConflict && plan.Pinned:
		return nil, &rejection{plan: plan, conflict: true, cause: kube.ReadRefusal(resp)}, nil
	case code == http.StatusBadRequest, code == http.StatusForbidden, code == http.StatusUnprocessableEntity:
		_ = resp.Body.Close()
		// The refusal of the original is the one to hand back, since some quote the body.
		if err := p.dryRunOriginal(w, plan); err != nil {
			return nil, nil, err
		}
		cause := fmt.Errorf("the API server would take the write as it came, but not with the kept value (it answered %d %s)", code, http.StatusText(code))
		return nil, &rejection{plan: plan, cause: cause}, nil
	}
	return resp, nil, nil
}

func accepted(resp *http.Response) bool { return resp != nil && resp.StatusCode/100 == 2 }
