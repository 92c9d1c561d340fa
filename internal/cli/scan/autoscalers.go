package scan

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"replicaguard.io/replicaguard/internal/kube"
	"replicaguard.io/replicaguard/pkg/ownership"
)

// aim is one autoscaler, and the field managers that write its status: those are its controller, whatever its name.
type aim struct {
	*ownership.Autoscaler
	controllers []string
	created     time.Time
}

// installedKinds returns the kinds of autoscaler that the cluster has.
func (s *scanner) installedKinds(ctx context.Context) []ownership.AutoscalerKind {
	return slices.DeleteFunc(ownership.AutoscalerKinds(), func(kind ownership.AutoscalerKind) bool {
		if !kind.Optional {
			return false
		}
		served, err := s.client.Discover(ctx, schema.GroupKind{Group: kind.Resource.Group, Kind: kind.Name})
		s.gap(err)
		return served == nil
	})
}

// listAutoscalers returns those of a namespace, or of all, by the kind that they name.
func (s *scanner) listAutoscalers(ctx context.Context, namespace string) map[schema.GroupKind][]aim {
	aims := map[schema.GroupKind][]aim{}
	for _, kind := range s.installedKinds(ctx) {
		resource := kube.Ref{GroupVersionResource: kind.Resource, Namespace: namespace}
		_, err := list(ctx, s, resource, func(object *json.RawMessage) {
			autoscaler, err := kind.Decode(*object)
			s.gap(resource.Right("list").Explain(err))
			if autoscaler != nil {
				target := schema.GroupKind{Group: autoscaler.Target.Group, Kind: autoscaler.Target.Kind}
				aims[target] = append(aims[target], newAim(autoscaler, *object))
			}
		})
		s.gap(err)
	}
	return aims
}

func newAim(autoscaler *ownership.Autoscaler, object []byte) aim {
	var parsed struct {
		Metadata struct {
			CreationTimestamp metav1.Time
			ManagedFields     []struct{ Manager, Subresource string }
		}
	}
	_ = json.Unmarshal(object, &parsed) // The usual names of controllers still count.
	a := aim{Autoscaler: autoscaler, created: parsed.Metadata.CreationTimestamp.Time}
	for _, entry := range parsed.Metadata.ManagedFields {
		if entry.Subresource == "status" {
			a.controllers = append(a.controllers, entry.Manager)
		}
	}
	return a
}

// describeAutoscalers fills in Autoscalers, once all that aim at the workload are known.
func (w *Workload) describeAutoscalers() {
	for _, a := range ownership.Distinct(w.aimed) {
		w.Autoscalers = append(w.Autoscalers, Autoscaler{Kind: a.Kind, Name: a.Name, MinReplicas: a.MinReplicas, MaxReplicas: a.MaxReplicas, LastScale: a.LastScale})
	}
}

// anyAutoscaler reads the workload's autoscalers anew, since their conditions have changed since the snapshot.
func (s *scanner) anyAutoscaler(ctx context.Context, w *Workload, matches func(*ownership.Autoscaler) bool) bool {
	for _, aims := range s.listAutoscalers(ctx, w.Namespace) {
		for _, now := range aims {
			sameTarget := func(then *ownership.Autoscaler) bool { return then.Target == now.Target }
			if matches(now.Autoscaler) && slices.ContainsFunc(w.aimed, sameTarget) {
				return true
			}
		}
	}
	return false
}

func claimsZero(a *ownership.Autoscaler) bool { return a.ClaimsZero }

func undoesZero(a *ownership.Autoscaler) bool { return a.UndoesZero }

// zeroGrace is how long a ScaledObject may lag behind a 0 that is meant to stay. KEDA scales first and says
// that it is idle second, and an operator that shuts a workload down may pause the ScaledObject second.
const zeroGrace = time.Second

// stillUndoesZero reports whether an autoscaler would undo the 0 that has just been written. It
// gives no grace in a workload that is known to be reset, so that a fight does not hold up the watch.
func (s *scanner) stillUndoesZero(ctx context.Context, w *Workload) bool {
	undoes := s.anyAutoscaler(ctx, w, undoesZero)
	if !undoes || w.Resets > 0 {
		return undoes
	}
	time.Sleep(zeroGrace)
	return s.anyAutoscaler(ctx, w, undoesZero)
}

// allows reports whether some autoscaler of the workload could have chosen the count.
func (w *Workload) allows(count int64) bool {
	return slices.ContainsFunc(w.Autoscalers, func(a Autoscaler) bool { return a.MinReplicas <= count && count <= a.MaxReplicas })
}
