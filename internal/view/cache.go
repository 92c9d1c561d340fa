package view

import (
	"bytes"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"
	"unique"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"replicaguard.io/replicaguard/internal/asked"
	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/internal/kube"
	"replicaguard.io/replicaguard/internal/policy"
	"replicaguard.io/replicaguard/internal/rule"
	"replicaguard.io/replicaguard/pkg/ownership"
	"replicaguard.io/replicaguard/pkg/rewrite"
)

const (
	maxShown     = 10_000
	maxWorkloads = 2000
	maxCallers   = 500
	// maxCachedAnnotation keeps all of lastRead under 4 MiB.
	maxCachedAnnotation = 1 << 10
)

func newLRU[K comparable, V any](size int) *simplelru.LRU[K, V] {
	cache, _ := simplelru.NewLRU[K, V](size, nil) // it fails only for a size below 1
	return cache
}

// key names one workload as one caller sees it.
type key struct {
	// viewer is interned, so that keys share it and keep no request alive.
	viewer          unique.Handle[viewer]
	namespace, name string
}

type viewer struct {
	caller   string
	resource schema.GroupVersionResource
}

func (x *Exchange) key(namespace, name string) key {
	handle := unique.Make(viewer{x.Caller, x.Resource().GroupVersionResource})
	return key{handle, strings.Clone(namespace), strings.Clone(name)}
}

// write returns a write by the caller to the workload, with no body, to ask the rules about.
func (k key) write() *rule.Write {
	viewer := k.viewer.Value()
	resource := rewrite.Resource{GroupVersionResource: viewer.resource}
	return &rule.Write{Caller: viewer.caller, Resource: resource, Namespace: k.namespace, Name: k.name}
}

func (k key) target() ownership.Target {
	return ownership.Target{Group: k.viewer.Value().resource.Group, Namespace: k.namespace, Name: k.name}
}

// covers reports whether k, which is a key of View.scopes, includes the namespace.
func (k key) covers(namespace string) bool { return k.namespace == "" || k.namespace == namespace }

// summary holds the JSON at summaryPaths for a built-in workload. An object never changes within one
// resourceVersion, so a PUT that states the same version needs no read, where rule.SummarySuffices.
type summary [6]json.RawMessage

var summaryPaths = [][]string{
	specReplicas, {"metadata", "uid"}, {"metadata", "resourceVersion"},
	// The paths after the annotation matter only where there is one.
	asked.Path, {"metadata", "generateName"}, {"status", "replicas"},
}

// cacheSummary takes the annotation from its caller, since reading that from protobuf is slow.
func (v *View) cacheSummary(k key, workload *rewrite.Object, annotation json.RawMessage) {
	if len(annotation) > maxCachedAnnotation || !ownership.BuiltIn(k.viewer.Value().resource.GroupResource()) {
		return
	}
	var values summary
	for i, path := range summaryPaths {
		value := annotation
		if !slices.Equal(path, asked.Path) {
			value = workload.Value(path...)
		} else if annotation == nil {
			break
		}
		// The value is a part of the object's bytes, and would keep all of them alive.
		values[i] = bytes.Clone(value)
	}
	if count := values[0]; count == nil {
		return
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.lastRead.Add(k, values)
}

// summaryOf returns nil if the caller has not been seen to read the workload.
func (v *View) summaryOf(k key) *rewrite.Object {
	v.mu.Lock()
	defer v.mu.Unlock()
	if values, ok := v.lastRead.Peek(k); ok {
		return rewrite.PartialObject(summaryPaths, values[:])
	}
	return nil
}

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
	if x.edited && len(x.Info.Namespace) <= validation.DNS1123LabelMaxLength {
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

// shownState is what decides whether the view of a workload is to stop, as it was last seen.
type shownState struct {
	// count is 0 for a workload that is yet to be read.
	count, live int64
	image       string
	owners      []schema.GroupKind
	// liveSince is when the live count was first seen.
	liveSince time.Time
	// stale says that the workload must be read again before this is used.
	stale bool
}

func (v *View) cacheShown(k key, entry asked.Entry, live int64, workload *rewrite.Object) shownState {
	state := shownState{
		count: entry.Replicas, live: live, image: entry.Image, owners: rule.OwnersOf(workload), liveSince: time.Now(),
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if old, _ := v.shown.Peek(k); old.count != 0 && old.live == live {
		state.liveSince = old.liveSince
	}
	v.shown.Add(k, state)
	return state
}

func (v *View) forgetShown(k key) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.shown.Remove(k)
}

// stateOf returns the zero value for a workload that is not in the cache.
func (v *View) stateOf(k key) shownState {
	v.mu.Lock()
	defer v.mu.Unlock()
	state, _ := v.shown.Peek(k)
	return state
}

// invalidate is for a workload that has passed with no count for the caller. If the cache has one, only a read can
// tell which is newer, since the server's caches and watches lag.
func (v *View) invalidate(k key) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.shown.Contains(k) {
		v.queueReadLocked(k)
	}
}

func (v *View) queueReadLocked(k key) {
	state, _ := v.shown.Peek(k)
	state.stale = true
	v.shown.Add(k, state)
	v.queue().Add(k)
}

// mayBeShown reports whether the caller is, or may be, shown its own count of the workload. A caller that this
// process has not seen yet may have been shown one before the workload's autoscaler changed.
func (v *View) mayBeShown(k key) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	change, changed := v.changes.Peek(k.target())
	return v.shown.Contains(k) || changed && change.isRecent() && v.identityLocked(k) == nil
}

// showsAnyTo reports whether the caller is known to be shown its own count of any object of the resource.
func (v *View) showsAnyTo(scope key) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return slices.ContainsFunc(v.shown.Keys(), func(k key) bool {
		state, _ := v.shown.Peek(k)
		return k.viewer == scope.viewer && state.count != 0
	})
}

// Shown lists the workloads of which a caller has been seen to be shown its own count.
func (v *View) Shown() (shown []finding.Shown) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, k := range v.shown.Keys() {
		if state, _ := v.shown.Peek(k); state.count != 0 {
			w := k.write()
			object := w.Object()
			object.Kind = policy.KindOf(w.Resource.GroupResource())
			shown = append(shown, finding.Shown{Caller: w.Caller, Object: object, Count: state.count})
		}
	}
	return shown
}
