package view

import (
	"slices"
	"strings"
	"time"
	"unique"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"replicaguard.io/replicaguard/internal/asked"
	"replicaguard.io/replicaguard/internal/finding"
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

// Shown lists the active views that this process knows of.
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
