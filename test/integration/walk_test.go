package integration

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"

	"replicaguard.io/replicaguard/internal/cli/scan"
	"replicaguard.io/replicaguard/internal/cli/status"
	"replicaguard.io/replicaguard/internal/evidence"
	"replicaguard.io/replicaguard/test/cluster"
)

// walker is an operator of one Deployment, in its broken and in its fixed release.
type walker struct {
	config                   *rest.Config
	manager, namespace, name string
}

// overwrite sends the whole Deployment with a count of 2.
func (o walker) overwrite(t *testing.T) {
	t.Helper()
	desired := cluster.Deployment(o.namespace, o.name, 2)
	desired.OwnerReferences = []metav1.OwnerReference{{APIVersion: "shop.example.com/v1", Kind: "Shop", Name: "main", UID: types.UID(o.namespace), Controller: new(true)}}
	_, err := clientFor(t, o.config).AppsV1().Deployments(o.namespace).Update(t.Context(), desired, metav1.UpdateOptions{FieldManager: o.manager})
	require.NoError(t, err)
}

// amend reads the Deployment and sends it back with one change, so it states whatever count it read.
func (o walker) amend(t *testing.T) {
	t.Helper()
	client := clientFor(t, o.config).AppsV1().Deployments(o.namespace)
	require.NoError(t, retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		live, err := client.Get(t.Context(), o.name, metav1.GetOptions{})
		require.NoError(t, err)
		live.Spec.MinReadySeconds++
		_, err = client.Update(t.Context(), live, metav1.UpdateOptions{FieldManager: o.manager})
		return err
	}))
}

func statusOf(t *testing.T, args ...string) status.Report {
	t.Helper()
	result := runAsAdmin(t, append([]string{"status", "-o", "json"}, args...)...)
	require.Zero(t, result.exit, result.stderr)
	reports := decodeOutput[status.Reports](t, result)
	require.Len(t, reports.Guards, 1)
	return reports.Guards[0]
}

func verdictsOf(report status.Report) map[string]evidence.Verdict {
	verdicts := map[string]evidence.Verdict{}
	for _, operator := range report.Operators {
		_, name, _ := strings.Cut(operator.Caller, "/")
		verdicts[name] = operator.Verdict
	}
	return verdicts
}

// awaitEvent waits until a namespace has exactly one Event of a reason, with a count.
func awaitEvent(t *testing.T, namespace, reason string, count int32) (event corev1.Event) {
	t.Helper()
	eventually(t, func(collect *assert.CollectT) {
		events, err := shared(t).Client.CoreV1().Events(namespace).List(t.Context(), metav1.ListOptions{FieldSelector: "reason=" + reason})
		require.NoError(collect, err)
		require.Len(collect, events.Items, 1)
		event = events.Items[0]
		assert.Equal(collect, count, event.Count)
	})
	return event
}

func metricsOf(t *testing.T, proxy *cluster.Proxy) string {
	t.Helper()
	metrics, err := proxy.Get(t.Context(), "/metrics")
	require.NoError(t, err)
	return metrics
}

func TestWalkFromFindingAFightToRetiringTheGuard(t *testing.T) {
	t.Parallel()
	namespace := newNamespace(t)
	operator := func(name, workload string) walker {
		createUnder(t, name, namespace, workload)
		return walker{newAccount(t, namespace, name, cluster.Rule("apps", "deployments", "get,update")).Config, name, namespace, workload}
	}
	legacy, calm := operator("legacy", "web"), operator("calm", "api")

	// Find.
	moveByHPA(t, namespace, "web", 5)
	moveByHPA(t, namespace, "api", 5)
	legacy.overwrite(t)
	calm.amend(t)
	found := runAsAdmin(t, "scan", "-n", namespace, "-o", "json")
	assert.Equal(t, 2, found.exit)
	result := decodeOutput[scan.Result](t, found)
	require.Equal(t, map[string]string{"web": "fight legacy", "api": "calm"}, scanned(result))
	assert.Equal(t, "Shop/main", result.Workloads[1].Owner)

	// Try.
	policyIn := func(mode string) []byte {
		return fmt.Appendf(nil, "apiVersion: replicaguard.io/v1alpha1\nkind: Policy\nroutes: [{serviceAccounts: [%[1]s/legacy, %[1]s/calm, %[1]s/absent], mode: %s}]\n", namespace, mode)
	}
	policyFile := savedAs(t, "policy.yaml", string(policyIn("audit")))
	proxy := startProxy(t, "--policy", policyFile, "--namespace", namespace)
	assert.Contains(t, runAsAdmin(t, "status", "--admin", proxy.Admin).stdout, "No traffic has come at all")
	legacy.config, calm.config = proxy.Route(legacy.config), proxy.Route(calm.config)
	_, err := clientFor(t, calm.config).AppsV1().Deployments(namespace).Get(t.Context(), "api", metav1.GetOptions{})
	require.NoError(t, err)
	history := watchCount(t, deployments, namespace, "web")
	moveByHPA(t, namespace, "web", 5)
	legacy.overwrite(t)
	assert.Equal(t, []int32{2, 5, 2}, countsOf(t, history), "audit mode changes nothing")
	assert.Contains(t, awaitEvent(t, namespace, "WouldHaveKeptReplicas", 1).Message, "would have kept spec.replicas at 5")

	// Enforce.
	require.NoError(t, os.WriteFile(policyFile, policyIn("enforce"), 0o600))
	eventually(t, func(t *assert.CollectT) { assert.Contains(t, proxy.Log(), "policy reloaded") })
	moveByHPA(t, namespace, "web", 6)
	const corrections = 7
	for range corrections {
		legacy.overwrite(t)
	}
	assert.Equal(t, []int32{2, 5, 2, 6}, countsOf(t, history))

	// See.
	awaitEvent(t, namespace, "KeptReplicas", corrections)
	assert.Regexp(t, `KeptReplicas .*\(x7 over .* Kept spec.replicas at 6 for HorizontalPodAutoscaler/web; `+namespace+`/legacy asked for 2`,
		kubectl(t, shared(t).Kubeconfig, "describe", "deployment", "web", "-n", namespace))
	for mode, count := range map[string]int{"enforce": corrections, "audit": 1} {
		assert.Contains(t, metricsOf(t, proxy), fmt.Sprintf("replicaguard_corrections_total{caller=\"%s/legacy\",mode=%q} %d\n", namespace, mode, count))
	}
	assert.Equal(t, corrections, strings.Count(proxy.Log(), `"msg":"corrected write"`))
	assert.Regexp(t, `deployment/web +hpa/web +\S+/legacy +enforce +8 +7 \(would have: 1\) +2 +6 `, runAsAdmin(t, "status", "--admin", proxy.Admin).stdout)
	verdicts := func(period string) map[string]evidence.Verdict {
		return verdictsOf(statusOf(t, "--admin", proxy.Admin, "--period", period))
	}
	assert.Equal(t, map[string]evidence.Verdict{"legacy": evidence.StillNeeded, "calm": evidence.TooEarly, "absent": evidence.TooEarly}, verdicts("1ms"))

	// Retire. The fixed release's first write only matches, which proves nothing.
	legacy.amend(t)
	assert.Equal(t, evidence.StillNeeded, verdicts("1ms")["legacy"])
	moveByHPA(t, namespace, "web", 4)
	legacy.amend(t)
	assert.Equal(t, evidence.TooEarly, verdicts("24h")["legacy"])
	assert.Equal(t, map[string]evidence.Verdict{"legacy": evidence.SafeToRemove, "calm": evidence.TooEarly, "absent": evidence.TooEarly}, verdicts("1ms"))
	assert.Zero(t, runAsAdmin(t, "scan", "-n", namespace).exit)

	// A restart clears the memory, and the verdict with it.
	require.NoError(t, proxy.Stop())
	require.NoError(t, proxy.Start(t.Context()))
	require.NoError(t, proxy.WaitReady(t.Context()))
	assert.Equal(t, evidence.TooEarly, verdicts("1ms")["legacy"])
}
