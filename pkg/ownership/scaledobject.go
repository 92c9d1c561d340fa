package ownership

import (
	"cmp"
	"encoding/json"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

const scaledObject = "ScaledObject"

// The annotations that pause a ScaledObject.
const (
	pausedAnnotation         = "autoscaling.keda.sh/paused"
	pausedReplicasAnnotation = "autoscaling.keda.sh/paused-replicas"
	pausedScaleOutAnnotation = "autoscaling.keda.sh/paused-scale-out"
)

var scaledObjectKind = AutoscalerKind{
	Name:     scaledObject,
	Resource: schema.GroupVersionResource{Group: "keda.sh", Version: "v1alpha1", Resource: "scaledobjects"},
	Optional: true,
	managers: []string{"keda*"},
	decode:   decodeScaledObject,
}

type kedaObject struct {
	Metadata metadata
	Spec     struct {
		ScaleTargetRef                   reference
		MinReplicaCount, MaxReplicaCount int64
		IdleReplicaCount                 *int64
		Fallback                         *struct{ Replicas int64 }
	}
	Status struct {
		Conditions conditions
		Health     map[string]struct{ Status string }
	}
}

func decodeScaledObject(data []byte) (*watched, error) {
	var object kedaObject
	if err := json.Unmarshal(data, &object); err != nil {
		return nil, err
	}
	target := object.Spec.ScaleTargetRef
	target.APIVersion, target.Kind = cmp.Or(target.APIVersion, "apps/v1"), cmp.Or(target.Kind, "Deployment")
	w := newWatched(scaledObject, object.Metadata, target)
	// KEDA stops scaling when it sees the deletion, which its finalizer then holds up.
	if object.Metadata.DeletionTimestamp != nil {
		w.autoscaler = nil
	}
	if a := w.autoscaler; a != nil {
		a.MinReplicas, a.MaxReplicas = object.Spec.MinReplicaCount, cmp.Or(object.Spec.MaxReplicaCount, 100)
		a.ClaimsZero = object.claimsZero()
		a.UndoesZero = object.undoesZero()
		a.Paused, a.PausedAtNonzero = object.paused(), object.pausedAtNonzero()
	}
	return w, nil
}

// claimsZero is true if a person told KEDA to stay at 0, or if KEDA will bring the workload back by itself.
// The Paused condition is no help: it is also true under paused-scale-in, where KEDA goes on waking workloads.
func (o *kedaObject) claimsZero() bool {
	if replicas, stated := o.Metadata.Annotations[pausedReplicasAnnotation]; stated {
		count, err := strconv.Atoi(replicas)
		return err == nil && count == 0
	}
	if o.isTrue(pausedScaleOutAnnotation) {
		return true
	}
	// A pause stops the polling, and leaves Active as it last was.
	if o.isTrue(pausedAnnotation) {
		return false
	}
	mayIdle := o.Spec.MinReplicaCount == 0 || o.Spec.IdleReplicaCount != nil && *o.Spec.IdleReplicaCount == 0
	return mayIdle && o.Status.Conditions.has("Active", metav1.ConditionFalse) && !o.broken()
}

// undoesZero is true if KEDA would scale the workload up from 0 at its next poll.
func (o *kedaObject) undoesZero() bool {
	if o.paused() {
		return false
	}
	state := o.Status.Conditions
	// One active trigger is enough, even if another one fails.
	if state.has("Active", metav1.ConditionTrue) {
		return !state.has("Ready", metav1.ConditionFalse)
	}
	keepsMinimum := o.Spec.MinReplicaCount > 0 && o.Spec.IdleReplicaCount == nil
	return keepsMinimum && state.has("Ready", metav1.ConditionTrue) && !o.broken()
}

func (o *kedaObject) paused() bool {
	_, pausedAtCount := o.Metadata.Annotations[pausedReplicasAnnotation]
	return pausedAtCount || o.isTrue(pausedAnnotation) || o.isTrue(pausedScaleOutAnnotation)
}

func (o *kedaObject) pausedAtNonzero() bool {
	count, err := strconv.Atoi(o.Metadata.Annotations[pausedReplicasAnnotation])
	return err == nil && count > 0
}

// isTrue reads an annotation as KEDA does: a value that is no boolean counts as true.
func (o *kedaObject) isTrue(annotation string) bool {
	value, stated := o.Metadata.Annotations[annotation]
	on, err := strconv.ParseBool(value)
	return stated && (on || err != nil)
}

// broken tells a failing trigger from an idle one. KEDA says Active=False of both.
func (o *kedaObject) broken() bool {
	state, fallback := o.Status.Conditions, o.Spec.Fallback
	switch {
	case state.has("Ready", metav1.ConditionFalse):
		return true
	case fallback != nil && fallback.Replicas == 0:
		// A person asked for 0 in just this case.
		return false
	}
	// With a fallback, Ready never turns false. Without one, health is not kept up to date.
	for _, trigger := range o.Status.Health {
		if fallback != nil && trigger.Status == "Failing" {
			return true
		}
	}
	return state.has("Fallback", metav1.ConditionTrue) || state.has("Ready", metav1.ConditionUnknown)
}
