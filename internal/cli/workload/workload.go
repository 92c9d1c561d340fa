// Package workload reads a Deployment, StatefulSet or DaemonSet as one type, and says how its rollout stands.
package workload

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"replicaguard.io/replicaguard/internal/guard"
	"replicaguard.io/replicaguard/internal/kube"
)

// Live is a workload as the API server has it.
type Live struct {
	ID guard.Workload `json:"-"`
	// JSON is all of it, with the fields that this build does not know.
	JSON json.RawMessage `json:"-"`

	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Replicas             int32
		Paused               bool
		Selector             *metav1.LabelSelector
		Template             corev1.PodTemplateSpec
		VolumeClaimTemplates []metav1.PartialObjectMetadata
		Strategy             appsv1.DeploymentStrategy
		UpdateStrategy       struct {
			Type          string
			RollingUpdate struct{ Partition int32 }
		}
	}
	Status struct {
		ObservedGeneration                                              int64
		UpdatedReplicas, AvailableReplicas                              int32
		DesiredNumberScheduled, UpdatedNumberScheduled, NumberAvailable int32
		UpdateRevision                                                  string
		Conditions                                                      []metav1.Condition
	}
}

// Read gets one from the server.
func Read(ctx context.Context, client *kube.Client, id guard.Workload) (*Live, error) {
	live := &Live{ID: id}
	if err := client.Get(ctx, id.Ref(), &live.JSON); err != nil {
		return nil, err
	}
	return live, json.Unmarshal(live.JSON, live)
}

// Account is the service account of a pod in a namespace, as NAMESPACE/NAME.
func Account(namespace string, pod corev1.PodSpec) string {
	return namespace + "/" + cmp.Or(pod.ServiceAccountName, "default")
}

// Account is that of its pods.
func (l *Live) Account() string { return Account(l.Namespace, l.Spec.Template.Spec) }

// Desired is the number of pods that it should have.
func (l *Live) Desired() int32 { return l.Spec.Replicas + l.Status.DesiredNumberScheduled }

// Observed reports whether its status is about its present spec.
func (l *Live) Observed() bool { return l.Status.ObservedGeneration >= l.Generation }

// Updated reports whether its controller has made all the pods of the present template.
func (l *Live) Updated() bool {
	return l.Observed() && l.Status.UpdatedReplicas+l.Status.UpdatedNumberScheduled >= l.Desired()
}

// RestartedAt is the annotation with which kubectl rollout restart replaces pods.
const RestartedAt = "kubectl.kubernetes.io/restartedAt"

// WouldKeep reports whether one of its pods is neither ending nor from before the last restart.
func (l *Live) WouldKeep(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && pod.Annotations[RestartedAt] == l.Spec.Template.Annotations[RestartedAt]
}

// Rollout says what its controller has yet to do, or nothing. Old pods may outlast that.
func (l *Live) Rollout() string {
	updated, available := l.Status.UpdatedReplicas+l.Status.UpdatedNumberScheduled, l.Status.AvailableReplicas+l.Status.NumberAvailable
	switch {
	case !l.Observed():
		return "the rollout has not begun"
	case updated < l.Desired():
		return fmt.Sprintf("%d of %d pods are updated", updated, l.Desired())
	case available < l.Desired():
		return fmt.Sprintf("%d of %d pods are available", available, l.Desired())
	}
	return ""
}

// Held says why a new pod template would not reach all of its pods, or nothing.
func (l *Live) Held() string {
	switch {
	case l.Spec.Paused:
		return "its rollout is paused"
	case l.Spec.UpdateStrategy.Type == string(appsv1.OnDeleteStatefulSetStrategyType):
		return "its updateStrategy is OnDelete"
	case l.Spec.UpdateStrategy.RollingUpdate.Partition > 0:
		return "its updateStrategy has a partition"
	}
	return ""
}

// Refusal is the server's reason for not creating a Deployment's pods, or nothing.
func (l *Live) Refusal() string {
	i := slices.IndexFunc(l.Status.Conditions, func(c metav1.Condition) bool {
		return c.Type == string(appsv1.DeploymentReplicaFailure) && c.Status == metav1.ConditionTrue
	})
	if i < 0 || !l.Observed() {
		return ""
	}
	return l.Status.Conditions[i].Message
}
