package proxy

import (
	"encoding/base64"
	"encoding/json"
	"hash/maphash"
	"net/http"
	"strings"
	"sync/atomic"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"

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
	if w.Status && !w.MayAnnotate() {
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
		Creates:       req.Method == http.MethodPost,
		Status:        x.Info.Subresource == "status",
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
	if err := p.readBody(w); err != nil || !w.Creates || w.Body == nil {
		return err
	}
	// Only the body of a create names the object.
	w.Name = w.Body.Name()
	return p.findAutoscaler(ctx, &w.Write)
}

// maxClaims is far above the size of a service-account token's claims.
const maxClaims = 16 << 10

// callerOf returns NAMESPACE/NAME if the bearer token claims to be a service account's, and "" otherwise.
func callerOf(header http.Header) string {
	// The server takes the second word, in a scheme of any letter case, and ignores the rest.
	words := strings.SplitN(strings.TrimSpace(header.Get("Authorization")), " ", 3)
	if len(words) < 2 || !strings.EqualFold(words[0], "bearer") {
		return ""
	}
	parts := strings.SplitN(words[1], ".", 4)
	if len(parts) != 3 || len(parts[1]) > maxClaims {
		return ""
	}
	payload, err := base64.RawURLEncoding.DecodeString(strings.TrimRight(parts[1], "="))
	var claims struct {
		Subject string `json:"sub"`
	}
	if err != nil || json.Unmarshal(payload, &claims) != nil {
		return ""
	}
	namespace, name, err := serviceaccount.SplitUsername(claims.Subject)
	if err != nil {
		return ""
	}
	return namespace + "/" + name
}

// callerCache spares nearly every request the decoding of its token. It holds hashes, and no token.
type callerCache [64]atomic.Pointer[knownCaller]

type knownCaller struct {
	hash uint64
	name string
}

var hashSeed = maphash.MakeSeed()

func (c *callerCache) callerOf(header http.Header) string {
	hash := maphash.String(hashSeed, header.Get("Authorization"))
	slot := &c[hash%uint64(len(c))]
	if known := slot.Load(); known != nil && known.hash == hash {
		return known.name
	}
	name := callerOf(header)
	slot.Store(&knownCaller{hash, name})
	return name
}
