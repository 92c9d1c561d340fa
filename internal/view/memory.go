package view

import (
	"cmp"
	"maps"
	"net/http"
	"strings"
	"time"
	"unique"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/internal/kube"
	"replicaguard.io/replicaguard/internal/policy"
	"replicaguard.io/replicaguard/internal/recent"
	"replicaguard.io/replicaguard/internal/rule"
	"replicaguard.io/replicaguard/pkg/ownership"
	"replicaguard.io/replicaguard/pkg/rewrite"
)

// Past these limits, what has been quiet for longest is forgotten. No reply depends on it.
const (
	maxShown     = 10_000
	maxWorkloads = 2000
	maxCallers   = 500
)

// memory is all that a View remembers.
type memory struct {
	shown    *recent.Map[key, shownState]
	lastRead *recent.Map[key, lastRead]
	loops    *recent.Map[key, loop]
	callers  *recent.Map[string, caller]
	// scopes has the identity of the latest request for a resource in a namespace, or in all. Its keys have no name.
	scopes *recent.Map[key, http.Header]
	// changes and stops go by the workload alone, with no kind.
	changes *recent.Map[ownership.Target, autoscalerChange]
	stops   *recent.Map[ownership.Target, [maxStops]time.Time]
	watches map[*exchange]struct{}
}

func newMemory() memory {
	return memory{
		shown:    recent.New[key, shownState](maxShown),
		lastRead: recent.New[key, lastRead](maxWorkloads),
		loops:    recent.New[key, loop](maxWorkloads),
		callers:  recent.New[string, caller](maxCallers),
		scopes:   recent.New[key, http.Header](maxWorkloads),
		changes:  recent.New[ownership.Target, autoscalerChange](maxWorkloads),
		stops:    recent.New[ownership.Target, [maxStops]time.Time](maxWorkloads),
		watches:  map[*exchange]struct{}{},
	}
}

// key names one workload as one caller sees it.
type key struct {
	// viewer is shared between keys, and keeps no request alive.
	viewer          unique.Handle[viewer]
	namespace, name string
}

type viewer struct {
	caller   string
	resource schema.GroupVersionResource
}

func (x *exchange) key(namespace, name string) key {
	handle := unique.Make(viewer{x.Caller, x.Resource().GroupVersionResource})
	return key{handle, strings.Clone(namespace), strings.Clone(name)}
}

// write returns a write by the caller to the workload, for what rules can tell of it.
func (k key) write() *rule.Write {
	viewer := k.viewer.Value()
	resource := rewrite.Resource{GroupVersionResource: viewer.resource}
	return &rule.Write{Caller: viewer.caller, Resource: resource, Namespace: k.namespace, Name: k.name}
}

func (k key) target() ownership.Target {
	return ownership.Target{Group: k.viewer.Value().resource.Group, Namespace: k.namespace, Name: k.name}
}

// caller is what is known of one from its accepted requests.
type caller struct {
	authorization string
	// restarted is when one of its informers last started.
	restarted time.Time
}

func (v *View) rememberCaller(x *exchange) {
	if !x.Info.IsResourceRequest {
		return
	}
	restarts := x.startsInformer()
	v.mu.Lock()
	defer v.mu.Unlock()
	c, _ := v.callers.Touch(x.Caller)
	c.authorization = x.req.Header.Get("Authorization")
	if restarts {
		c.restarted = time.Now()
	}
	// A list succeeds even in a namespace that cannot exist.
	if x.edits && len(x.Info.Namespace) <= validation.DNS1123LabelMaxLength {
		scope := x.key(x.Info.Namespace, "")
		identity, _ := v.scopes.Touch(scope)
		if *identity == nil {
			v.catchUp(scope)
		}
		*identity = kube.IdentityOf(x.req.Header)
	}
}

// startsInformer leaves out a list or watch of one name, with which clients wait for a condition.
func (x *exchange) startsInformer() bool {
	if x.Info.Name != "" || x.Info.Verb != "list" && x.Info.Verb != "watch" {
		return false
	}
	query := x.req.URL.Query()
	return query.Get("resourceVersion") == "0" && x.Info.Verb == "list" || query.Get("sendInitialEvents") == "true"
}

// clientFor returns a client with the token of the caller's latest accepted request, or nil if there was none.
func (v *View) clientFor(k key) *kube.Client {
	v.mu.Lock()
	defer v.mu.Unlock()
	scope := v.scopeOf(k)
	if scope == nil {
		return nil
	}
	identity := maps.Clone(*scope)
	// Callers that are no service account share one name, so another of them may have made the latest request.
	name := k.viewer.Value().caller
	if c := v.callers.Peek(name); c != nil && name != "" {
		identity.Set("Authorization", c.authorization)
	}
	return v.options.Client.As(identity)
}

// mayBeShown reports whether the caller is, or may be, shown its own count of the workload. A caller that this
// process has not met may have been shown one before the workload's autoscaler changed.
func (v *View) mayBeShown(k key) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.shown.Peek(k) != nil {
		return true
	}
	change := v.changes.Peek(k.target())
	return change != nil && time.Since(change.at) < lateCallerWithin && v.scopeOf(k) == nil
}

// scopeOf returns nil if the caller has made no request that covers the workload. The lock must be held.
func (v *View) scopeOf(k key) *http.Header {
	return cmp.Or(v.scopes.Peek(key{viewer: k.viewer, namespace: k.namespace}), v.scopes.Peek(key{viewer: k.viewer}))
}

// forgetScopes is for a token that has expired. Nothing is tried for the caller until it comes back with a new one.
func (v *View) forgetScopes(k key) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.scopes.Remove(key{viewer: k.viewer, namespace: k.namespace})
	v.scopes.Remove(key{viewer: k.viewer})
}

func (v *View) clientOf(x *exchange) *kube.Client {
	return v.options.Client.As(kube.IdentityOf(x.req.Header))
}

// Shown lists the workloads of which a caller has been seen to be shown its own count.
func (v *View) Shown() (shown []finding.Shown) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for k, state := range v.shown.All() {
		if state.count == 0 {
			continue
		}
		w := k.write()
		object := w.Undecided().Object
		object.Kind = policy.KindOf(w.Resource.GroupResource())
		shown = append(shown, finding.Shown{Caller: w.Caller, Object: object, Count: state.count})
	}
	return shown
}
