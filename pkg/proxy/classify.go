package proxy

import (
	"net/http"

	coordinationv1 "k8s.io/api/coordination/v1"

	"replicaguard.io/replicaguard/internal/kube"
	"replicaguard.io/replicaguard/internal/rule"
	"replicaguard.io/replicaguard/pkg/ownership"
)

// write is what the rules know of a request, with the means to act on it.
type write struct {
	rule.Write
	// identity holds the headers that say on whose behalf the request is made.
	identity http.Header
	// keptFrom is the count that the accepted write asked for, if nothing else in it was corrected.
	keptFrom *int64

	// The rest is unset in a detached write.
	x                         *exchange
	dryRunPassed, awaitedZero bool
	// releaseLarge is set while the write has room in the budget to read large objects.
	releaseLarge func()
}

// detached returns a copy that may outlive the request.
func (w *write) detached() *write {
	detached := &write{Write: w.Write, identity: w.identity, keptFrom: w.keptFrom}
	detached.Body = nil
	return detached
}

// writesObject reports whether a request creates or changes an object, its scale or its status.
func (x *exchange) writesObject() bool {
	info := x.Info
	if info.IsResourceRequest && info.Verb == "create" {
		return info.Subresource == "" && info.Name == ""
	}
	return (info.Verb == "update" || info.Verb == "patch") && info.Name != "" && x.IsWholeObject()
}

func (x *exchange) deletesObject() bool {
	return x.Info.IsResourceRequest && x.Info.Verb == "delete" && x.Info.Subresource == ""
}

// classify returns nil for a request that writes no object, or that no route matches.
func (p *Proxy) classify(x *exchange) (*write, error) {
	if !x.writesObject() {
		return nil, nil
	}
	// A mode override may not have been loaded yet. A Lease does not wait, so that the operator stays the leader.
	if x.Info.APIGroup != coordinationv1.GroupName && x.Policy.Covers(x.Caller) {
		if err := p.awaitLoaded(x.Request.Context()); err != nil {
			return nil, err
		}
		x.Policy = p.options.Policy()
	}
	route, matched := x.Policy.Match(x.Caller, x.Info.Namespace)
	if !matched || !p.covers(x.Info.Namespace) {
		return nil, nil
	}
	w := p.newWrite(x)
	w.Route = route
	w.SharesAnnotation = x.Policy.KeepsForManagers(w.Resource.GroupResource(), w.Namespace, w.Name)
	if w.IsStatusWrite && !w.MayAnnotate() {
		return nil, nil
	}
	return w, nil
}

func (p *Proxy) newWrite(x *exchange) *write {
	req, query := x.Request, x.Request.URL.Query()
	return &write{x: x, identity: kube.IdentityOf(req.Header), Write: rule.Write{
		Caller:        x.Caller,
		Manager:       ownership.ManagerName(query.Get("fieldManager"), req.UserAgent()),
		DryRun:        query.Has("dryRun"),
		Resource:      x.Resource(),
		Namespace:     x.Info.Namespace,
		Name:          x.Info.Name,
		IsCreate:      req.Method == http.MethodPost,
		IsStatusWrite: x.Info.Subresource == "status",
		Image:         p.options.OperatorImage(),
		Shown:         x.Shown,
		MayStoreShown: x.MayStoreShown,
	}}
}

// inspect finds the autoscaler and, if any rule applies to the write, parses its body.
func (p *Proxy) inspect(w *write) error {
	ctx := w.x.Request.Context()
	if err := p.findAutoscaler(ctx, &w.Write); err != nil || !rule.Applies(&w.Write) {
		return err
	}
	w.x.guarded = true
	if err := p.readBody(w); err != nil || !w.IsCreate || w.Body == nil {
		return err
	}
	// Only the body of a create names the object.
	w.Name = w.Body.Name()
	return p.findAutoscaler(ctx, &w.Write)
}
