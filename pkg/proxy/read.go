package proxy

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"

	"replicaguard.io/replicaguard/internal/kube"
	"replicaguard.io/replicaguard/internal/rule"
	"replicaguard.io/replicaguard/pkg/rewrite"
)

// freshness says how old a read of the live object may be.
type freshness int

const (
	latest freshness = iota
	// cached lets the server answer without asking etcd.
	cached
)

// firstFreshness tries the server's cache for the writes that nearly always end up pinned.
func (w *write) firstFreshness() freshness {
	if w.Enforced() && w.Body != nil && !w.Creates && !w.Body.CanStrip() {
		return cached
	}
	return latest
}

var errNoRoom = errors.New("there is no room for a large object")

// readAll gets what the rules need, with the caller's identity.
func (p *Proxy) readAll(w *write, needs []rule.Read, from freshness) (rule.Reads, error) {
	if last := exchangeOf(w.req).LastRead; last != nil && from == cached && rule.NeedsOnlyTheCount(&w.Write) {
		if last.Version() == w.Body.Against(nil).Text("metadata", "resourceVersion") {
			return rule.Reads{w.Live(): {Object: last}}, nil
		}
	}
	reads := make(rule.Reads, len(needs))
	for _, need := range needs {
		call := kube.Call{Path: w.URLPath(need), Admit: w.takeRoom}
		if from == cached && need == w.Live() {
			call.Query = url.Values{"resourceVersion": {"0"}}
		}
		var body []byte
		var contentType string
		exists, mayRead, err := p.get(w.req.Context(), w, func(client *kube.Client) (err error) {
			// The first response is dropped before the wait, since its buffers would count too.
			if body, contentType, err = client.Read(w.req.Context(), call); errors.Is(err, errNoRoom) && w.awaitRoom() {
				body, contentType, err = client.Read(w.req.Context(), call)
			}
			return err
		})
		if err != nil {
			return nil, err
		}
		found := rule.Found{Forbidden: !mayRead}
		if exists {
			if found.Object, err = rewrite.ParseObject(contentType, w.Resource, body); err != nil {
				return nil, unavailable("cannot read the live object: %v", err)
			}
		}
		reads[need] = found
	}
	return reads, nil
}

// probe asks for the live object, and takes only the status of the answer.
func (p *Proxy) probe(ctx context.Context, w *write) (exists, mayRead bool, err error) {
	// A create has no object yet, but the answer still shows whether the token is good.
	path := w.URLPath(rule.Read{Name: cmp.Or(w.Name, "-"), Scale: w.Resource.Scale})
	return p.get(ctx, w, func(client *kube.Client) error {
		_, _, err := client.Read(ctx, kube.Call{Path: path, Admit: func() error { return errNoRoom }})
		if errors.Is(err, errNoRoom) {
			return nil
		}
		return err
	})
}

// get runs a read as the caller, and sorts its outcome. A 401 comes back as the server's refusal.
// Any other failure is the proxy's own: a write that may undo a scale must never go on because a read failed.
func (p *Proxy) get(ctx context.Context, w *write, read func(*kube.Client) error) (exists, mayRead bool, err error) {
	// Of several API servers one may be starting, so /readyz is asked on the connection that refused.
	// That is without impersonation, which may be the very thing that is refused.
	witness := p.own
	if token, ok := w.identity["Authorization"]; ok {
		witness = p.callers.As(http.Header{"Authorization": token})
	}
	err = witness.Confirm(ctx, func() error { return read(p.callers.As(w.identity)) }, http.StatusForbidden)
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
