package view

import (
	"maps"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"replicaguard.io/replicaguard/internal/kube"
)

// caller is what is known of one from its accepted requests.
type caller struct {
	authorization string
	// restarted is when one of its informers last started.
	restarted time.Time
}

func (v *View) cacheCaller(x *Exchange) {
	if !x.Info.IsResourceRequest {
		return
	}
	restarts := x.startsInformer()
	v.mu.Lock()
	defer v.mu.Unlock()
	c, _ := v.callers.Peek(x.Caller)
	c.authorization = x.Request.Header.Get("Authorization")
	if restarts {
		c.restarted = time.Now()
	}
	v.callers.Add(x.Caller, c)
	// A list succeeds even in a namespace that cannot exist.
	if x.mayEdit && len(x.Info.Namespace) <= validation.DNS1123LabelMaxLength {
		scope := x.key(x.Info.Namespace, "")
		if !v.scopes.Contains(scope) {
			v.catchUpLocked(scope)
		}
		v.scopes.Add(scope, kube.IdentityOf(x.Request.Header))
	}
}

// startsInformer leaves out a list or watch of one name, with which clients wait for a condition.
func (x *Exchange) startsInformer() bool {
	if x.Info.Name != "" || x.Info.Verb != "list" && x.Info.Verb != "watch" {
		return false
	}
	query := x.Request.URL.Query()
	return query.Get("resourceVersion") == "0" && x.Info.Verb == "list" || query.Get("sendInitialEvents") == "true"
}

// clientFor returns a client with the token of the caller's latest accepted request, or nil if there was none.
func (v *View) clientFor(k key) *kube.Client {
	v.mu.Lock()
	defer v.mu.Unlock()
	identity := maps.Clone(v.identityLocked(k))
	if identity == nil {
		return nil
	}
	// Callers that are no service account share one name, so another of them may have made the latest request.
	name := k.viewer.Value().caller
	if c, ok := v.callers.Peek(name); ok && name != "" {
		identity.Set("Authorization", c.authorization)
	}
	return v.options.Client.As(identity)
}

// identityLocked returns nil if the caller has made no request that covers the workload.
func (v *View) identityLocked(k key) http.Header {
	identity, ok := v.scopes.Peek(key{viewer: k.viewer, namespace: k.namespace})
	if !ok {
		identity, _ = v.scopes.Peek(key{viewer: k.viewer})
	}
	return identity
}

// forgetIdentity is for a token that has expired. Nothing is tried for the caller until it comes back with a new one.
func (v *View) forgetIdentity(k key) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.scopes.Remove(key{viewer: k.viewer, namespace: k.namespace})
	v.scopes.Remove(key{viewer: k.viewer})
}

func (v *View) clientOf(x *Exchange) *kube.Client {
	return v.options.Client.As(kube.IdentityOf(x.Request.Header))
}
