// Package scan finds workloads whose replica count is written by both an autoscaler and someone
// else, and any other field that two managers set back and forth. It names the operator behind a fight, and the fix.
// It changes nothing, and needs no proxy.
//
// Run shows the steps. The count is judged from managedFields in count.go and from Events in eventresets.go, and other
// fields in fights.go. attribution.go then finds each writer's operator and guard, and advice.go the fix.
package scan

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"replicaguard.io/replicaguard/internal/cli/output"
	"replicaguard.io/replicaguard/internal/kube"
	"replicaguard.io/replicaguard/pkg/ownership"
)

// Options say where to look, and for how long.
type Options struct {
	// Namespace is empty for all namespaces.
	Namespace string
	// Watch is how long to look for resets after the snapshot.
	Watch time.Duration
	// Resources are watched besides the workloads. They are spelled as for kubectl.
	Resources []string
	// Program is how the user calls replicaguard, and ClusterFlags chose the cluster. Suggested commands repeat both.
	Program      string
	ClusterFlags []string
	Progress     *output.Progress
}

const unread = "could not be read"

type scanner struct {
	Options
	client      *kube.Client
	collections map[schema.GroupResource]*collection

	mu     sync.Mutex // guards the result's gaps and notes, which watches add to
	result Result
}

// collection is one resource that is scanned.
type collection struct {
	kube.Ref
	kind  string
	count ownership.CountField
	// optional says that it is neither autoscaled nor asked for, so the scan is complete without it.
	optional bool
	// workloads are its autoscaled objects.
	workloads map[types.NamespacedName]*Workload
	// finder is nil without a watch.
	finder *fightFinder
	// resourceVersion is where a watch continues. It is empty if the list or the watch failed.
	resourceVersion string
}

// Run scans. What it may not read becomes a gap in the result: the error is for a server that
// cannot be used at all. If ctx ends during the watch, the result holds what was seen until then.
func Run(ctx context.Context, client *kube.Client, options Options) (*Result, error) {
	defer options.Progress.Done()
	options.Progress.Update("Connecting to %s", client.Config.Host)
	if _, err := client.Version(ctx); err != nil {
		return nil, err
	}
	if err := client.CheckNamespace(ctx, options.Namespace); err != nil {
		return nil, err
	}
	s := &scanner{Options: options, client: client, result: Result{Workloads: []*Workload{}}}
	named, err := s.namedResources(ctx)
	if err != nil {
		return nil, err
	}
	s.findWorkloads(ctx)
	if s.Watch > 0 {
		s.prepareWatch(ctx, named)
	}
	for _, c := range s.collections {
		s.read(ctx, c)
	}
	s.readEvents(ctx)
	if s.Watch == 0 {
		s.attribute(ctx)
	}
	if err := ctx.Err(); err != nil {
		return nil, fmt.Errorf("the scan was interrupted: %w", err)
	}
	if s.Watch > 0 {
		s.watch(ctx)
		s.gatherFights()
		// Ctrl-C is the usual end of a watch, and what it saw still needs its operator.
		afterwards, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
		defer cancel()
		s.attribute(afterwards)
	}
	s.result.sort()
	s.result.advise(options)
	return &s.result, nil
}

func (s *scanner) gap(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil && !slices.Contains(s.result.Gaps, err.Error()) {
		s.result.Gaps = append(s.result.Gaps, err.Error())
	}
}

func (s *scanner) note(format string, args ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.result.Notes = append(s.result.Notes, fmt.Sprintf(format, args...))
}

// failed records why a collection could not be listed or watched.
func (s *scanner) failed(c *collection, err error) {
	c.resourceVersion = ""
	if c.optional && (apierrors.IsForbidden(err) || apierrors.IsNotFound(err)) {
		s.note("did not look for fights over the fields of %s: %v", c.GroupResource(), err)
	} else {
		s.gap(err)
	}
}

// list shows its progress, and returns the list's resourceVersion.
func (s *scanner) list(ctx context.Context, r kube.Ref, selector string, visit func([]byte) error) (string, error) {
	s.Progress.Update("Listing %s", r.GroupResource())
	seen, options := 0, kube.ListOptions{FieldSelector: selector, Retry: true}
	version, err := s.client.ReadList(ctx, r, options, func(item []byte) error {
		seen++
		if seen%100 == 0 {
			s.Progress.Update("Listing %s: %d", r.GroupResource(), seen)
		}
		return visit(item)
	})
	return version, r.Permission("list").Explain(err)
}

// inAllNamespaces reads all namespaces, or else the scanned one. Its error says why it could not read all.
func (s *scanner) inAllNamespaces(read func(namespace string) error) error {
	err := read("")
	if apierrors.IsForbidden(err) && s.Namespace != "" {
		return cmp.Or(read(s.Namespace), err)
	}
	return err
}

// read takes the snapshot of one collection.
func (s *scanner) read(ctx context.Context, c *collection) {
	version, err := s.list(ctx, c.Ref, "", func(item []byte) error {
		object, err := decodeObject(item)
		workload := c.workloads[nameOf(object)]
		if workload != nil {
			workload.assess(workload.observe(object), time.Now())
		}
		if c.finder != nil {
			c.finder.see(object, workload != nil)
		}
		return err
	})
	if err != nil {
		s.failed(c, err)
		return
	}
	c.resourceVersion = version
	for _, workload := range c.workloads {
		if workload.Evidence == unread {
			workload.Evidence = "does not exist, so the autoscaler does nothing"
		}
	}
}

// decodeObject needs no kind, which the items of built-in lists lack.
func decodeObject(data []byte) (*unstructured.Unstructured, error) {
	object := &unstructured.Unstructured{}
	return object, utiljson.Unmarshal(data, &object.Object)
}

func nameOf(object metav1.Object) types.NamespacedName {
	return types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetName()}
}

// managedFields also reports whether the object has any that can be read.
func managedFields(object *unstructured.Unstructured) (ownership.Fields, bool) {
	entries, found, _ := unstructured.NestedFieldNoCopy(object.Object, "metadata", "managedFields")
	encoded, _ := json.Marshal(entries) // It came from JSON.
	fields, err := ownership.ParseFields(encoded)
	return fields, found && err == nil
}
