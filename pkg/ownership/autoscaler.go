package ownership

import (
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Autoscaler is the little that is kept of a HorizontalPodAutoscaler or a ScaledObject.
type Autoscaler struct {
	Kind, Name string
	Target     Target
	// Mode is its replicaguard.io/mode annotation, not validated.
	Mode string
	// MinReplicas and MaxReplicas are its range, with its kind's defaults.
	MinReplicas, MaxReplicas int64
	// ClaimsZero says that a count of 0 is its own: it will end that by itself, or a person told it to stay there.
	ClaimsZero bool
	// UndoesZero says that it would scale the workload up again if someone else set the count to 0.
	// A plain HPA does nothing at 0.
	UndoesZero bool
	// MayScaleToZero says that it is an HPA with minReplicas 0. That scales first and sets ScaledToZero
	// second, so a count of 0 may be its own while ClaimsZero is still false.
	MayScaleToZero bool
	// Paused says that a person told it to stop scaling, or to stop scaling out.
	Paused bool
	// PausedAtNonzero says that a person told it to hold the workload at a count above 0.
	PausedAtNonzero bool
	// DesiredReplicas is status.desiredReplicas of the HPA that it is or scales through. It is 0 if there is none.
	DesiredReplicas int64
	// LastScale is when it last changed the count. It is zero if that is not known.
	LastScale time.Time

	// owner made this HPA. If that is an autoscaler, it speaks for the HPA.
	owner owner
}

type owner struct{ kind, name string }

// Target is a workload as an autoscaler refers to it. The version plays no part.
type Target struct {
	Group, Kind, Namespace, Name string
}

// is matches as the HPA controller's REST mapper does.
func (t Target) is(kind string) bool { return t.Kind == kind || t.Kind == strings.ToLower(kind) }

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
	w := &watched{ObjectMeta: metav1.ObjectMeta{Namespace: meta.Namespace, Name: meta.Name, ResourceVersion: meta.ResourceVersion}}
	if gv, err := schema.ParseGroupVersion(target.APIVersion); err == nil && target.Name != "" {
		w.autoscaler = &Autoscaler{
			Kind: kind, Name: meta.Name, Mode: meta.Annotations["replicaguard.io/mode"],
			Target: Target{Group: gv.Group, Kind: target.Kind, Namespace: meta.Namespace, Name: target.Name},
		}
	}
	return w
}
