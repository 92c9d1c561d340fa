package proxy

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	"replicaguard.io/replicaguard/internal/kube"
	"replicaguard.io/replicaguard/internal/policy"
	"replicaguard.io/replicaguard/internal/rule"
	"replicaguard.io/replicaguard/pkg/ownership"
	"replicaguard.io/replicaguard/pkg/rewrite"
)

// write is what the rules know of a request, with the means to act on it.
type write struct {
	rule.Write
	req *http.Request
	// identity holds the headers that say on whose behalf the request is made.
	identity     http.Header
	dryRunPassed bool
	awaitedZero  bool
	// stuckOn is the count that the accepted write asked for, if the count was all that was kept in it.
	stuckOn *int64
	// releaseLarge is set while the write has room in the budget to read large objects.
	releaseLarge func()
}

// classify returns nil for a request that no route matches, or that writes no object.
func (p *Proxy) classify(req *http.Request) *write {
	x := exchangeOf(req)
	if !x.writesObject() || !p.covers(x.Info.Namespace) {
		return nil
	}
	route, matched := x.Policy.Match(x.Caller, x.Info.Namespace)
	if !matched {
		return nil
	}
	w := p.newWrite(req)
	w.Route = route
	w.SharesAnnotation = x.Policy.KeepsForManagers(w.Resource.GroupResource(), w.Namespace, w.Name)
	if w.Status && !w.MayAnnotate() {
		return nil
	}
	return w
}

// newWrite fills in what the request itself says, and what the view does.
func (p *Proxy) newWrite(req *http.Request) *write {
	x, query := exchangeOf(req), req.URL.Query()
	return &write{req: req, identity: kube.IdentityOf(req.Header), Write: rule.Write{
		Caller:        x.Caller,
		Manager:       ownership.ManagerName(query.Get("fieldManager"), req.UserAgent()),
		DryRun:        query.Has("dryRun"),
		Resource:      x.Resource(),
		Namespace:     x.Info.Namespace,
		Name:          x.Info.Name,
		Creates:       req.Method == http.MethodPost,
		Status:        x.Info.Subresource == "status",
		Image:         p.options.OperatorImage(),
		Shown:         x.Shown,
		MayStoreShown: x.MayStoreShown,
	}}
}

func (p *Proxy) covers(namespace string) bool {
	return namespace == "" || len(p.options.Namespaces) == 0 || slices.Contains(p.options.Namespaces, namespace)
}

// locate finds who owns the count of the object that w names, and where that is if a rule must know.
func (p *Proxy) locate(ctx context.Context, w *rule.Write) (err error) {
	if w.Path = nil; w.NeedsPath() {
		w.Path, err = p.tracker.Path(ctx, w.Resource.GroupVersionResource, w.Namespace)
	}
	if err == nil && w.Name != "" {
		w.Claim, err = p.tracker.Lookup(ctx, w.Resource.GroupVersionResource, w.Namespace, w.Name)
	} else if err == nil {
		w.MayClaim, err = p.tracker.MayClaim(ctx, w.Resource.GroupResource(), w.Namespace)
	}
	if w.Claim != nil {
		w.CountAtDelete = p.deleted.recall(w)
	}
	if err != nil {
		return unavailable("cannot tell yet whether an autoscaler targets this workload: %v", err)
	}
	return nil
}

// inspect finds the autoscaler and, if any rule reaches the write, takes in its body.
func (p *Proxy) inspect(w *write) error {
	if err := p.locate(w.req.Context(), &w.Write); err != nil || !rule.Reaches(&w.Write) {
		return err
	}
	x := exchangeOf(w.req)
	x.guarded = true
	body, whole, err := x.bufferSmall(w.req)
	if err != nil {
		return err
	}
	if cost := costOf(w.req, body, whole); cost > 0 {
		// The server must vouch for the token first, or anyone could use up a real caller's share.
		if _, mayRead, err := p.probe(w.req.Context(), w); err != nil || !mayRead {
			w.Unread = rule.ErrMayNotRead
			return err
		}
		if x.hold.Take(cost, bodyShares(w.Caller)...) == nil {
			return tooManyRequests("too many large writes are in flight")
		}
	}
	if !whole {
		if body, whole, err = x.buffer(w.req, maxBody); err != nil {
			return err
		} else if !whole {
			return tooLarge(fmt.Sprintf("limit is %d", maxBody))
		}
	}
	w.Body, w.Unread = rewrite.Parse(w.req.Method, w.req.Header.Get("Content-Type"), w.Resource, body)
	if w.Creates && w.Body != nil {
		w.Name = nameIn(w.Body)
		return p.locate(w.req.Context(), &w.Write)
	}
	return nil
}

func nameIn(create *rewrite.Write) string { return create.Against(nil).Text("metadata", "name") }

// kept returns as much of a write as may outlive its request.
func (w *write) kept() *write {
	kept := &write{Write: w.Write, identity: w.identity, stuckOn: w.stuckOn}
	kept.Body = nil
	return kept
}

// current returns an earlier write as it would be classified now.
func (p *Proxy) current(ctx context.Context, earlier *write) (*write, error) {
	w := earlier.kept()
	return w, p.relocate(ctx, &w.Write)
}

// relocate fills in the route, the autoscaler and the image that a write would meet now.
// If not even the route is known, it leaves that as it is.
func (p *Proxy) relocate(ctx context.Context, w *rule.Write) error {
	if err := p.awaitLoaded(ctx); err != nil {
		return err
	}
	route, matched := p.options.Policy().Match(w.Caller, w.Namespace)
	if !matched || !p.covers(w.Namespace) {
		w.Route, w.Claim = Route{Mode: policy.Pass}, nil
		return nil
	}
	w.Route, w.Image = route, p.options.OperatorImage()
	return p.locate(ctx, w)
}
