package integration

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"replicaguard.io/replicaguard/internal/cli/guards"
	"replicaguard.io/replicaguard/internal/cli/status"
)

const (
	intoPods     = "pods"
	intoTemplate = "template"
	routeForAll  = "apiVersion: replicaguard.io/v1alpha1\nkind: Policy\nroutes: [{zero: operator}]\n"

	ownTokenVolume = `automountServiceAccountToken: false
      volumes:
        - name: own
          projected:
            sources:
              - serviceAccountToken: {path: token}
              - configMap: {name: kube-root-ca.crt}
              - downwardAPI: {items: [{path: namespace, fieldRef: {fieldPath: metadata.namespace}}]}`
	ownTokenMount = "volumeMounts: [{name: own, mountPath: /var/run/secrets/kubernetes.io/serviceaccount}]"
)

// ways are the values of --into that the cluster supports. A first install picks the first.
func ways(t testing.TB) []string {
	t.Helper()
	if shared(t).HasAdmissionPolicies() {
		return []string{intoPods, intoTemplate}
	}
	return []string{intoTemplate}
}

func eachWay(t *testing.T, test func(t *testing.T, into string)) {
	t.Helper()
	for _, into := range ways(t) {
		t.Run(into, func(t *testing.T) {
			t.Parallel()
			test(t, into)
		})
	}
}

// guardKinds are the resources that can come with a guard, as kubectl get takes them.
func guardKinds(t testing.TB) string {
	t.Helper()
	const kinds = "roles,rolebindings,configmaps,clusterroles,clusterrolebindings"
	if shared(t).HasAdmissionPolicies() {
		return kinds + ",mutatingadmissionpolicies,mutatingadmissionpolicybindings"
	}
	return kinds
}

// idleScene has an operator whose pods are made and marked ready, but never run.
type idleScene struct {
	*testing.T
	namespace string
}

func newIdleScene(t *testing.T, manifests string) idleScene {
	t.Helper()
	s := idleScene{t, idleOperator(t, manifests)}
	runPods(t, s.namespace)
	s.pod()
	return s
}

func (s idleScene) kubectl(args ...string) string {
	s.Helper()
	return kubectl(s, shared(s).Kubeconfig, append(args, "-n", s.namespace)...)
}

// exits runs replicaguard, and returns both of its outputs.
func (s idleScene) exits(status int, args ...string) string {
	s.Helper()
	result := runAsAdmin(s, append(args, "-n", s.namespace)...)
	require.Equal(s, status, result.exit, "%v\n%s%s", args, result.stderr, result.stdout)
	return result.stderr + result.stdout
}

// install does not wait for proof, which a pod that never runs cannot give.
func (s idleScene) install(flags ...string) string {
	s.Helper()
	output := s.exits(0, append([]string{"install", "operator", "--wait=false"}, flags...)...)
	s.pod()
	return output
}

// pod waits until the operator's rollout is done, and returns its one pod.
func (s idleScene) pod() corev1.Pod {
	s.Helper()
	var pods *corev1.PodList
	eventually(s, func(collect *assert.CollectT) {
		d := s.operator()
		require.Equal(collect, d.Generation, d.Status.ObservedGeneration)
		require.Equal(collect, [3]int32{1, 1, 1},
			[3]int32{d.Status.Replicas, d.Status.UpdatedReplicas, d.Status.ReadyReplicas})
		var err error
		pods, err = shared(s).Client.CoreV1().Pods(s.namespace).List(s.Context(), metav1.ListOptions{})
		require.NoError(collect, err)
		require.Len(collect, pods.Items, 1)
		require.Nil(collect, pods.Items[0].DeletionTimestamp)
	})
	return pods.Items[0]
}

func (s idleScene) operator() *appsv1.Deployment {
	s.Helper()
	d, err := shared(s).Client.AppsV1().Deployments(s.namespace).Get(s.Context(), "operator", metav1.GetOptions{})
	require.NoError(s, err)
	return d
}

// editTemplate replaces text in the JSON of the operator's pod template.
func (s idleScene) editTemplate(old, replacement string) {
	s.Helper()
	template := asJSON(s, s.operator().Spec.Template)
	require.Contains(s, template, old)
	s.patchTemplate(`{"op":"replace","path":"/spec/template","value":` + strings.ReplaceAll(template, old,
		replacement) + `}`)
}

func (s idleScene) patchTemplate(operations ...string) {
	s.Helper()
	s.kubectl("patch", "deployment", "operator", "--type=json", "-p", "["+strings.Join(operations, ",")+"]")
	s.pod()
}

func (s idleScene) admissionName() string {
	return "replicaguard." + s.namespace + ".deployment.operator"
}

// loseGuard takes away what adds the sidecar to pods.
func (s idleScene) loseGuard(into string) {
	s.Helper()
	if into == intoPods {
		s.kubectl("delete", "mutatingadmissionpolicies", s.admissionName())
		return
	}
	kubectlOn(s, operatorManifests("", ""), "replace", "-n", s.namespace)
	s.pod()
}

// rowIn is what status says of the one operator in a namespace.
func rowIn(t testing.TB, namespace string) guards.Row {
	t.Helper()
	result := runAsAdmin(t, "status", "-o", "json", "-n", namespace)
	var reports status.Reports
	require.NoError(t, json.Unmarshal([]byte(result.stdout), &reports), result.stderr)
	require.Len(t, reports.Operators, 1)
	return reports.Operators[0]
}

func asJSON(t testing.TB, value any) string {
	t.Helper()
	encoded, err := json.Marshal(value)
	require.NoError(t, err)
	return string(encoded)
}
