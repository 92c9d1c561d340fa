package ownership

import (
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

const horizontalPodAutoscaler = "HorizontalPodAutoscaler"

var hpaKind = AutoscalerKind{
	Name:     horizontalPodAutoscaler,
	Resource: schema.GroupVersionResource{Group: "autoscaling", Version: "v2", Resource: "horizontalpodautoscalers"},
	// A manager is named after its program. k3s, MicroK8s and GKE run the controller in one of their own.
	managers: []string{"kube-controller-manager", "k3s", "kubelite", "vpa-recommender"},
	decode:   decodeHPA,
}

func decodeHPA(data []byte) (*watched, error) {
	var hpa struct {
		Metadata metadata
		Spec     struct {
			ScaleTargetRef           reference
			MinReplicas, MaxReplicas int64
		}
		Status struct {
			DesiredReplicas int64
			LastScaleTime   metav1.Time
			Conditions      conditions
		}
	}
	hpa.Spec.MinReplicas = 1 // the API's default
	if err := json.Unmarshal(data, &hpa); err != nil {
		return nil, err
	}
	// The controller goes on scaling while a finalizer holds an HPA, so a deletionTimestamp changes nothing.
	w := newWatched(horizontalPodAutoscaler, hpa.Metadata, hpa.Spec.ScaleTargetRef)
	if a := w.autoscaler; a != nil {
		a.MinReplicas, a.MaxReplicas = hpa.Spec.MinReplicas, hpa.Spec.MaxReplicas
		a.MayScaleToZero = hpa.Spec.MinReplicas == 0
		a.DesiredReplicas = hpa.Status.DesiredReplicas
		a.LastScale = hpa.Status.LastScaleTime.Time
		a.ClaimsZero = hpa.Status.Conditions.has("ScaledToZero", metav1.ConditionTrue)
		for i, ref := range hpa.Metadata.OwnerReferences {
			if i == 0 || ref.Controller {
				a.owner = owner{ref.Kind, ref.Name}
			}
		}
	}
	return w, nil
}
