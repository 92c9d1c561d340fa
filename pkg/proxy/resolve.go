package proxy

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"k8s.io/apimachinery/pkg/util/wait"

	"replicaguard.io/replicaguard/internal/policy"
	"replicaguard.io/replicaguard/internal/rule"
	"replicaguard.io/replicaguard/pkg/ownership"
)

const (
	// loadTimeout is how long a write waits for Options.Loaded.
	loadTimeout = 3 * time.Second
	// recreateWithin is how long the count of a deleted workload is remembered.
	recreateWithin = 10 * time.Minute
	// maxWorkloads bounds each cache. It is as many as /status lists.
	maxWorkloads = 2000
)

var errNotLoaded = errors.New("the guard has not read its mode yet")

// workloadKey names one workload as one caller writes it.
type workloadKey struct{ caller, resource, namespace, name string }

// keyOf clones the strings, which are parts of the request's URL and would keep that alive.
func keyOf(w *rule.Write) workloadKey {
	resource := w.Resource.GroupResource().String()
	return workloadKey{w.Caller, strings.Clone(resource), strings.Clone(w.Namespace), strings.Clone(w.Name)}
}

type deletedCount struct {
	count int64
	at    time.Time
}

// resolver looks up what applies to a write: the route, the autoscaler and the operator's image.
// The view uses it too, for the writes that it makes itself.
type resolver struct {
	options Options
	tracker *ownership.Tracker
	// deletedCounts has the replicas that autoscaled workloads had when their callers deleted them.
	deletedCounts *lru.Cache[workloadKey, deletedCount]
}

func newResolver(options Options, tracker *ownership.Tracker) *resolver {
	deletedCounts, _ := lru.New[workloadKey, deletedCount](maxWorkloads) // It fails only for a size below 1.
	return &resolver{options: options, tracker: tracker, deletedCounts: deletedCounts}
}

// Ready returns nil once Resolve no longer waits.
func (r *resolver) Ready() error { return cmp.Or(r.tracker.Ready(), r.loaded()) }

// Resolve fills in the route, the autoscaler and the operator's image that apply to a write now.
// If the policy has not been loaded, it leaves the route as it is.
func (r *resolver) Resolve(ctx context.Context, w *rule.Write) error {
	if err := r.awaitLoaded(ctx); err != nil {
		return err
	}
	route, matched := r.options.Policy().Match(w.Caller, w.Namespace)
	if !matched || !r.covers(w.Namespace) {
		w.Route, w.Claim = Route{Mode: policy.Pass}, nil
		return nil
	}
	w.Route, w.Image = route, r.options.OperatorImage()
	return r.findAutoscaler(ctx, w)
}

// current returns a copy of an earlier write, with the route and the autoscaler that apply now.
func (r *resolver) current(ctx context.Context, earlier *write) (*write, error) {
	w := earlier.detached()
	return w, r.Resolve(ctx, &w.Write)
}

func (r *resolver) covers(namespace string) bool {
	return namespace == "" || len(r.options.Namespaces) == 0 || slices.Contains(r.options.Namespaces, namespace)
}

// findAutoscaler finds what owns the count of the object that w names, and the path of the count if a rule needs it.
func (r *resolver) findAutoscaler(ctx context.Context, w *rule.Write) (err error) {
	w.ReplicasPath = nil
	if w.NeedsPath() {
		w.ReplicasPath, err = r.tracker.Path(ctx, w.Resource.GroupVersionResource, w.Namespace)
	}
	if err == nil && w.Name != "" {
		w.Claim, err = r.tracker.Lookup(ctx, w.Resource.GroupVersionResource, w.Namespace, w.Name)
	} else if err == nil {
		w.MayClaim, err = r.tracker.MayClaim(ctx, w.Resource.GroupResource(), w.Namespace)
	}
	if err != nil {
		return unavailable("cannot tell yet whether an autoscaler targets this workload: %v", err)
	}
	if w.Claim != nil {
		if deleted, ok := r.deletedCounts.Peek(keyOf(w)); ok && time.Since(deleted.at) < recreateWithin {
			w.CountAtDelete = deleted.count
		}
	}
	return nil
}

// awaitScaledToZero gives an HPA a moment to set ScaledToZero, and so claim the 0 that a write has found.
func (r *resolver) awaitScaledToZero(w *write) {
	isSettled := func(ctx context.Context) (bool, error) {
		claim, err := r.tracker.Lookup(ctx, w.Resource.GroupVersionResource, w.Namespace, w.Name)
		w.Claim = cmp.Or(claim, w.Claim)
		return !w.ZeroMayBeAutoscalers(), err
	}
	// At the timeout, the write is judged by what is known.
	_ = wait.PollUntilContextTimeout(w.x.Request.Context(), 20*time.Millisecond, rule.ScaledToZeroWait, true, isSettled)
	w.awaitedZero = true
}

// loaded returns nil once the policy and the operator's image are known.
func (r *resolver) loaded() error {
	if r.options.Loaded == nil {
		return nil
	}
	select {
	case <-r.options.Loaded:
		return nil
	default:
		return errNotLoaded
	}
}

func (r *resolver) awaitLoaded(ctx context.Context) error {
	if r.loaded() == nil {
		return nil
	}
	select {
	case <-r.options.Loaded:
		return nil
	case <-ctx.Done():
	case <-time.After(loadTimeout):
	}
	return unavailable("%v", errNotLoaded)
}
