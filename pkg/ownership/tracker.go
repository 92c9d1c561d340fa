// Package ownership knows who owns which field: the autoscalers that own a workload's count,
// from a watch, and the managers of any field, from an object's managedFields.
//
// A new kind of autoscaler is one file like hpa.go, and a row in the table in kinds.go.
package ownership

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

	"replicaguard.io/replicaguard/internal/kube"
)

// syncWait is how long a lookup waits for the first list of autoscalers.
const syncWait = 3 * time.Second

// ErrMissingRight marks a fault whose message names the RBAC rule to add.
var ErrMissingRight = errors.New("missing permission")

var errNotSynced = errors.New("the autoscalers have not been listed yet")

// Options configure a Tracker. The functions may be nil. They are called concurrently, and must not block.
type Options struct {
	// Namespaces are the ones to watch. None means all.
	Namespaces []string
	// Fault is called when the subject cannot be read, and with a nil error when it can. Both may repeat.
	Fault func(subject string, err error)
	// Released is called with the last autoscaler of a workload, when it is deleted or given another target.
	Released func(Autoscaler)
	// Changed is called when a workload gains or loses an autoscaler, or its Mode, ClaimsZero or UndoesZero changes.
	// before and after combine all of its autoscalers, and are nil where there is none.
	Changed func(workload Target, before, after *Autoscaler)
}

// Tracker knows which autoscalers own which counts. Its memory grows with the autoscalers alone.
type Tracker struct {
	options   Options
	client    *kube.Client
	index     *index
	scalables *scalables
	sources   []*source
}

// NewTracker starts nothing. The identity in config only ever reads.
func NewTracker(config *rest.Config, options Options) (*Tracker, error) {
	client, err := kube.New(config)
	if err != nil {
		return nil, err
	}
	if options.Fault == nil {
		options.Fault = func(string, error) {}
	}
	if options.Released == nil {
		options.Released = func(Autoscaler) {}
	}
	if options.Changed == nil {
		options.Changed = func(Target, *Autoscaler, *Autoscaler) {}
	}
	t := &Tracker{
		options:   options,
		client:    client,
		index:     newIndex(),
		scalables: newScalables(client, options.Fault),
	}
	namespaces := slices.Compact(slices.Sorted(slices.Values(options.Namespaces)))
	if len(namespaces) == 0 {
		namespaces = []string{""}
	}
	for _, namespace := range namespaces {
		for _, kind := range autoscalerKinds {
			t.sources = append(t.sources, t.newSource(kind, namespace))
		}
	}
	return t, nil
}

// Run watches until ctx ends, and returns when its goroutines have. It must be called at most once.
func (t *Tracker) Run(ctx context.Context) {
	var running sync.WaitGroup
	for _, s := range t.sources {
		running.Go(func() { s.run(ctx) })
	}
	running.Go(func() { wait.UntilWithContext(ctx, t.scalables.recheck, 3*recheckEvery) })
	running.Wait()
	t.client.Transport.CloseIdleConnections()
}

// Ready returns nil once each kind of autoscaler is listed, or known to be absent or forbidden. It then stays nil.
func (t *Tracker) Ready() error {
	for _, s := range t.sources {
		select {
		case <-s.synced:
		default:
			return fmt.Errorf("%w: %s", errNotSynced, s.subject())
		}
	}
	return nil
}

// Claim is an autoscaler's hold on the count of one workload.
type Claim struct {
	// Autoscaler combines all that target the workload: it claims zero if any does,
	// and has the first mode that is stated and the latest scale.
	Autoscaler Autoscaler
	// Rivals are the others. The HPA that KEDA creates for a ScaledObject is not among them.
	Rivals []Autoscaler
	// Kind is the workload's, and BuiltIn says that it is no custom resource.
	Kind    string
	BuiltIn bool
	// Path leads to the count. The caller must not change it.
	Path []string

	atomic      []string
	schemaKnown bool
}

// Lookup returns the claim on a workload's count, or nil if there is none. An error means that this is not known yet.
// It does no I/O, unless an autoscaler names a custom resource whose definition has not been read lately.
func (t *Tracker) Lookup(
	ctx context.Context, resource schema.GroupVersionResource, namespace, name string,
) (*Claim, error) {
	if namespace == "" || !mayScale(resource.GroupResource()) {
		return nil, nil
	}
	if err := t.awaitSync(ctx, namespace); err != nil {
		return nil, err
	}
	candidates := t.index.find(Target{Group: resource.Group, Namespace: namespace, Name: name})
	if len(candidates) == 0 {
		return nil, nil
	}
	workload, err := t.scalables.get(ctx, resource)
	if err != nil {
		return nil, fmt.Errorf("cannot read the definition of %s: %w", resource.GroupResource(), err)
	}
	candidates = slices.DeleteFunc(candidates, func(a *Autoscaler) bool { return !a.Target.is(workload.kind) })
	if len(candidates) == 0 || workload.Path == nil {
		return nil, nil
	}
	claim := &Claim{
		Kind: workload.kind, BuiltIn: BuiltIn(resource.GroupResource()),
		Path: workload.Path, atomic: workload.atomic, schemaKnown: workload.schemaKnown,
	}
	claim.Autoscaler, claim.Rivals = combine(candidates)
	return claim, nil
}

// MayClaim reports whether Lookup could return a claim for some name. An error means that this is not known yet.
func (t *Tracker) MayClaim(ctx context.Context, resource schema.GroupResource, namespace string) (bool, error) {
	if namespace == "" || !mayScale(resource) {
		return false, nil
	}
	err := t.awaitSync(ctx, namespace)
	return t.index.hasAny(resource.Group, namespace), err
}

// AutoscalerOf returns a target's autoscalers combined into one, or nil if none is known. It does no I/O.
func (t *Tracker) AutoscalerOf(target Target) *Autoscaler { return t.index.combined(target) }

// Path returns where a resource keeps its count, autoscaled or not, or nil if it has no scale subresource.
// An error means that this, or who owns the counts in the namespace, is not known yet.
func (t *Tracker) Path(ctx context.Context, resource schema.GroupVersionResource, namespace string) ([]string, error) {
	if !mayScale(resource.GroupResource()) {
		return nil, nil
	}
	if err := t.awaitSync(ctx, namespace); err != nil {
		return nil, err
	}
	return t.CountPath(ctx, resource)
}

// CountPath is Path without the wait for the autoscalers. It does I/O only for a custom resource.
func (t *Tracker) CountPath(ctx context.Context, resource schema.GroupVersionResource) ([]string, error) {
	if !mayScale(resource.GroupResource()) {
		return nil, nil
	}
	workload, err := t.scalables.getLazily(ctx, resource)
	return workload.Path, err
}

// BuiltIn reports whether the resource is one of Kubernetes' own that has a scale subresource.
func BuiltIn(resource schema.GroupResource) bool { return builtInWorkloads[resource] != "" }

func (t *Tracker) awaitSync(ctx context.Context, namespace string) error {
	if t.Ready() == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, syncWait)
	defer cancel()
	for _, s := range t.sources {
		if namespace != "" && !s.covers(namespace) {
			continue
		}
		select {
		case <-s.synced:
		case <-ctx.Done():
			return errNotSynced
		}
	}
	return nil
}

// Watches reports whether the resource is a kind of autoscaler that the tracker watches in the namespace.
func (t *Tracker) Watches(resource schema.GroupResource, namespace string) bool {
	return t.sourceOf(resource, namespace) != nil
}

// Refresh reads one autoscaler, or with no name all of a resource in the namespace, so that Lookup
// knows of a change that the watch has yet to deliver. After an error the watch still delivers it.
func (t *Tracker) Refresh(ctx context.Context, resource schema.GroupResource, namespace, name string) error {
	s := t.sourceOf(resource, namespace)
	if s == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, syncWait)
	defer cancel()
	// The tracker has permission to list, but not to get.
	var selector string
	if name != "" {
		selector = fields.OneTermEqualSelector("metadata.name", name).String()
	}
	items, version, err := s.read(ctx, s.ref.In(namespace), selector)
	if err == nil {
		s.store.refresh(types.NamespacedName{Namespace: namespace, Name: name}, items, version)
	}
	return err
}

func (t *Tracker) sourceOf(resource schema.GroupResource, namespace string) *source {
	for _, s := range t.sources {
		if s.ref.GroupResource() == resource && namespace != "" && s.covers(namespace) && !s.listForbidden.Load() {
			return s
		}
	}
	return nil
}
