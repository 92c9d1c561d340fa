//go:build node

package node_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"replicaguard.io/replicaguard/test/node"
)

// ownToken is the volume with which a chart that turns automountServiceAccountToken off mounts a token.
const ownToken = `
name: own
projected:
  sources:
    - serviceAccountToken: {path: token}
    - configMap: {name: kube-root-ca.crt}
    - downwardAPI: {items: [{path: namespace, fieldRef: {fieldPath: metadata.namespace}}]}`

// chartVersions returns an operator with variables, volumes and mounts, and the same one with none.
func (s *scenario) chartVersions(automount bool) (withLists, noLists *appsv1.Deployment) {
	s.Helper()
	manifests := s.manifests(operator{client: goClient, user: 1000, args: []string{"--in-cluster"}})
	require.NoError(s, yaml.Unmarshal([]byte(manifests), &noLists))
	noLists.Spec.Template.Spec.AutomountServiceAccountToken = &automount

	withLists = noLists.DeepCopy()
	pod := &withLists.Spec.Template.Spec
	container := &pod.Containers[0]
	container.Env = []corev1.EnvVar{{Name: "LEVEL", Value: "info"}}
	container.VolumeMounts = []corev1.VolumeMount{{Name: "cache", MountPath: "/cache"}}
	pod.Volumes = []corev1.Volume{{Name: "cache"}}
	if !automount {
		var token corev1.Volume
		require.NoError(s, yaml.Unmarshal([]byte(ownToken), &token))
		pod.Volumes = append(pod.Volumes, token)
		container.VolumeMounts = append(container.VolumeMounts,
			corev1.VolumeMount{Name: token.Name, MountPath: "/var/run/secrets/kubernetes.io/serviceaccount"})
	}
	return withLists, noLists
}

// upgrade releases a chart that holds operator, and returns the pod that it ends with.
func (s *scenario) upgrade(operator *appsv1.Deployment, flags ...string) *corev1.Pod {
	s.Helper()
	manifests, err := yaml.Marshal(operator)
	require.NoError(s, err)
	chart := chartOf(s.T, string(manifests))
	helm(s.T, append([]string{"upgrade", "--install", "shop", chart, "-n", s.namespace}, flags...)...)
	kubectl(s.T, "", "rollout", "status", "deployment/operator", "-n", s.namespace)
	return onlyPod(s.T, s.namespace)
}

func TestAdmissionGuardsNewPodsThroughHelmUpgradesAndNoOtherPods(t *testing.T) {
	t.Parallel()
	require.True(t, shared.HasAdmissionPolicies(), "this test needs Kubernetes 1.34 or later")
	for name, automount := range map[string]bool{"token from the server": true, "no automount": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScenario(t, "restricted")
			withLists, noLists := s.chartVersions(automount)
			s.upgrade(withLists)
			s.assertFights()

			s.exits(0, "install operator -n "+s.namespace+" --image "+node.GuardImage)
			s.assertGuarded()
			created := kubectl(t, "", "get", "events", "-n", s.namespace, "-o", "name",
				"--field-selector", "reason=SuccessfulCreate")
			assert.Len(t, strings.Fields(created), 2, "the first pod, and one restart")

			changed, renamed := withLists.DeepCopy(), noLists.DeepCopy()
			changed.Spec.Template.Spec.Containers[0].Env[0].Value = "debug"
			renamed.Spec.Template.Spec.Containers[0].Name = "renamed"
			previous := onlyPod(t, s.namespace)
			for _, step := range []struct {
				name     string
				operator *appsv1.Deployment
				flags    []string
			}{
				{"a plain upgrade", changed, nil},
				{"no lists", noLists, nil},
				{"a renamed container", renamed, nil},
				{"a forced replace", withLists, forceReplace(t)},
			} {
				pod := s.upgrade(step.operator, step.flags...)
				require.NotEqual(t, previous.UID, pod.UID, "%s made no new pod", step.name)
				s.awaitWrites()
				s.assertCountHeld()
				t.Logf("guarded after %s", step.name)
				previous = pod
			}
			s.exits(0, "check -n "+s.namespace)
			s.assertOtherPodsAreUntouched(withLists)
		})
	}
}

// assertOtherPodsAreUntouched runs a Job and a second Deployment with the operator's account and labels.
func (s *scenario) assertOtherPodsAreUntouched(operator *appsv1.Deployment) {
	s.Helper()
	operatorPod := onlyPod(s.T, s.namespace)

	sibling := operator.DeepCopy()
	sibling.Name = "operator-sibling"
	sibling.Spec.Template.Spec.Containers[0].Args = []string{"--in-cluster", "--lead=false", "--quick"}
	_, err := shared.Client.AppsV1().Deployments(s.namespace).Create(s.Context(), sibling, metav1.CreateOptions{})
	require.NoError(s, err)

	job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: "operator"}}
	job.Spec.Template = *operator.Spec.Template.DeepCopy()
	job.Spec.Template.Spec.RestartPolicy = corev1.RestartPolicyNever
	job.Spec.Template.Spec.Containers[0].Image = node.GuardImage
	job.Spec.Template.Spec.Containers[0].Args = []string{"version"}
	_, err = shared.Client.BatchV1().Jobs(s.namespace).Create(s.Context(), job, metav1.CreateOptions{})
	require.NoError(s, err)

	kubectl(s.T, "", "rollout", "status", "deployment/"+sibling.Name, "-n", s.namespace)
	kubectl(s.T, "", "wait", "job/operator", "--for=condition=Complete", "--timeout="+node.Patience.String(),
		"-n", s.namespace)
	pods := podsIn(s.T, s.namespace)
	require.Len(s, pods, 3)
	for _, pod := range pods {
		spec, err := yaml.Marshal(pod.Spec)
		require.NoError(s, err)
		isOperator := pod.UID == operatorPod.UID
		assert.Equal(s, isOperator, len(pod.Spec.InitContainers) > 0, "the sidecar in %s", pod.Name)
		assert.Equal(s, isOperator, strings.Contains(string(spec), "KUBERNETES_SERVICE_HOST"), "in %s", pod.Name)
	}
}
