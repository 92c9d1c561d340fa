package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"replicaguard.io/replicaguard/internal/cli/guards"
	"replicaguard.io/replicaguard/internal/cli/scan"
	"replicaguard.io/replicaguard/internal/policy"
	"replicaguard.io/replicaguard/test/cluster"
)

// awaitScalings waits until the Events about objects of a name have said something so many times.
func awaitScalings(t *testing.T, namespace, name, words string, want int32) {
	t.Helper()
	eventually(t, func(collect *assert.CollectT) {
		events, err := shared(t).Client.CoreV1().Events(namespace).List(t.Context(), metav1.ListOptions{FieldSelector: "involvedObject.name=" + name})
		require.NoError(collect, err)
		var times int32
		for _, event := range events.Items {
			// The Warning for a scale that lost a conflict names the new size too.
			if event.Type == corev1.EventTypeNormal && strings.Contains(event.Message, words) {
				times += event.Count
			}
		}
		assert.GreaterOrEqual(collect, times, want)
	})
}

// loseTwice has the real HPA undo two resets of a Deployment, and so leaves the HPA as the only manager of the count.
func loseTwice(t *testing.T, namespace, name string, reset func()) {
	t.Helper()
	createHPA(t, cluster.HPA(namespace, name, 4, 10))
	awaitScalings(t, namespace, name, "New size: 4", 1)
	for i := range int32(2) {
		reset()
		awaitScalings(t, namespace, name, "New size: 4", i+2)
	}
}

func TestScanReadsAFightFromEventsAndNothingElse(t *testing.T) {
	t.Parallel()
	const resetting = `{"spec":{"replicas":2}}`
	scenes := map[string]struct {
		play func(t *testing.T, namespace string)
		want string
	}{
		"an operator": {func(t *testing.T, namespace string) {
			loseTwice(t, namespace, "web", func() { patchUnder(t, "operator", namespace, "web", resetting) })
		}, "fight operator"},
		"an operator that sets only the count and a label": {func(t *testing.T, namespace string) {
			pass := 0
			loseTwice(t, namespace, "web", func() {
				pass++
				patchUnder(t, "sizer", namespace, "web", fmt.Sprintf(`{"metadata":{"labels":{"pass":"%d"}},"spec":{"replicas":2}}`, pass))
			})
		}, "suspect sizer"},
		"kubectl scale": {func(t *testing.T, namespace string) {
			loseTwice(t, namespace, "web", func() { patchUnder(t, "kubectl", namespace, "web", resetting, "scale") })
		}, "suspect"},
		"autoscaling up and down": {func(t *testing.T, namespace string) {
			createHPA(t, cluster.HPA(namespace, "web", 2, 2))
			for i, size := range []int{5, 3, 5, 3, 5} {
				kubectl(t, shared(t).Kubeconfig, "patch", "hpa", "web", "-n", namespace, "-p", fmt.Sprintf(`{"spec":{"minReplicas":%d,"maxReplicas":%[1]d}}`, size))
				// The operator writes all the while, and leaves the count alone.
				patchUnder(t, "operator", namespace, "web", fmt.Sprintf(`{"spec":{"revisionHistoryLimit":%d}}`, 20+i))
				awaitScalings(t, namespace, "web", fmt.Sprint("New size: ", size), int32(i/2+1))
			}
			awaitScalings(t, namespace, "web", "Scaled down", 2)
		}, "calm"},
		"rollouts back and forth": {func(t *testing.T, namespace string) {
			runPods(t, namespace)
			createHPA(t, cluster.HPA(namespace, "web", 3, 10))
			awaitScalings(t, namespace, "web", "New size: 3", 1)
			for _, release := range []string{"a", "b", "a"} {
				patchUnder(t, "operator", namespace, "web", `{"spec":{"template":{"metadata":{"annotations":{"release":"`+release+`"}}}}}`)
				awaitRollout(t, namespace, "web", 3)
			}
			kubectl(t, shared(t).Kubeconfig, "patch", "hpa", "web", "-n", namespace, "-p", `{"spec":{"minReplicas":4}}`)
			awaitScalings(t, namespace, "web", "New size: 4", 1)
			awaitScalings(t, namespace, "web", " to 4", 1)
		}, "calm"},
	}
	for name, scene := range scenes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			namespace := newNamespace(t)
			createUnder(t, "operator", namespace, "web")
			scene.play(t, namespace)

			output := runAsAdmin(t, "scan", "-n", namespace, "-o", "json")

			assert.Equal(t, map[string]string{"web": scene.want}, scanned(decodeOutput[scan.Result](t, output)), output.stdout)
			assert.Equal(t, scene.want == "calm", output.exit == 0, output.stderr)
		})
	}
}

func TestScanLeadsFromAFightToItsGuard(t *testing.T) {
	t.Parallel()
	namespace, home := newNamespace(t), newNamespace(t)
	runPods(t, home)
	manifests := operatorManifests("", "")
	kubectlOn(t, manifests, "apply", "-n", home)
	kubectl(t, shared(t).Kubeconfig, "annotate", "deployment", "operator", "-n", home, "meta.helm.sh/release-name=shop", "meta.helm.sh/release-namespace="+home)
	account, err := shared(t).Account(t.Context(), home, "operator")
	require.NoError(t, err)
	grant(t, account, namespace, cluster.Rule("apps", "deployments", "get,update"), cluster.Rule("shop.example.com", "shops", "list,watch"))
	operator := walker{account.Config, "manager", namespace, "web"}
	createUnder(t, operator.manager, namespace, "web")
	loseTwice(t, namespace, "web", func() { operator.overwrite(t) })
	scanAs := func(args ...string) (*scan.Workload, scan.Result, int) {
		output := runAsAdmin(t, append([]string{"scan", "-n", namespace, "-o", "json"}, args...)...)
		result := decodeOutput[scan.Result](t, output)
		require.Len(t, result.Workloads, 1)
		return result.Workloads[0], result, output.exit
	}

	found := runAsAdmin(t, "scan", "-n", namespace)
	assert.Equal(t, 2, found.exit, found.stderr)
	assert.Contains(t, found.stdout, fmt.Sprintf("\n  Operator: deployment/operator in %s, managed by Helm release %[1]s/shop.\n", home))
	assert.True(t, strings.HasSuffix(found.stdout, "\n  replicaguard install operator -n "+home+" --image IMAGE --kubeconfig "+shared(t).Kubeconfig+"\n"))

	viewer := newAccount(t, namespace, "viewer", cluster.Rule("apps", "deployments", "list"), cluster.Rule("autoscaling", "horizontalpodautoscalers", "list"))
	web, result, exit := scanAs("--as", viewer.User())
	assert.Zero(t, exit)
	assert.Equal(t, scan.Calm, web.State)
	assert.Regexp(t, `scaling Events.*missing the permission to list events .* guards .*missing the permission to list pods`, result.Notes)

	grant(t, viewer, namespace, cluster.Rule("", "events", "list"))
	web, result, exit = scanAs("--as", viewer.User())
	assert.Equal(t, 2, exit)
	assert.Nil(t, web.OperatorWorkload)
	assert.Contains(t, fmt.Sprint(result.Notes), "left out RBAC in the search for operators: missing the permission to list clusterroles")

	printed := found.stdout[strings.LastIndex(found.stdout, "replicaguard install"):]
	installed := runCommand(t, replicaguardCommand(t, append(strings.Fields(strings.Replace(printed, "IMAGE", guardImage, 1))[1:], "--wait=false")...))
	require.Zero(t, installed.exit, installed.stdout+installed.stderr)
	awaitRollout(t, home, "operator", 1)
	var pod string
	eventually(t, func(collect *assert.CollectT) {
		pods, err := shared(t).Client.CoreV1().Pods(home).List(t.Context(), metav1.ListOptions{FieldSelector: "status.phase=" + string(corev1.PodRunning)})
		require.NoError(collect, err)
		require.Len(collect, pods.Items, 1)
		pod = pods.Items[0].Name
	})
	guardIn := func(mode policy.Mode) {
		proxy := startProxy(t, "--namespace", namespace, "--service-account", account.String(), "--mode", string(mode))
		_, err := clientFor(t, proxy.Route(account.Config)).AppsV1().Deployments(namespace).Get(t.Context(), "web", metav1.GetOptions{})
		require.NoError(t, err)
		shared(t).Kubelet.Forward(home, pod, guardAdminPort, proxy.Admin)
	}

	guardIn(policy.Audit)
	web, _, exit = scanAs()
	assert.Equal(t, 2, exit)
	require.NotNil(t, web.Guard)
	assert.Equal(t, guards.Audit, web.Guard.State)

	guardIn(policy.Enforce)
	guarded := runAsAdmin(t, "scan", "-n", namespace)
	assert.Zero(t, guarded.exit, "the Events are from before the guard")
	assert.Regexp(t, `deployment/web .* Shop/main +`+home+`/operator +calm\n`, guarded.stdout)

	if shared(t).HasAdmissionPolicies() {
		idleScene{t, home}.loseGuard(intoPods)
	} else {
		kubectlOn(t, manifests, "replace", "-n", home)
	}
	lost := runAsAdmin(t, "scan", "-n", namespace)
	assert.Equal(t, 2, lost.exit, lost.stderr)
	assert.Regexp(t, home+`/operator \(lost\) +fight\n`, lost.stdout)
	assert.True(t, strings.HasSuffix(lost.stdout, strings.Replace(printed, " --image IMAGE", "", 1)), lost.stdout)
}
