package integration

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"replicaguard.io/replicaguard/internal/cli/scan"
	"replicaguard.io/replicaguard/test/cluster"
)

// runAsAdmin runs a command of replicaguard against the shared cluster.
func runAsAdmin(t testing.TB, args ...string) commandResult {
	t.Helper()
	return runCommand(t, replicaguardCommand(t, append(args, "--kubeconfig", shared(t).Kubeconfig)...))
}

func decodeOutput[T any](t *testing.T, result commandResult) (value T) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(result.stdout), &value), "%s%s", result.stdout, result.stderr)
	return value
}

// scanned sums a scan up as "STATE WRITERS" for each workload.
func scanned(result scan.Result) map[string]string {
	states := map[string]string{}
	for _, workload := range result.Workloads {
		states[workload.Name] = strings.TrimSpace(string(workload.State) + " " + strings.Join(workload.Writers, ","))
	}
	return states
}

// createUnder creates a Deployment with a count of 2 under a field manager.
func createUnder(t *testing.T, manager, namespace, name string) {
	t.Helper()
	_, err := shared(t).Client.AppsV1().Deployments(namespace).Create(t.Context(), cluster.Deployment(namespace, name, 2), metav1.CreateOptions{FieldManager: manager})
	require.NoError(t, err)
}

func patchUnder(t *testing.T, manager, namespace, name, patch string, subresources ...string) {
	t.Helper()
	_, err := shared(t).Client.AppsV1().Deployments(namespace).
		Patch(t.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{FieldManager: manager}, subresources...)
	require.NoError(t, err)
}

// moveByHPA has the real controller move a count to a bound of its HPA, and then leaves the HPA
// a range in which it sits still, as one with metrics does between two scales.
func moveByHPA(t *testing.T, namespace, name string, count int32) {
	t.Helper()
	hpas := shared(t).Client.AutoscalingV2().HorizontalPodAutoscalers(namespace)
	apply := func(hpa *autoscalingv2.HorizontalPodAutoscaler) {
		patch, err := json.Marshal(hpa)
		require.NoError(t, err)
		_, err = hpas.Patch(t.Context(), name, types.ApplyPatchType, patch, metav1.PatchOptions{FieldManager: "test", Force: new(true)})
		require.NoError(t, err)
	}
	await := func(check func(*assert.CollectT, autoscalingv2.HorizontalPodAutoscalerStatus)) {
		eventually(t, func(collect *assert.CollectT) {
			hpa, err := hpas.Get(t.Context(), name, metav1.GetOptions{})
			require.NoError(collect, err)
			check(collect, hpa.Status)
		})
	}
	apply(cluster.HPA(namespace, name, count, count))
	awaitReplicas(t, namespace, name, count)
	await(func(t *assert.CollectT, status autoscalingv2.HorizontalPodAutoscalerStatus) {
		assert.NotNil(t, status.LastScaleTime)
	})
	// The controller's complaint about a metric of a new name shows that it has seen the new range.
	still, metric := cluster.HPA(namespace, name, 1, 10), fmt.Sprint("still-", time.Now().UnixNano())
	still.Spec.Metrics = []autoscalingv2.MetricSpec{{Type: autoscalingv2.PodsMetricSourceType, Pods: &autoscalingv2.PodsMetricSource{
		Metric: autoscalingv2.MetricIdentifier{Name: metric},
		Target: autoscalingv2.MetricTarget{Type: autoscalingv2.AverageValueMetricType, AverageValue: new(resource.MustParse("1"))},
	}}}
	apply(still)
	await(func(t *assert.CollectT, status autoscalingv2.HorizontalPodAutoscalerStatus) {
		assert.Contains(t, fmt.Sprint(status.Conditions), metric)
	})
}

func TestScanWeighsTheFieldManagersOfTheCount(t *testing.T) {
	t.Parallel()
	namespace := newNamespace(t)
	const odd = "odd 'name' $(x)"
	for _, name := range []string{"fought", "taken-over", "by-hand", "fresh", "rewritten", "unscaled"} {
		createUnder(t, "creator", namespace, name)
	}
	for _, name := range []string{"fought", "taken-over", "by-hand"} {
		moveByHPA(t, namespace, name, 4)
	}
	for _, name := range []string{"fresh", "rewritten", "applied", "missing"} {
		createHPA(t, cluster.HPA(namespace, name, 1, 10))
	}
	unscalable := cluster.HPA(namespace, "unscalable", 1, 10)
	unscalable.Spec.ScaleTargetRef = autoscalingv2.CrossVersionObjectReference{APIVersion: "apps/v1", Kind: "DaemonSet", Name: "\x1b[2J"}
	createHPA(t, unscalable)
	patchUnder(t, odd, namespace, "fought", `{"spec":{"replicas":2}}`)
	patchUnder(t, "kubectl", namespace, "by-hand", `{"spec":{"replicas":3}}`, "scale")
	patchUnder(t, "creator", namespace, "rewritten", `{"spec":{"minReadySeconds":1}}`)
	applied, err := json.Marshal(cluster.Deployment(namespace, "applied", 2))
	require.NoError(t, err)
	_, err = shared(t).Client.AppsV1().Deployments(namespace).Patch(t.Context(), "applied", types.ApplyPatchType, applied, metav1.PatchOptions{FieldManager: "applier"})
	require.NoError(t, err)

	result := runAsAdmin(t, "scan", "-n", namespace, "-o", "json")

	assert.Equal(t, 2, result.exit, result.stderr)
	assert.Equal(t, map[string]string{
		"fought": "fight " + odd, "taken-over": "calm", "by-hand": "untested kubectl", "fresh": "untested creator",
		"rewritten": "suspect creator", "applied": "suspect applier", "missing": "unknown", "\x1b[2J": "unknown",
	}, scanned(decodeOutput[scan.Result](t, result)))

	var fromYAML scan.Result
	require.NoError(t, yaml.UnmarshalStrict([]byte(runAsAdmin(t, "scan", "-n", namespace, "-o", "yaml").stdout), &fromYAML))
	assert.Equal(t, scanned(decodeOutput[scan.Result](t, result)), scanned(fromYAML))

	table := runAsAdmin(t, "scan", "-n", namespace).stdout
	assert.Regexp(t, `deployment/taken-over +hpa/taken-over \(1-10\) +4 +<none> +<none> +calm\n`, table)
	assert.Contains(t, table, `daemonset/\x1b[2J`)
	assert.NotContains(t, table, "\x1b")
	assert.Regexp(t, `\n  replicaguard install NAME -n NAMESPACE --image IMAGE --kubeconfig \S+\n$`, table)
}

func TestScanKnowsAnHPAControllerUnderAnotherName(t *testing.T) {
	t.Parallel()
	namespace := newNamespace(t)
	for name, manager := range map[string]string{"gke": "vpa-recommender", "elsewhere": "hyperscaler", "stranger": "hyperscaler"} {
		createUnder(t, "creator", namespace, name)
		createHPA(t, cluster.HPA(namespace, name, 1, 10))
		patchUnder(t, manager, namespace, name, `{"spec":{"replicas":4}}`, "scale")
	}
	_, err := shared(t).Client.AutoscalingV2().HorizontalPodAutoscalers(namespace).Patch(t.Context(), "elsewhere", types.MergePatchType,
		[]byte(`{"status":{"lastScaleTime":"2026-01-01T00:00:00Z"}}`), metav1.PatchOptions{FieldManager: "hyperscaler"}, "status")
	require.NoError(t, err)

	result := runAsAdmin(t, "scan", "-n", namespace, "-o", "json")

	assert.Zero(t, result.exit, result.stderr)
	assert.Equal(t, map[string]string{"gke": "calm", "elsewhere": "calm", "stranger": "untested hyperscaler"}, scanned(decodeOutput[scan.Result](t, result)))
}

func TestScanWatchCatchesAFightThatTheAutoscalerWins(t *testing.T) {
	t.Parallel()
	namespace := newNamespace(t)
	for _, name := range []string{"fought", "calm"} {
		createUnder(t, "operator", namespace, name)
		createHPA(t, cluster.HPA(namespace, name, 4, 10))
		awaitReplicas(t, namespace, name, 4)
	}
	snapshot := runAsAdmin(t, "scan", "-n", namespace)
	assert.Zero(t, snapshot.exit, snapshot.stderr)
	assert.Contains(t, snapshot.stdout, "replicaguard scan -n "+namespace+" --watch 10m")

	cmd := replicaguardCommand(t, "scan", "-n", namespace, "--watch", "10m", "-o", "json", "--kubeconfig", shared(t).Kubeconfig)
	var stdout strings.Builder
	cmd.Stdout = &stdout
	stderr, err := cmd.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	notes := linesOf(stderr)
	require.Contains(t, receive(t, notes), "Watching for resets")
	patchUnder(t, "operator", namespace, "calm", `{"spec":{"minReadySeconds":1}}`)
	for range 2 {
		patchUnder(t, "operator", namespace, "fought", `{"spec":{"replicas":2}}`)
		assert.Contains(t, receive(t, notes), "operator changed deployment/fought in "+namespace+" from 4 to 2")
		awaitReplicas(t, namespace, "fought", 4)
	}
	require.NoError(t, cmd.Process.Signal(os.Interrupt))
	assert.EqualError(t, cmd.Wait(), "exit status 2")

	result := decodeOutput[scan.Result](t, commandResult{stdout: stdout.String()})
	assert.Equal(t, map[string]string{"fought": "fight operator", "calm": "calm"}, scanned(result))
	assert.Equal(t, 2, result.Workloads[1].Resets)
}

func TestScanNamesAMissingRightAndPrintsTheRest(t *testing.T) {
	t.Parallel()
	namespace := newNamespace(t)
	createUnder(t, "creator", namespace, "web")
	createHPA(t, cluster.HPA(namespace, "web", 1, 10))
	database := cluster.HPA(namespace, "db", 1, 10)
	database.Spec.ScaleTargetRef.Kind = "StatefulSet"
	createHPA(t, database)
	reader := newAccount(t, namespace, "reader", cluster.Rule("apps", "deployments", "list"),
		cluster.Rule("autoscaling", "horizontalpodautoscalers", "list"), cluster.Rule("keda.sh", "scaledobjects", "list"))
	kubeconfig := kubeconfigFor(t, reader.Config, namespace)

	result := runCommand(t, replicaguardCommand(t, "scan", "--kubeconfig", kubeconfig, "--watch", "1m"))
	assert.Equal(t, 1, result.exit)
	assert.Regexp(t, `deployment/web .* creator .* untested\n`, result.stdout)
	assert.Contains(t, result.stdout, "missing the permission to list statefulsets.apps in namespace "+namespace)
	assert.Contains(t, result.stdout, "missing the permission to watch deployments.apps in namespace "+namespace)

	result = runCommand(t, replicaguardCommand(t, "scan", "--kubeconfig", kubeconfig, "-A"))
	assert.Equal(t, 1, result.exit)
	assert.Contains(t, result.stderr, "missing the permission to list horizontalpodautoscalers.autoscaling across the cluster")
}

func TestScanFollowsPagesAndOnlyReads(t *testing.T) {
	t.Parallel()
	namespace := newNamespace(t)
	for i := range 3 {
		createUnder(t, "creator", namespace, fmt.Sprint("web-", i))
		createHPA(t, cluster.HPA(namespace, fmt.Sprint("web-", i), 1, 10))
	}
	// A relay that shrinks each page to one item saves creating hundreds.
	upstream, err := url.Parse(shared(t).Config.Host)
	require.NoError(t, err)
	transport, err := rest.TransportFor(shared(t).Config)
	require.NoError(t, err)
	var continued atomic.Int32
	relay := httptest.NewServer(&httputil.ReverseProxy{Transport: transport, Rewrite: func(r *httputil.ProxyRequest) {
		// The health of other tests' guards is checked with calls that store nothing.
		path := r.In.URL.Path
		asks := strings.HasSuffix(path, "/portforward") || strings.HasPrefix(path, "/apis/authorization.k8s.io/")
		dryRunPod := strings.HasSuffix(path, "/pods") && r.In.URL.Query().Get("dryRun") == metav1.DryRunAll
		if !asks && !dryRunPod {
			assert.Equal(t, http.MethodGet, r.In.Method, r.In.URL.String())
		}
		r.SetURL(upstream)
		if query := r.In.URL.Query(); query.Has("limit") && strings.Contains(r.In.URL.Path, namespace) {
			query.Set("limit", "1")
			r.Out.URL.RawQuery = query.Encode()
			if query.Get("continue") != "" {
				continued.Add(1)
			}
		}
	}})
	defer relay.Close()

	result := runCommand(t, replicaguardCommand(t, "scan", "-o", "json", "--kubeconfig", kubeconfigFor(t, &rest.Config{Host: relay.URL}, namespace)))

	assert.Zero(t, result.exit, result.stderr)
	assert.Equal(t, map[string]string{"web-0": "untested creator", "web-1": "untested creator", "web-2": "untested creator"}, scanned(decodeOutput[scan.Result](t, result)))
	assert.GreaterOrEqual(t, continued.Load(), int32(4))
}

func TestItWorksAsAKubectlPlugin(t *testing.T) {
	t.Parallel()
	namespace, dir := newNamespace(t), t.TempDir()
	binary, err := cluster.Binary(t.Context())
	require.NoError(t, err)
	for _, name := range []string{"kubectl-replicaguard", "kubectl_complete-replicaguard"} {
		require.NoError(t, os.Symlink(binary, filepath.Join(dir, name)))
	}
	plugin := func(args ...string) string {
		cmd := kubectlCommand(t, "")
		// kubectl looks for a plugin only if no flag comes first.
		cmd.Args = append(cmd.Args[:1], args...)
		cmd.Env = append(cmd.Env, "PATH="+dir, "KUBECONFIG="+shared(t).Kubeconfig)
		result := runCommand(t, cmd)
		require.Zero(t, result.exit, result.stderr)
		return result.stdout
	}

	assert.Contains(t, plugin("replicaguard", "scan", "-n", namespace, "--context", "test"), "\n  kubectl replicaguard scan -A --context test\n")
	assert.Contains(t, plugin("replicaguard", "scan", "--help"), "\n  kubectl replicaguard scan -A\n")
	assert.Contains(t, runAsAdminCompleting(t, "status", "-n", ""), namespace+"\n")
	if shared(t).AtLeast(26) {
		assert.Contains(t, plugin("__complete", "replicaguard", "scan", "-o", ""), "json\nyaml\n")
	}
}

func runAsAdminCompleting(t *testing.T, command string, args ...string) string {
	t.Helper()
	return runCommand(t, replicaguardCommand(t, append([]string{"__complete", command, "--kubeconfig", shared(t).Kubeconfig}, args...)...)).stdout
}

func TestCommandsNameTheCauseAndTheFixOfAnError(t *testing.T) {
	t.Parallel()
	closed, err := cluster.FreeAddress(t.Context())
	require.NoError(t, err)
	unreachable := kubeconfigFor(t, &rest.Config{Host: "https://" + closed}, "default")
	admin := shared(t).Kubeconfig
	for want, args := range map[string][]string{
		`there is no namespace "typo"`:                           {"scan", "--kubeconfig", admin, "-n", "typo"},
		`there is no namespace "a/b"`:                            {"status", "--kubeconfig", admin, "-n", "a/b"},
		`there is no namespace "gone"`:                           {"check", "--kubeconfig", admin, "-n", "gone"},
		"check --kubeconfig and --context":                       {"status", "--kubeconfig", unreachable},
		"scan -n default --kubeconfig " + admin + " --as nobody": {"scan", "--kubeconfig", admin, "-n", "default", "--as", "nobody"},
		"--admin needs a port":                                   {"status", "--admin", "no port"},
		"is no duration":                                         {"scan", "--request-timeout", "soon"},
		"--watch-namespace is empty":                             {"check", "--watch-namespace", ""},
		"--policy is empty":                                      {"check", "--policy", ""},
		"--service-account is empty":                             {"serve", "--service-account", ""},
		`"a.yaml" follows no flag`:                               {"inject", "a.yaml"},
		"Did you mean this?\n  scan\n":                           {"scna"},
		"name a kubeconfig with --kubeconfig":                    {"scan"},
		"cannot use the API server at https://":                  {"scan", "--kubeconfig", unreachable},
		`"missing" does not exist`:                               {"scan", "--kubeconfig", unreachable, "--context", "missing"},
		"use json or yaml":                                       {"scan", "-o", "xml"},
		"--watch must not be negative":                           {"scan", "--watch=-1s"},
		"use --admin":                                            {"status"},
		"connection refused":                                     {"status", "--admin", closed},
		"--period must be positive":                              {"status", "--period=0s"},
		"name a file with --policy":                              {"check", "--offline"},
		"write it as NAMESPACE/NAME":                             {"check", "--guard-account", "guard"},
		"check only the policy with --offline":                   {"check", "--kubeconfig", unreachable},
		"--gateway-ca-file needs --gateway HOST":                 {"check", "--gateway-ca-file", unreachable},
	} {
		result := runCommand(t, replicaguardCommand(t, args...))
		assert.Equal(t, 1, result.exit, args)
		assert.Contains(t, result.stdout+result.stderr, want, args)
	}
}
