package proxy

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"replicaguard.io/replicaguard/internal/policy"
	"replicaguard.io/replicaguard/internal/rule"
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

// locate fills in the route, the autoscaler and the operator's image that apply to a write now.
// If the policy has not been loaded, it leaves the route as it is.
func (p *Proxy) locate(ctx context.Context, w *rule.Write) error {
	if err := p.awaitLoaded(ctx); err != nil {
		return err
	}
	route, matched := p.options.Policy().Match(w.Caller, w.Namespace)
	if !matched || !p.covers(w.Namespace) {
		w.Route, w.Claim = Route{Mode: policy.Pass}, nil
		return nil
	}
	w.Route, w.Image = route, p.options.OperatorImage()
	return p.findAutoscaler(ctx, w)
}

// current returns a copy of an earlier write, with the route and the autoscaler that apply now.
func (p *Proxy) current(ctx context.Context, earlier *write) (*write, error) {
	w := earlier.detached()
	return w, p.locate(ctx, &w.Write)
}

func (p *Proxy) covers(namespace string) bool {
	return namespace == "" || len(p.options.Namespaces) == 0 || slices.Contains(p.options.Namespaces, namespace)
}

// findAutoscaler finds what owns the count of the object that w names, and the path of the count if a rule needs it.
func (p *Proxy) findAutoscaler(ctx context.Context, w *rule.Write) (err error) {
	w.Path = nil
	if w.NeedsPath() {
		w.Path, err = p.tracker.Path(ctx, w.Resource.GroupVersionResource, w.Namespace)
	}
	if err == nil && w.Name != "" {
		w.Claim, err = p.tracker.Lookup(ctx, w.Resource.GroupVersionResource, w.Namespace, w.Name)
	} else if err == nil {
		w.MayClaim, err = p.tracker.MayClaim(ctx, w.Resource.GroupResource(), w.Namespace)
	}
	if err != nil {
		return unavailable("cannot tell yet whether an autoscaler targets this workload: %v", err)
	}
	if w.Claim != nil {
		if deleted, ok := p.deletedCounts.Peek(keyOf(w)); ok && time.Since(deleted.at) < recreateWithin {
			w.CountAtDelete = deleted.count
		}
	}
	return nil
}

// awaitScaledToZero gives an HPA a moment to set ScaledToZero, and so claim the 0 that a write has found.
func (p *Proxy) awaitScaledToZero(w *write) {
	isSettled := func(ctx context.Context) (bool, error) {
		claim, err := p.tracker.Lookup(ctx, w.Resource.GroupVersionResource, w.Namespace, w.Name)
		w.Claim = cmp.Or(claim, w.Claim)
		return !w.ZeroMayBeAutoscalers(), err
	}
	// At the timeout, the write is judged by what is known.
	_ = wait.PollUntilContextTimeout(w.x.Request.Context(), 20*time.Millisecond, rule.ScaledToZeroWait, true, isSettled)
	w.awaitedZero = true
}

// loaded returns nil once the policy and the operator's image are known.
func (p *Proxy) loaded() error {
	if p.options.Loaded == nil {
		return nil
	}
	select {
	case <-p.options.Loaded:
		return nil
	default:
		return errNotLoaded
	}
}

func (p *Proxy) awaitLoaded(ctx context.Context) error {
	if p.loaded() == nil {
		return nil
	}
	select {
	case <-p.options.Loaded:
		return nil
	case <-ctx.Done():
	case <-time.After(loadTimeout):
	}
	return unavailable("%v", errNotLoaded)
}
