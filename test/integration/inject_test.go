package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	guardImage  = "example.com/replicaguard:v1"
	clientImage = "example.com/operator:v1"
)

// operatorManifests passes the restricted level, and states no namespace, like many charts.
func operatorManifests(podFields, containerFields string) string {
	return fmt.Sprintf(`apiVersion: v1
kind: ServiceAccount
metadata: {name: operator}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: operator}
spec:
  selector: {matchLabels: {app: operator}}
  template:
    metadata: {labels: {app: operator}}
    spec:
      serviceAccountName: operator
      %s
      containers:
        - name: manager
          image: %s
          %s
          readinessProbe: {httpGet: {path: /ready, port: 8080}}
          securityContext:
            runAsUser: 1000
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
`, podFields, clientImage, containerFields)
}

// injected pipes manifests through `replicaguard inject`.
func injected(t testing.TB, manifests string, args ...string) string {
	t.Helper()
	cmd := replicaguardCommand(t, append([]string{"inject", "-f", "-"}, args...)...)
	cmd.Stdin = strings.NewReader(manifests)
	result := runCommand(t, cmd)
	require.Zero(t, result.exit, result.stderr)
	return result.stdout
}

// sidecarFlags asks for the kind of sidecar that the cluster supports.
func sidecarFlags(t testing.TB, more ...string) []string {
	t.Helper()
	if !shared(t).AtLeast(29) {
		more = append(more, "--legacy-sidecar")
	}
	return append(more, "--image", guardImage)
}

func savedAs(t testing.TB, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// kubectlOn runs a kubectl command on manifests, as the cluster's admin.
func kubectlOn(t testing.TB, manifests string, args ...string) string {
	t.Helper()
	return kubectl(t, shared(t).Kubeconfig, append(args, "-f", savedAs(t, "manifests.yaml", manifests))...)
}

// restrictedNamespace refuses pods that fall short of the restricted Pod Security level.
func restrictedNamespace(t testing.TB) string {
	t.Helper()
	namespace := newNamespace(t)
	kubectl(t, shared(t).Kubeconfig, "label", "namespace", namespace, "pod-security.kubernetes.io/enforce=restricted")
	return namespace
}

// admittedPod waits for the pod that the controllers make of a Deployment.
func admittedPod(t testing.TB, namespace, selector string) (pod *corev1.Pod) {
	t.Helper()
	eventually(t, func(collect *assert.CollectT) {
		_, err := shared(t).Client.CoreV1().ConfigMaps(namespace).Get(t.Context(), "kube-root-ca.crt", metav1.GetOptions{})
		require.NoError(collect, err)
		pods, err := shared(t).Client.CoreV1().Pods(namespace).List(t.Context(), metav1.ListOptions{LabelSelector: selector})
		require.NoError(collect, err)
		require.NotEmpty(collect, pods.Items, "no pod was admitted")
		pod = &pods.Items[0]
	})
	return pod
}

// rightsOf lists what the server lets an account do in a namespace, as "verb resource.group [name]".
func rightsOf(t testing.TB, home, name, namespace string) []string {
	t.Helper()
	account, err := shared(t).Account(t.Context(), home, name)
	require.NoError(t, err)
	review, err := clientFor(t, account.Config).AuthorizationV1().SelfSubjectRulesReviews().Create(t.Context(),
		&authorizationv1.SelfSubjectRulesReview{Spec: authorizationv1.SelfSubjectRulesReviewSpec{Namespace: namespace}}, metav1.CreateOptions{})
	require.NoError(t, err)
	var rights []string
	for _, rule := range review.Status.ResourceRules {
		for _, verb := range rule.Verbs {
			right := verb + " " + strings.Join(rule.Resources, ",") + "." + strings.Join(rule.APIGroups, ",")
			rights = append(rights, strings.Join(append([]string{right}, rule.ResourceNames...), " "))
		}
	}
	for _, rule := range review.Status.NonResourceRules {
		rights = append(rights, fmt.Sprint(rule.Verbs, rule.NonResourceURLs))
	}
	return rights
}

var (
	namespacedGuardRights = []string{
		"list horizontalpodautoscalers.autoscaling", "watch horizontalpodautoscalers.autoscaling",
		"list scaledobjects.keda.sh", "watch scaledobjects.keda.sh", "create events.", "patch events.",
	}
	clusterGuardRights = append([]string{"get customresourcedefinitions.apiextensions.k8s.io"}, namespacedGuardRights...)
)

func recordRights(deployment string) []string {
	record := " configmaps. " + deployment + "-replicaguard-record"
	return []string{"get" + record, "watch" + record, "create" + record, "patch" + record, "get deployments.apps " + deployment}
}

// awaitGain waits until an account has exactly these rights beyond those of one with no binding.
func awaitGain(t testing.TB, home, name, namespace string, want []string) {
	t.Helper()
	eventually(t, func(collect *assert.CollectT) {
		assert.ElementsMatch(collect, slices.Concat(rightsOf(t, home, "unbound", namespace), want), rightsOf(t, home, name, namespace))
	})
}

func TestInjectGrantsOnlyTheGuardsRights(t *testing.T) {
	t.Parallel()
	home, watched := newNamespace(t), newNamespace(t)
	newAccount(t, home, "unbound")
	manifests := operatorManifests("", "")

	limited := injected(t, manifests, sidecarFlags(t, "-n", home, "--watch-namespace", watched)...)
	kubectlOn(t, manifests, "apply", "-n", home)
	kubectlOn(t, injected(t, manifests, sidecarFlags(t, "-n", home, "--watch-namespace", watched, "-o", "resources")...), "apply")
	awaitGain(t, home, "operator", watched, namespacedGuardRights)
	awaitGain(t, home, "operator", home, recordRights("operator"))

	kubectlOn(t, injected(t, limited, "--reverse", "-n", home, "-o", "resources"), "delete", "--ignore-not-found")
	awaitGain(t, home, "operator", watched, nil)

	kubectlOn(t, injected(t, manifests, sidecarFlags(t, "-n", home)...), "apply", "-n", home)
	awaitGain(t, home, "operator", watched, clusterGuardRights)
}

func TestPatchGuardsAnInstalledOperatorAndItsReverseRestoresIt(t *testing.T) {
	t.Parallel()
	namespace := restrictedNamespace(t)
	admin := shared(t).Kubeconfig
	kubectlOn(t, operatorManifests("", "env: [{name: A, value: b}]"), "apply", "-n", namespace)
	template := func() corev1.PodTemplateSpec {
		live, err := shared(t).Client.AppsV1().Deployments(namespace).Get(t.Context(), "operator", metav1.GetOptions{})
		require.NoError(t, err)
		return live.Spec.Template
	}
	patch := func(args ...string) {
		live := kubectl(t, admin, "get", "deployment", "operator", "-n", namespace, "-o", "yaml")
		file := savedAs(t, "patch.yaml", injected(t, live, append(args, "-o", "patch")...))
		kubectl(t, admin, "patch", "deployment", "operator", "-n", namespace, "--patch-file", file)
	}
	original := template()

	patch("--image", guardImage, "--legacy-sidecar", "--audit")
	assert.Equal(t, "replicaguard", template().Spec.Containers[0].Name, "a legacy sidecar starts first")

	want := template()
	want.Spec.InitContainers[0].Image, want.Spec.Containers[0].Image = guardImage+".1", guardImage+".1"
	patch("--image", guardImage+".1")
	assert.Equal(t, want, template(), "an upgrade changes the image alone")

	patch(sidecarFlags(t, "--via", "kubeconfig")...)
	patch("--gateway", "gateway.example", "--reset")
	patch("--reverse")
	assert.Equal(t, original, template())
}

func TestInjectPrintsNothingWhenItFails(t *testing.T) {
	t.Parallel()
	file := savedAs(t, "broken.yaml", operatorManifests("", "")+"---\nkind: [\n")
	result := runCommand(t, replicaguardCommand(t, "inject", "-f", file, "-n", "ops", "--image", guardImage))
	assert.Equal(t, 1, result.exit)
	assert.Empty(t, result.stdout)
	assert.Contains(t, result.stderr, "line 27")
}
