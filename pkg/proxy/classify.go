package proxy

import (
	"net/http"

	coordinationv1 "k8s.io/api/coordination/v1"

	"replicaguard.io/replicaguard/internal/kube"
	"replicaguard.io/replicaguard/internal/rule"
	"replicaguard.io/replicaguard/pkg/ownership"
)

// classify returns nil for a request that writes no object, or that no route matches.
func (r *resolver) classify(x *exchange) (*write, error) {
	if !x.writesObject() {
		return nil, nil
	}
	// A mode override may not have been loaded yet. A Lease does not wait, so that the operator stays the leader.
	if x.Info.APIGroup != coordinationv1.GroupName && x.Policy.Covers(x.Caller) {
		if err := r.awaitLoaded(x.Request.Context()); err != nil {
			return nil, err
		}
		x.Policy = r.options.Policy()
	}
	route, matched := x.Policy.Match(x.Caller, x.Info.Namespace)
	if !matched || !r.covers(x.Info.Namespace) {
		return nil, nil
	}
	w := r.newWrite(x)
	w.Route = route
	w.SharesAnnotation = x.Policy.KeepsForManagers(w.Resource.GroupResource(), w.Namespace, w.Name)
	if w.IsStatusWrite && !w.MayAnnotate() {
		return nil, nil
	}
	return w, nil
}

func (r *resolver) newWrite(x *exchange) *write {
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
		Image:         r.options.OperatorImage(),
		IsShown:       x.IsShown,
		MayStoreShown: x.MayStoreShown,
	}}
}
