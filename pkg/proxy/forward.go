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
func (u *upstream) forward(x *exchange, req *http.Request) (*http.Response, error) {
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
	return u.callers.Transport.RoundTrip(req)
}

// forwardWatch opens a watch, also over WebSocket, that ends cleanly with x.watchCtx.
// After a broken stream, informers would list everything again.
func (u *upstream) forwardWatch(x *exchange) (*http.Response, error) {
	transport := u.watches
	if isUpgrade(x.Request) {
		transport = u.upgrades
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

// forwardPlan sends a write as planned. The server's verdict on the original must stand: a rewrite may turn neither
// a refusal into a success, nor a success into a refusal that the caller takes for its own fault.
func (u *upstream) forwardPlan(w *write, plan rule.Plan) (*http.Response, *rejection, error) {
	req := w.x.Request
	if plan.Body == nil {
		resp, err := u.forward(w.x, req)
		return resp, nil, err
	}
	if plan.DryRunFirst && !w.dryRunPassed {
		// A conflict is no verdict: if it is real, the real write will get it too.
		if err := u.dryRunOriginal(w, plan); err != nil && !isConflict(err) {
			return nil, nil, err
		}
		w.dryRunPassed = true
	}
	rewritten := req.WithContext(req.Context())
	setBody(rewritten, plan.Body)
	resp, err := u.forward(w.x, rewritten)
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
		if err := u.dryRunOriginal(w, plan); err != nil {
			return nil, nil, err
		}
		cause := fmt.Errorf("the API server would take the write as it came, "+
			"but not with the kept value (it answered %d %s)", code, http.StatusText(code))
		return nil, &rejection{plan: plan, cause: cause}, nil
	}
	return resp, nil, nil
}

// refuseBlocked answers a write that may undo a scale and cannot be corrected. The server usually refuses it anyway.
func (u *upstream) refuseBlocked(w *write, plan rule.Plan) error {
	if errors.Is(plan.Blocked, rewrite.ErrTooComplex) {
		return tooLarge("replicaguard: " + plan.Blocked.Error())
	}
	if err := u.dryRunOriginal(w, plan); err != nil {
		return err
	}
	w.refusalProblem = plan.RefusalProblem(&w.Write, plan.Blocked)
	return unavailable("the write cannot be guarded: %v", plan.Blocked)
}

// dryRunOriginal returns nil if the server would accept the write as it came.
// It ignores an apply's conflict over a kept field.
func (u *upstream) dryRunOriginal(w *write, plan rule.Plan) error {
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
		resp, err := u.callers.Transport.RoundTrip(req)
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

// streamResponse returns the response for ReverseProxy to copy to the caller.
func (u *upstream) streamResponse(x *exchange) *http.Response {
	resp, transport := x.Response, u.callers.Transport
	if x.watchCtx != nil {
		transport = u.watches
	} else if succeeded(resp) && x.IsWholeObject() {
		// ReverseProxy flushes each piece of a body of unknown length, which only a stream needs.
		// It uses the length for nothing else.
		resp.ContentLength = max(resp.ContentLength, 0)
	}
	if resp.StatusCode != http.StatusSwitchingProtocols {
		resp.Body = &responseBody{
			ReadCloser: resp.Body, memory: x.memory, control: x.control, window: int64(transport.Window()),
		}
	}
	return resp
}
