package guard

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"replicaguard.io/replicaguard/internal/kube"
	"replicaguard.io/replicaguard/internal/manifest"
)

// Pods is the resource.
var Pods = kube.Resource("", "v1", "pods")

// LiveWorkload is a Deployment, StatefulSet or DaemonSet as the API server has it.
type LiveWorkload struct {
	ID Workload `json:"-"`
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

// GetWorkload reads one from the server.
func GetWorkload(ctx context.Context, client *kube.Client, id Workload) (*LiveWorkload, error) {
	live := &LiveWorkload{ID: id}
	if err := client.Get(ctx, id.Ref(), &live.JSON); err != nil {
		return nil, err
	}
	return live, json.Unmarshal(live.JSON, live)
}

// Template returns a copy of the workload's pod template that can be edited.
func (l *LiveWorkload) Template() (*Template, error) {
	stream, err := manifest.Parse(manifest.File{Data: l.JSON})
	if err != nil {
		return nil, err
	}
	objects, err := stream.Objects()
	if err != nil {
		return nil, err
	}
	template := TemplateIn(objects[0])
	return template, template.Read()
}

// Injection is the outcome of LiveWorkload.Inject.
type Injection struct {
	*Template
	Settings Settings
	Objects  Objects
}

// Inject is Template.Inject on a copy of the workload's pod template.
func (l *LiveWorkload) Inject(overrides Overrides) (Injection, error) {
	template, err := l.Template()
	if err != nil {
		return Injection{}, err
	}
	settings, objects, err := template.Inject(overrides)
	return Injection{template, settings, objects}, err
}

// templateSettings returns nil if the pod template has no guard.
func (l *LiveWorkload) templateSettings() (*Settings, error) {
	template, err := l.Template()
	if err != nil {
		return nil, fmt.Errorf("read the pod template of %s: %w", l.ID.Title(), err)
	}
	settings := template.Settings()
	if settings != nil {
		settings.Into = IntoTemplate
	}
	return settings, nil
}

// Account is the service account of a pod in a namespace, as NAMESPACE/NAME.
func Account(namespace string, pod corev1.PodSpec) string {
	return namespace + "/" + cmp.Or(pod.ServiceAccountName, "default")
}

// Account is that of its pods.
func (l *LiveWorkload) Account() string { return Account(l.Namespace, l.Spec.Template.Spec) }

// Desired is the number of pods that it should have.
func (l *LiveWorkload) Desired() int32 { return l.Spec.Replicas + l.Status.DesiredNumberScheduled }

// Observed reports whether its status is about its present spec.
func (l *LiveWorkload) Observed() bool { return l.Status.ObservedGeneration >= l.Generation }

// Updated reports whether its controller has made all the pods of the present template.
func (l *LiveWorkload) Updated() bool {
	return l.Observed() && l.Status.UpdatedReplicas+l.Status.UpdatedNumberScheduled >= l.Desired()
}

// RestartedAt is the annotation with which kubectl rollout restart replaces pods.
const RestartedAt = "kubectl.kubernetes.io/restartedAt"

// WouldKeep reports whether one of its pods is neither ending nor from before the last restart.
func (l *LiveWorkload) WouldKeep(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && pod.Annotations[RestartedAt] == l.Spec.Template.Annotations[RestartedAt]
}

// RolloutStatus says what its controller has yet to do, or returns "". Old pods may still be running then.
func (l *LiveWorkload) RolloutStatus() string {
	updated := l.Status.UpdatedReplicas + l.Status.UpdatedNumberScheduled
	available := l.Status.AvailableReplicas + l.Status.NumberAvailable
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

// RolloutBlocker says why a new pod template would not reach all of its pods, or returns "".
func (l *LiveWorkload) RolloutBlocker() string {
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

// ReplicaFailure is the server's reason for not creating a Deployment's pods, or "".
func (l *LiveWorkload) ReplicaFailure() string {
	failure := meta.FindStatusCondition(l.Status.Conditions, string(appsv1.DeploymentReplicaFailure))
	if failure == nil || failure.Status != metav1.ConditionTrue || !l.Observed() {
		return ""
	}
	return failure.Message
}

// DryRunPod returns the pod that the server would admit if the workload's controller made one from a template.
func (l *LiveWorkload) DryRunPod(
	ctx context.Context, client *kube.Client, from corev1.PodTemplateSpec,
) (*corev1.Pod, error) {
	template := from.DeepCopy()
	pod := &corev1.Pod{Spec: template.Spec}
	pod.Labels, pod.Annotations = template.Labels, template.Annotations
	owner := metav1.OwnerReference{APIVersion: "apps/v1", Kind: l.ID.Kind, Name: l.Name, UID: l.UID}
	owner.Controller = new(true)
	if l.ID.Kind == "Deployment" {
		const hash = "dryrun"
		metav1.SetMetaDataLabel(&pod.ObjectMeta, appsv1.DefaultDeploymentUniqueLabelKey, hash)
		owner.Kind, owner.Name = "ReplicaSet", l.Name+"-"+hash
	}
	pod.GenerateName, pod.OwnerReferences = owner.Name+"-", []metav1.OwnerReference{owner}
	// A StatefulSet's controller adds these volumes, which its containers mount.
	for _, claim := range l.Spec.VolumeClaimTemplates {
		volume := corev1.Volume{Name: claim.Name}
		volume.PersistentVolumeClaim = &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name}
		pod.Spec.Volumes = append(pod.Spec.Volumes, volume)
	}
	admitted := new(corev1.Pod)
	err := client.DryRun().Create(ctx, Pods.In(l.Namespace), pod, admitted)
	return admitted, err
}
