package scan

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"replicaguard.io/replicaguard/internal/cli/guards"
	"replicaguard.io/replicaguard/internal/kube"
	"replicaguard.io/replicaguard/pkg/ownership"
)

// listedAutoscaler is an autoscaler with its metadata.
type listedAutoscaler struct {
	*ownership.Autoscaler
	created time.Time
	// controllers are the field managers that write its status, and so are its controller, whatever their names.
	controllers []string
}

// listAutoscalers returns those of a namespace, or of all.
func (s *scanner) listAutoscalers(ctx context.Context, namespace string) (all []listedAutoscaler) {
	s.Progress.Update("Listing autoscalers")
	guards.ListAutoscalers(ctx, s.client, namespace, s.gap, func(autoscaler *ownership.Autoscaler, item []byte) {
		all = append(all, withMetadata(autoscaler, item))
	})
	return all
}

func withMetadata(autoscaler *ownership.Autoscaler, data []byte) listedAutoscaler {
	var object metav1.PartialObjectMetadata
	_ = json.Unmarshal(data, &object) // The usual names of controllers still count.
	a := listedAutoscaler{Autoscaler: autoscaler, created: object.CreationTimestamp.Time}
	for _, entry := range object.ManagedFields {
		if entry.Subresource == "status" {
			a.controllers = append(a.controllers, entry.Manager)
		}
	}
	return a
}

// findWorkloads adds each autoscaler's target to the result, and to its collection if it has one.
func (s *scanner) findWorkloads(ctx context.Context) {
	byKind := map[schema.GroupKind][]listedAutoscaler{}
	for _, a := range s.listAutoscalers(ctx, s.Namespace) {
		kind := schema.GroupKind{Group: a.Target.Group, Kind: a.Target.Kind}
		byKind[kind] = append(byKind[kind], a)
	}
	s.collections = map[schema.GroupResource]*collection{}
	for kind, autoscalers := range byKind {
		served, err := s.client.Discover(ctx, kind)
		s.gap(err)
		c, evidence := &collection{kind: kind.Kind, workloads: map[types.NamespacedName]*Workload{}}, unread
		if served != nil && served.Scalable {
			c = s.collectionOf(ctx, *served)
		} else if err == nil {
			evidence = fmt.Sprintf("the server has no scalable kind %s, so the autoscaler does nothing", kind)
		}
		for _, a := range autoscalers {
			name := types.NamespacedName{Namespace: a.Target.Namespace, Name: a.Target.Name}
			if c.workloads[name] == nil {
				c.workloads[name] = &Workload{
					Namespace: name.Namespace, Group: kind.Group, Kind: c.kind, Name: name.Name,
					State: Unknown, Evidence: evidence, resource: c.Resource, countField: c.count,
				}
				s.result.Workloads = append(s.result.Workloads, c.workloads[name])
			}
			c.workloads[name].autoscalers = append(c.workloads[name].autoscalers, a)
		}
	}
	for _, w := range s.result.Workloads {
		w.describeAutoscalers()
	}
}

// collectionOf adds a resource to the scan, unless it is in it already.
func (s *scanner) collectionOf(ctx context.Context, served kube.Served) *collection {
	if c := s.collections[served.GroupResource()]; c != nil {
		return c
	}
	c := &collection{Ref: served.Ref, kind: served.Kind, workloads: map[types.NamespacedName]*Workload{}}
	if served.API.Namespaced {
		c.Namespace = s.Namespace
	}
	if served.Scalable {
		c.count = s.readCountField(ctx, served.Ref)
	}
	s.collections[served.GroupResource()] = c
	return c
}

// readCountField reads from a custom resource's definition where its count is.
func (s *scanner) readCountField(ctx context.Context, resource kube.Ref) (field ownership.CountField) {
	if strings.Contains(resource.Group, ".") {
		var definition json.RawMessage
		crds, name := kube.Resource("apiextensions.k8s.io", "v1", "customresourcedefinitions"), resource.GroupResource()
		err := s.client.Get(ctx, crds.Named(name.String()), &definition)
		if err == nil {
			field, err = ownership.ParseCountField(definition, resource.Version)
		}
		if err != nil && !apierrors.IsNotFound(err) {
			s.note("assumed that %s are scaled through spec.replicas: %v", name, err)
		}
	}
	if field.Path == nil {
		return ownership.CountField{Path: []string{"spec", "replicas"}}
	}
	return field
}

func (w *Workload) describeAutoscalers() {
	var all []*ownership.Autoscaler
	for _, a := range w.autoscalers {
		all = append(all, a.Autoscaler)
	}
	for _, a := range ownership.Distinct(all) {
		w.Autoscalers = append(w.Autoscalers, Autoscaler{a.Kind, a.Name, a.MinReplicas, a.MaxReplicas, a.LastScale})
	}
}

// lastScale is when some autoscaler last scaled the workload.
func (w *Workload) lastScale() (last time.Time) {
	for _, a := range w.Autoscalers {
		last = later(last, a.LastScale)
	}
	return last
}

// inRange reports whether some autoscaler of the workload could have chosen the count.
func (w *Workload) inRange(count int64) bool {
	return slices.ContainsFunc(w.Autoscalers, func(a Autoscaler) bool {
		return a.MinReplicas <= count && count <= a.MaxReplicas
	})
}
