package ownership

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	metainternal "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"replicaguard.io/replicaguard/internal/kube"
)

// recheckEvery is how soon a new permission or a newly installed KEDA is noticed.
const recheckEvery = 3 * time.Second

// retries is far quicker than client-go's own backoff, which reaches a minute:
// until the watch is back, a new autoscaler goes unseen.
var retries = wait.Backoff{Duration: 100 * time.Millisecond, Factor: 2, Jitter: 0.5, Steps: 10, Cap: 2 * time.Second}

// source lists and watches one kind of autoscaler in one namespace, or in all.
type source struct {
	kind   AutoscalerKind
	ref    kube.Ref
	client *kube.Client
	store  *store
	fault  func(subject string, err error)
	// synced is closed once the autoscalers are listed, or known to be absent or forbidden.
	synced     chan struct{}
	markSynced func()
	// absent says that the cluster lacks the kind, and listForbidden that the server refused the last list.
	absent        bool
	listForbidden atomic.Bool
}

func (t *Tracker) newSource(kind AutoscalerKind, namespace string) *source {
	s := &source{kind: kind, client: t.client, fault: t.options.Fault, synced: make(chan struct{})}
	s.ref = kube.Ref{GroupVersionResource: kind.Resource, Namespace: namespace}
	s.markSynced = sync.OnceFunc(func() { close(s.synced) })
	s.store = newStore(t.index, t.options, s.markSynced)
	return s
}

func (s *source) covers(namespace string) bool {
	return s.ref.Namespace == "" || s.ref.Namespace == namespace
}

func (s *source) run(ctx context.Context) {
	backoff := retries
	for ctx.Err() == nil {
		started := time.Now()
		err := s.listAndWatch(ctx)
		if err != nil {
			s.report(ctx, err)
		}
		if time.Since(started) > time.Minute {
			backoff = retries
		}
		pause := backoff.Step()
		if s.absent || kube.Refused(err, http.StatusForbidden) {
			pause = recheckEvery
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}

// listAndWatch returns when the watch breaks. The index keeps its last state meanwhile.
func (s *source) listAndWatch(ctx context.Context) error {
	s.store.rewind()
	if s.kind.Optional {
		if err := s.discover(ctx); err != nil {
			return err
		}
		if s.absent {
			s.report(ctx, nil)
			return s.store.Replace(nil, "")
		}
	}
	listWatch := cache.ToListWatcherWithWatchListSemantics(
		&cache.ListWatch{ListWithContextFunc: s.list, WatchFuncWithContext: s.watch}, s)
	options := cache.ReflectorOptions{Name: s.subject(), TypeDescription: s.ref.Resource, Backoff: new(retries)}
	return cache.NewReflectorWithOptions(listWatch, nil, s.store, options).ListAndWatchWithContext(ctx)
}

// IsWatchListSemanticsUnSupported keeps the reflector on plain lists, which every supported server has.
func (*source) IsWatchListSemanticsUnSupported() bool { return true }

// discover asks whether the kind is installed. A list cannot tell: it answers 403 with or without it.
func (s *source) discover(ctx context.Context) error {
	var served *kube.Served
	doubted := []int{http.StatusForbidden, http.StatusNotFound}
	if s.absent {
		doubted = nil
	}
	err := s.client.Confirm(ctx, func() (err error) {
		served, err = s.client.DiscoverResource(ctx, s.kind.Resource)
		return err
	}, doubted...)
	if err != nil && !kube.Refused(err, http.StatusForbidden, http.StatusNotFound) {
		return err
	}
	s.absent = served == nil && !kube.Refused(err, http.StatusForbidden)
	return nil
}

// list ignores the reflector's resourceVersion. A stale list could miss an autoscaler,
// and the server does not page one from its cache.
func (s *source) list(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
	var items []*watched
	list := &metainternal.List{}
	err := s.client.Confirm(ctx, func() (err error) {
		items, list.ResourceVersion, err = s.read(ctx, s.ref, "")
		return err
	}, http.StatusForbidden)
	if err == nil {
		s.listForbidden.Store(false)
	} else if kube.Refused(err, http.StatusForbidden) {
		// If we kept the autoscalers, one that is deleted later would hold its workload's count for good.
		s.listForbidden.Store(true)
		s.store.forget()
	}
	for _, item := range items {
		list.Items = append(list.Items, item)
	}
	return list, err
}

func (s *source) read(ctx context.Context, ref kube.Ref, selector string) (all []*watched, version string, err error) {
	version, err = s.client.ReadList(ctx, ref, kube.ListOptions{FieldSelector: selector}, func(data []byte) error {
		item, err := s.kind.decode(data)
		all = append(all, item)
		return err
	})
	return all, version, err
}

func (s *source) watch(ctx context.Context, options metav1.ListOptions) (watcher watch.Interface, err error) {
	decode := func(data []byte) (runtime.Object, error) { return s.kind.decode(data) }
	err = s.client.Confirm(ctx, func() (err error) {
		watcher, err = s.client.Watch(ctx, s.ref, options, decode)
		return err
	}, http.StatusForbidden)
	// The reflector retries some failures by itself, and those must be reported too.
	s.report(ctx, err)
	return watcher, err
}

func (s *source) subject() string {
	if s.ref.Namespace == "" {
		return s.ref.GroupResource().String()
	}
	return s.ref.GroupResource().String() + " in namespace " + s.ref.Namespace
}

func (s *source) report(ctx context.Context, err error) {
	switch {
	case ctx.Err() != nil:
	case err == nil:
		s.fault(s.subject(), nil)
	case kube.Refused(err, http.StatusForbidden):
		role := "a Role in that namespace"
		if s.ref.Namespace == "" {
			role = "a ClusterRole (or to a Role, with --namespace)"
		}
		meanwhile := fmt.Sprintf("lists them every %s and sees a change late", recheckEvery)
		if s.listForbidden.Load() {
			meanwhile = "cannot guard their targets"
		}
		s.fault(s.subject(), fmt.Errorf("%w: replicaguard may not watch %s, so it %s; add to %s of its account: "+
			`{apiGroups: [%q], resources: [%q], verbs: ["list", "watch"]}`,
			ErrMissingRight, s.subject(), meanwhile, role, s.ref.Group, s.ref.Resource))
		// The guard must not take the operator down, so writes stop waiting for the list.
		s.markSynced()
	default:
		s.fault(s.subject(), fmt.Errorf("cannot watch %s: %w; it keeps trying, so check that the API server "+
			"is reachable and that replicaguard's own credentials are valid", s.subject(), err))
	}
}
