package integration

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"replicaguard.io/replicaguard/internal/cli/check"
	"replicaguard.io/replicaguard/test/cluster"
)

func TestCheckWantsTheRightToReadAWriteBackOwner(t *testing.T) {
	t.Parallel()
	namespace := newNamespace(t)
	newAccount(t, namespace, "operator",
		cluster.Rule("apps", "deployments", "get,patch"), cluster.Rule("batch", "jobs", "patch"))
	const route = "- serviceAccounts: [%s/operator]\n  writeBack: [{owner: Job.batch, path: /spec/parallelism}]\n"
	policy := policyFileWith(t, route, namespace)

	exit, failed, messages := checked(t, check.Failed, "--policy", policy, "--watch-namespace", namespace)

	assert.Equal(t, 2, exit)
	require.Len(t, failed, 1, messages)
	assert.Contains(t, messages, "operator may not get jobs.batch in namespace "+namespace+", so writeBack fails")
}

func TestAnOperatorThatBypassesItsSidecarIsReportedWhateverItsArguments(t *testing.T) {
	t.Parallel()
	home := newNamespace(t)
	runPods(t, home)
	manifests := operatorManifests("", "args: [--redis-master=cache:6379]")
	guarded := injected(t, manifests, sidecarFlags(t, "-n", home, "--watch-namespace", home)...)
	// A chart's upgrade has taken out the variable that points the operator at the sidecar.
	kubectlOn(t, strings.ReplaceAll(guarded, "KUBERNETES_SERVICE_HOST", "UNRELATED"), "apply", "-n", home)
	proxy := startProxy(t, "--namespace", home)
	shared(t).Kubelet.Forward(home, awaitRunningPods(t, home, "app=operator", 1)[0], guardAdminPort, proxy.Admin)

	exit, _, messages := checked(t, check.Failed, "-n", home)

	assert.Equal(t, 2, exit)
	assert.Contains(t, messages, "KUBERNETES_SERVICE_HOST is gone from the pod template")
}
