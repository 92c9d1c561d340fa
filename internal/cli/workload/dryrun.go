package workload

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"replicaguard.io/replicaguard/internal/kube"
)

// Pods is the resource.
var Pods = kube.Resource("", "v1", "pods")

// DryRunPod returns the pod that the server would admit if the workload's controller made one from a template.
func (l *Live) DryRunPod(ctx context.Context, client *kube.Client, from corev1.PodTemplateSpec) (*corev1.Pod, error) {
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
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: claim.Name, VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name},
		}})
	}
	admitted := new(corev1.Pod)
	err := client.DryRun().Create(ctx, Pods.In(l.Namespace), pod, admitted)
	return admitted, err
}
