package scan

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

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
	Progress  *output.Progress
}

const (
	unread = "could not be read"
	// afterWatch bounds the search for operators and guards that follows a watch.
	afterWatch = time.Minute
)

type scanner struct {
	Options
	client *kube.Client

	mu     sync.Mutex // guards the result's gaps and notes, which watches add to
	result Result
}

type namespacedName struct{ namespace, name string }

func nameOf(object *unstructured.Unstructured) namespacedName {
	return namespacedName{object.GetNamespace(), object.GetName()}
}

// collection is one resource, as far as it is scanned.
type collection struct {
	kube.Ref
	kind string
	// optional says that it is neither autoscaled nor asked for, so the scan is complete without it.
	optional bool
	// finder is nil without a watch.
	finder    *fightFinder
	count     countField
	workloads map[namespacedName]*Workload // those that are autoscaled
	version   string                       // of the list, or empty if it or the watch failed
}

// countField says where a resource keeps its count.
type countField struct {
	path []string
	// atomic is the atomic value around the count, if schemaKnown.
	atomic      []string
	schemaKnown bool
}

func (c countField) holders(fields ownership.Fields) []ownership.Holder {
	if c.schemaKnown {
		return fields.HoldersWithin(c.path, c.atomic)
	}
	return fields.Holders(c.path)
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
	collections := s.resolve(ctx, s.listAutoscalers(ctx, s.Namespace))
	if options.Watch > 0 {
		s.prepareWatch(ctx, collections, named)
	}
	for _, c := range collections {
		s.read(ctx, c)
	}
	s.readEvents(ctx)
	if options.Watch == 0 {
		s.attribute(ctx)
	}
	if err := ctx.Err(); err != nil {
		return nil, fmt.Errorf("the scan was interrupted: %w", err)
	}
	if options.Watch > 0 {
		s.watch(ctx, collections)
		s.gatherFights(collections)
		// Ctrl-C is the usual end of a watch, and what it saw still needs its operator.
		afterwards, cancel := context.WithTimeout(context.WithoutCancel(ctx), afterWatch)
		defer cancel()
		s.attribute(afterwards)
	}
	slices.Sort(s.result.Gaps)
	slices.Sort(s.result.Notes)
	slices.SortFunc(s.result.Workloads, func(a, b *Workload) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Group, b.Group))
	})
	return &s.result, nil
}

// Targets returns each pair of a resource and a namespace that holds an autoscaled workload,
// and what could not be read. It reads no workload.
func Targets(ctx context.Context, client *kube.Client, options Options) (targets []kube.Ref, gaps []string) {
	s := &scanner{Options: options, client: client}
	seen := map[kube.Ref]bool{}
	for _, c := range s.resolve(ctx, s.listAutoscalers(ctx, s.Namespace)) {
		for workload := range c.workloads {
			if target := c.In(workload.namespace); !seen[target] {
				targets, seen[target] = append(targets, target), true
			}
		}
	}
	return targets, s.result.Gaps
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

// failed records why a collection could not be listed or watched, if so.
func (s *scanner) failed(c *collection, err error) {
	if err == nil {
		return
	}
	if c.version = ""; c.optional && (apierrors.IsForbidden(err) || apierrors.IsNotFound(err)) {
		s.note("did not look for fights over the fields of %s: %v", c.GroupResource(), err)
	} else {
		s.gap(err)
	}
}

// list pages through a resource, and returns the list's version.
func list[T any](ctx context.Context, s *scanner, resource kube.Ref, visit func(*T)) (string, error) {
	seen := 0
	s.Progress.Update("Listing %s", resource.GroupResource())
	return kube.List(ctx, s.client, resource, "", func(item *T) {
		if seen++; seen%100 == 0 {
			s.Progress.Update("Listing %s: %d", resource.GroupResource(), seen)
		}
		visit(item)
	})
}

// resolve adds each target to the result, and sorts by resource those that can be read.
func (s *scanner) resolve(ctx context.Context, aims map[schema.GroupKind][]aim) map[schema.GroupResource]*collection {
	collections := map[schema.GroupResource]*collection{}
	for kind, aimed := range aims {
		served, err := s.client.Discover(ctx, kind)
		s.gap(err)
		workloads, evidence := map[namespacedName]*Workload{}, unread
		switch {
		case err != nil:
		case served == nil || !served.Scalable:
			evidence = fmt.Sprintf("the server has no scalable kind %s, so the autoscaler does nothing", kind)
		default:
			resource := served.GroupResource()
			if collections[resource] == nil {
				collections[resource] = &collection{
					Ref: served.In(s.Namespace), kind: served.Kind, workloads: workloads,
					count: s.findCount(ctx, served.Ref),
				}
			}
			workloads, kind.Kind = collections[resource].workloads, served.Kind
		}
		for _, a := range aimed {
			name := namespacedName{a.Target.Namespace, a.Target.Name}
			w := workloads[name]
			if w == nil {
				w = &Workload{Namespace: name.namespace, Group: kind.Group, Kind: kind.Kind, Name: name.name, State: Unknown, Evidence: evidence}
				workloads[name], s.result.Workloads = w, append(s.result.Workloads, w)
			}
			w.aimed, w.controllers = append(w.aimed, a.Autoscaler), append(w.controllers, a.controllers...)
			if w.autoscaledSince.IsZero() || a.created.Before(w.autoscaledSince) {
				w.autoscaledSince = a.created
			}
		}
	}
	for _, w := range s.result.Workloads {
		w.describeAutoscalers()
	}
	return collections
}

// findCount reads from a custom resource's definition where its count is.
func (s *scanner) findCount(ctx context.Context, resource kube.Ref) countField {
	usual := countField{path: []string{"spec", "replicas"}}
	if !strings.Contains(resource.Group, ".") {
		return usual
	}
	var definition json.RawMessage
	found := countField{schemaKnown: true}
	name := resource.GroupResource().String()
	err := s.client.Get(ctx, kube.Resource("apiextensions.k8s.io", "v1", "customresourcedefinitions").Named(name), &definition)
	if err == nil {
		found.path, err = ownership.CountPath(definition, resource.Version)
	}
	if err == nil {
		found.atomic, err = ownership.AtomicAncestor(definition, resource.Version)
	}
	if err != nil && !apierrors.IsNotFound(err) {
		s.note("assumed that %s are scaled through spec.replicas: %v", name, err)
	}
	if found.path == nil {
		return usual
	}
	return found
}

func (s *scanner) read(ctx context.Context, c *collection) {
	for _, workload := range c.workloads {
		workload.resource, workload.path = c.Resource, c.count.path
	}
	var err error
	c.version, err = list(ctx, s, c.Ref, func(item *listItem) {
		object := &item.Unstructured
		workload := c.workloads[nameOf(object)]
		if workload != nil {
			workload.assess(workload.observe(object, c.count), time.Now())
		}
		if c.finder != nil {
			c.finder.see(object, workload != nil)
		}
	})
	s.failed(c, err)
	for _, workload := range c.workloads {
		if c.version != "" && workload.State == Unknown && workload.Evidence == unread {
			workload.Evidence = "does not exist, so the autoscaler does nothing"
		}
	}
}
