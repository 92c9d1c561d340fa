package proxy

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"replicaguard.io/replicaguard/internal/kube"
	"replicaguard.io/replicaguard/internal/rule"
	"replicaguard.io/replicaguard/pkg/rewrite"
)

const (
	// maxBody is the API server's own limit.
	maxBody = 3 << 20
	// A body of up to smallBody counts towards no caller's quota. Leases are far smaller.
	smallBody = 64 << 10
)

// readBody buffers and parses the body of a guarded write, within the memory budget.
func (u *upstream) readBody(w *write) error {
	x, req := w.x, w.x.Request
	contentType := req.Header.Get("Content-Type")
	// A guarded write also reads the live object.
	if req.ContentLength <= smallBody && x.memory.tryReserve(sizeUpTo(req, smallBody)+kube.SmallResponse) == nil {
		return tooManyRequests("too many writes are in flight")
	}
	body, whole, err := x.bufferBody(req, smallBody)
	if err != nil {
		return err
	}

	var extra int64
	if !whole {
		extra = sizeUpTo(req, maxBody)
	} else if rewrite.NeedsConversion(contentType, body) {
		extra = min(yamlWeight*int64(len(body)), maxBody)
	}
	if extra > 0 {
		// The server must accept the token first, or anyone could use up a real caller's quota.
		if _, mayRead, err := u.probe(req.Context(), w); err != nil || !mayRead {
			w.BodyErr = rule.ErrMayNotRead
			return err
		}
		if x.memory.tryReserve(extra, largeBodies, quota{"bodies of " + w.Caller, largeBodies.limit / 2}) == nil {
			return tooManyRequests("too many large writes are in flight")
		}
	}
	if !whole {
		body, whole, err = x.bufferBody(req, maxBody)
		if err != nil {
			return err
		} else if !whole {
			return tooLarge(fmt.Sprintf("limit is %d", maxBody))
		}
	}
	w.Body, w.BodyErr = rewrite.Parse(req.Method, contentType, w.Resource, body)
	return nil
}

// bufferBody reads a body if it has at most limit bytes, which the budget must cover.
// Whether the body is whole or not, the request can still be sent.
func (x *exchange) bufferBody(req *http.Request, limit int64) (body []byte, whole bool, err error) {
	if req.ContentLength > limit || x.bodyErr != nil {
		return nil, false, x.bodyErr
	}
	if req.Body == nil {
		req.Body = http.NoBody
	}
	// A failed read keeps its deadline, or the HTTP server would go on to wait for the rest.
	_ = x.control.SetReadDeadline(time.Now().Add(bodyTimeout))
	read := bytes.NewBuffer(make([]byte, 0, max(req.ContentLength, 0)+bytes.MinRead))
	if !x.memory.wasAborted() {
		_, err = read.ReadFrom(io.LimitReader(req.Body, limit+1))
	}
	switch {
	case x.memory.wasAborted():
		_ = x.control.SetReadDeadline(longAgo)
		x.bodyErr = errBodyAborted
	case errors.Is(err, os.ErrDeadlineExceeded):
		x.bodyErr = unavailable("the request's body did not arrive whole within %s", bodyTimeout)
	case err != nil:
		x.bodyErr = unavailable("cannot read the request's body: %v", err)
	}
	if x.bodyErr != nil {
		return nil, false, x.bodyErr
	}
	_ = x.control.SetReadDeadline(time.Time{})
	if int64(read.Len()) > limit {
		req.Body = struct {
			io.Reader
			io.Closer
		}{io.MultiReader(read, req.Body), req.Body}
		return nil, false, nil
	}
	setBody(req, read.Bytes())
	return read.Bytes(), true, nil
}

// setBody also sets GetBody, with which the transport repeats a request after a GOAWAY.
func setBody(req *http.Request, body []byte) {
	req.ContentLength, req.TransferEncoding = int64(len(body)), nil
	req.GetBody = func() (io.ReadCloser, error) {
		if len(body) == 0 {
			return http.NoBody, nil
		}
		return io.NopCloser(bytes.NewReader(body)), nil
	}
	req.Body, _ = req.GetBody()
}

// mayReadFromCache is true for the writes that nearly always get a resourceVersion precondition.
// If the read was stale, such a write conflicts and is planned again.
func (w *write) mayReadFromCache() bool {
	return w.Enforced() && w.Body != nil && !w.IsCreate && !w.Body.CanStrip()
}

// read gets the objects that the rules need, as the caller. If cached is set, the live object may come from
// what the caller last read, or from the server's watch cache.
func (u *upstream) read(w *write, needs []rule.Read, cached bool) (rule.Reads, error) {
	// The view keeps a summary from the caller's own GET or watch, so the usual PUT needs no call.
	last := w.x.LastRead
	if cached && last != nil && rule.SummarySuffices(&w.Write) && last.Version() == w.Body.Version() {
		return rule.Reads{w.Live(): {Object: last}}, nil
	}
	ctx := w.x.Request.Context()
	reads := make(rule.Reads, len(needs))
	for _, need := range needs {
		call := kube.Call{Path: w.URLPath(need), Admit: w.tryReserveLarge}
		if cached && need == w.Live() {
			call.Query = url.Values{"resourceVersion": {"0"}}
		}
		var object *rewrite.Object
		_, mayRead, err := u.getAsCaller(ctx, w, func(client *kube.Client) (err error) {
			object, err = fetch(ctx, client, w.Resource, call)
			// The first response is dropped before the wait, since its buffers would take memory too.
			if errors.Is(err, errNoRoom) && w.awaitLarge() {
				object, err = fetch(ctx, client, w.Resource, call)
			}
			return err
		})
		if err != nil {
			return nil, err
		}
		reads[need] = rule.Found{Object: object, Forbidden: !mayRead}
	}
	return reads, nil
}

// probe asks for the live object, and looks only at the status code.
func (u *upstream) probe(ctx context.Context, w *write) (exists, mayRead bool, err error) {
	// A create has no object yet, but the answer still shows whether the token is good.
	path := w.URLPath(rule.Read{Name: cmp.Or(w.Name, "-"), Scale: w.Resource.Scale})
	return u.getAsCaller(ctx, w, func(client *kube.Client) error {
		_, _, err := client.Read(ctx, kube.Call{Path: path, Admit: func() error { return errNoRoom }})
		if errors.Is(err, errNoRoom) {
			return nil
		}
		return err
	})
}

// getAsCaller runs a read and interprets its outcome. A 401 comes back as the server's refusal.
// Any other failure is the proxy's own: a write that may undo a scale must never go on because a read failed.
func (u *upstream) getAsCaller(
	ctx context.Context, w *write, get func(*kube.Client) error,
) (exists, mayRead bool, err error) {
	// One of several API servers may be starting, so /readyz is asked on the connection that got the 403.
	// That is without impersonation, which may be the very thing that is forbidden.
	readyz := u.own
	if token, ok := w.identity["Authorization"]; ok {
		readyz = u.callers.As(http.Header{"Authorization": token})
	}
	err = readyz.Confirm(ctx, func() error { return get(u.callers.As(w.identity)) }, http.StatusForbidden)
	switch {
	case err == nil:
		return true, true, nil
	case kube.Refused(err, http.StatusUnauthorized):
		return false, false, err
	case kube.Refused(err, http.StatusForbidden):
		return false, false, nil
	case kube.Refused(err, http.StatusNotFound), w.Resource.Scale && hasNoCount(err):
		return false, true, nil
	case errors.Is(err, errNoRoom):
		return false, false, tooManyRequests("too many large objects are being read")
	}
	return false, false, unavailable("cannot read the live object: %v", err)
}

// hasNoCount recognizes the 500 that the scale of a custom resource answers until its count is set.
func hasNoCount(err error) bool {
	refusal, ok := errors.AsType[*kube.RefusalError](err)
	if !ok || refusal.Code != http.StatusInternalServerError {
		return false
	}
	_, rest, found := strings.Cut(refusal.Status().Message, "the spec replicas field")
	return found && strings.HasSuffix(rest, "does not exist")
}
