package proxy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"replicaguard.io/replicaguard/internal/kube"
	"replicaguard.io/replicaguard/internal/rule"
	"replicaguard.io/replicaguard/internal/view"
	"replicaguard.io/replicaguard/pkg/rewrite"
)

// forward sends a request on as it is. It buffers the body if the budget has room, so that the request survives
// a GOAWAY. Otherwise it streams it, so no request is refused or held up here.
func (p *Proxy) forward(x *exchange, req *http.Request) (*http.Response, error) {
	if req.Body != nil && req.GetBody == nil {
		var quotas []quota
		if req.ContentLength > smallBody {
			quotas = append(quotas, unguardedBodies)
		}
		// A request through the server to a pod or a service may be interactive.
		mustStream := req.ContentLength < 0 || req.ContentLength > maxBody || x.Info.Subresource == "proxy"
		if mustStream || x.memory.tryReserve(req.ContentLength, quotas...) == nil {
			req.Body = streamedBody{req.Body, x.memory.charge(sizeUpTo(req, streamCost))}
		} else {
			_, _, _ = x.bufferBody(req, maxBody) // it sets bodyErr
		}
		if x.bodyErr != nil {
			return nil, x.bodyErr
		}
	}
	if req.Method == http.MethodPost || req.Method == http.MethodPatch {
		trace := &httptrace.ClientTrace{WroteHeaders: func() { x.sent.Store(true) }}
		req = req.WithContext(httptrace.WithClientTrace(req.Context(), trace))
	}
	return p.callers.Transport.RoundTrip(req)
}

// forwardWatch opens a watch, also over WebSocket, that ends cleanly with x.watchCtx.
// After a broken stream, informers would list everything again.
func (p *Proxy) forwardWatch(x *exchange) (*http.Response, error) {
	transport := p.watches
	if isUpgrade(x.Request, nil) {
		transport = p.upgrades
	}
	resp, err := transport.RoundTrip(x.Request)
	if err != nil || !succeeded(resp) && resp.StatusCode != http.StatusSwitchingProtocols {
		return resp, err
	}
	body := resp.Body
	context.AfterFunc(x.watchCtx, func() { _ = body.Close() })
	view.ReplaceBody(resp, func(buffer []byte) (int, error) {
		n, err := body.Read(buffer)
		// Nothing that arrives later may pass: a server answers the close of a WebSocket with a close of its own.
		if x.watchCtx.Err() != nil {
			return 0, io.EOF
		}
		return n, err
	})
	return resp, nil
}

// rejection is a refusal of a rewritten request that the rewrite may have caused, so another plan may succeed.
type rejection struct {
	plan rule.Plan
	// conflict says that cause is the server's 409. Otherwise the server refused a changed value.
	conflict bool
	cause    error
}

// forwardPlan sends a write as planned. The server's verdict on the original must stand: a rewrite may turn neither
// a refusal into a success, nor a success into a refusal that the caller takes for its own fault.
func (p *Proxy) forwardPlan(w *write, plan rule.Plan) (*http.Response, *rejection, error) {
	req := w.x.Request
	if plan.Body == nil {
		resp, err := p.forward(w.x, req)
		return resp, nil, err
	}
	if plan.DryRunFirst && !w.dryRunPassed {
		// A conflict is no verdict: if it is real, the real write will get it too.
		if err := p.dryRunOriginal(w, plan); err != nil && !isConflict(err) {
			return nil, nil, err
		}
		w.dryRunPassed = true
	}
	rewritten := req.WithContext(req.Context())
	setBody(rewritten, plan.Body)
	resp, err := p.forward(w.x, rewritten)
	if err != nil {
		return nil, nil, err
	}
	code := resp.StatusCode
	switch {
	case code == http.StatusConflict && plan.Pinned:
		return nil, &rejection{plan: plan, conflict: true, cause: kube.ReadRefusal(resp)}, nil
	case code == http.StatusBadRequest, code == http.StatusForbidden, code == http.StatusUnprocessableEntity:
		_ = resp.Body.Close()
		// The refusal of the original is the one to hand back, since some quote the body.
		if err := p.dryRunOriginal(w, plan); err != nil {
			return nil, nil, err
		}
		cause := fmt.Errorf("the API server would take the write as it came, "+
			"but not with the kept value (it answered %d %s)", code, http.StatusText(code))
		return nil, &rejection{plan: plan, cause: cause}, nil
	}
	return resp, nil, nil
}

// refuseBlocked answers a write that may undo a scale and cannot be corrected. The server usually refuses it anyway.
func (p *Proxy) refuseBlocked(w *write, plan rule.Plan) error {
	if errors.Is(plan.Blocked, rewrite.ErrTooComplex) {
		return tooLarge("replicaguard: " + plan.Blocked.Error())
	}
	if err := p.dryRunOriginal(w, plan); err != nil {
		return err
	}
	p.problems.publish(w, plan.Refusal(&w.Write, plan.Blocked))
	return unavailable("the write cannot be guarded: %v", plan.Blocked)
}

// refuseRejected answers a write for which no further plan is worth trying.
func (p *Proxy) refuseRejected(w *write, last *rejection, liveVersion string) error {
	switch {
	case !last.conflict:
		// The dry run was answered with 2xx, so the caller is who it claims to be.
		p.problems.publish(w, last.plan.Refusal(&w.Write, last.cause))
		return unavailable("%v", last.cause)
	case liveVersion == last.plan.Version:
		return last.cause // The object has not changed, so the conflict is the caller's own.
	}
	return tooManyRequests("the object keeps changing, so the write could not be placed without undoing a change")
}

// dryRunOriginal returns nil if the server would accept the write as it came.
// It ignores an apply's conflict over a kept field.
func (p *Proxy) dryRunOriginal(w *write, plan rule.Plan) error {
	original := w.x.Request
	query := original.URL.Query()
	query.Add("dryRun", metav1.DryRunAll)
	send := func(header http.Header) error {
		req := original.Clone(original.Context())
		req.URL.RawQuery, req.Header = query.Encode(), header
		req.Body, _ = req.GetBody()
		if plan.Original != nil {
			setBody(req, plan.Original)
		}
		resp, err := p.callers.Transport.RoundTrip(req)
		if err != nil {
			return unavailable("no answer from the API server: %v", err)
		}
		if !succeeded(resp) {
			return kube.ReadRefusal(resp)
		}
		_, _ = io.Copy(io.Discard, resp.Body)
		return resp.Body.Close()
	}

	err := send(original.Header)
	if !isConflict(err) || w.Body.Kind() != rewrite.Apply {
		return err
	}
	// The caller may have asked for any encoding, and the causes of the conflict must be read.
	asJSON := original.Header.Clone()
	asJSON.Set("Accept", runtime.ContentTypeJSON)
	asJSON.Del("Accept-Encoding")
	conflict, refused := errors.AsType[*kube.RefusalError](send(asJSON))
	if refused && !conflictsOnlyOn(conflict.Status(), plan.KeptPaths) {
		return err
	}
	query.Set("force", "true")
	return send(original.Header)
}

// conflictsOnlyOn reports whether an apply conflicts on nothing but these fields, or atomic ancestors of them.
func conflictsOnlyOn(conflict metav1.Status, fields []string) bool {
	if conflict.Details == nil || len(conflict.Details.Causes) == 0 {
		return false
	}
	for _, cause := range conflict.Details.Causes {
		isUnderCause := func(field string) bool { return strings.HasPrefix(field+".", cause.Field+".") }
		if !slices.ContainsFunc(fields, isUnderCause) {
			return false
		}
	}
	return true
}

func isConflict(err error) bool { return kube.Refused(err, http.StatusConflict) }

// streamResponse returns the response for ReverseProxy to copy to the caller.
func (p *Proxy) streamResponse(x *exchange) *http.Response {
	resp, transport := x.Response, p.callers.Transport
	if x.watchCtx != nil {
		transport = p.watches
	} else if succeeded(resp) && x.IsWholeObject() {
		// ReverseProxy flushes each piece of a body of unknown length, which only a stream needs.
		// It uses the length for nothing else.
		resp.ContentLength = max(resp.ContentLength, 0)
	}
	if resp.StatusCode != http.StatusSwitchingProtocols {
		resp.Body = &responseBody{ReadCloser: resp.Body, x: x, window: int64(transport.Window())}
	}
	return resp
}
