package proxy

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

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

// resolve fills in the route, the autoscaler and the operator's image that apply to a write now.
// If the policy has not been loaded, it leaves the route as it is.
func (p *Proxy) resolve(ctx context.Context, w *rule.Write) error {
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
	return w, p.resolve(ctx, &w.Write)
}

func (p *Proxy) covers(namespace string) bool {
	return namespace == "" || len(p.options.Namespaces) == 0 || slices.Contains(p.options.Namespaces, namespace)
}

// findAutoscaler finds what owns the count of the object that w names, and the path of the count if a rule needs it.
func (p *Proxy) findAutoscaler(ctx context.Context, w *rule.Write) (err error) {
	w.ReplicasPath = nil
	if w.NeedsPath() {
		w.ReplicasPath, err = p.tracker.Path(ctx, w.Resource.GroupVersionResource, w.Namespace)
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
