package ownership

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"replicaguard.io/replicaguard/internal/text"
)

// autoscalerKinds is the one table of autoscalers. The watches, their RBAC rules and the commands all follow it.
var autoscalerKinds = []AutoscalerKind{hpaKind, scaledObjectKind}

// AutoscalerKind describes one kind of autoscaler.
type AutoscalerKind struct {
	// Name is the kind, as in Autoscaler.Kind.
	Name string
	// Resource is what a Tracker needs permission to list and to watch.
	Resource schema.GroupVersionResource
	// Optional says that a cluster may lack it, or gain and lose it at any time.
	Optional bool

	// managers are globs for the field managers under which its controller is known to scale.
	managers []string
	decode   func(data []byte) (*watched, error)
}

// AutoscalerKinds returns the kinds that a Tracker watches.
func AutoscalerKinds() []AutoscalerKind { return slices.Clone(autoscalerKinds) }

// Decode reads one object of a kind from AutoscalerKinds, in JSON. It returns nil if the object owns no count.
func (k AutoscalerKind) Decode(data []byte) (*Autoscaler, error) {
	w, err := k.decode(data)
	if err != nil {
		return nil, err
	}
	return w.autoscaler, nil
}

// isAutoscaler reports whether an autoscaler's controller is known to scale under this field manager.
func isAutoscaler(manager string) bool {
	for _, kind := range autoscalerKinds {
		if len(kind.managers) > 0 && text.MatchAnyGlob(kind.managers, manager) {
			return true
		}
	}
	return false
}

// The types below are the parts that the kinds have in common. They name only the fields that matter,
// so that the rest is never decoded.

type metadata struct {
	Namespace, Name, ResourceVersion string
	DeletionTimestamp                *metav1.Time
	OwnerReferences                  []struct {
		Kind, Name string
		Controller bool
	}
	// A struct would also match keys in another letter case.
	Annotations map[string]string
}

type reference struct{ APIVersion, Kind, Name string }

type conditions []struct {
	Type   string
	Status metav1.ConditionStatus
}

func (cs conditions) has(conditionType string, status metav1.ConditionStatus) bool {
	for _, c := range cs {
		if c.Type == conditionType {
			return c.Status == status
		}
	}
	return false
}

// newWatched returns an entry with no autoscaler if the reference can name no workload.
func newWatched(kind string, meta metadata, target reference) *watched {
	w := &watched{}
	w.Namespace, w.Name, w.ResourceVersion = meta.Namespace, meta.Name, meta.ResourceVersion
	if gv, err := schema.ParseGroupVersion(target.APIVersion); err == nil && target.Name != "" {
		w.autoscaler = &Autoscaler{
			Kind: kind, Name: meta.Name, Mode: meta.Annotations["replicaguard.io/mode"],
			Target: Target{Group: gv.Group, Kind: target.Kind, Namespace: meta.Namespace, Name: target.Name},
		}
	}
	return w
}
