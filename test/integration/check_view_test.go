package integration

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"replicaguard.io/replicaguard/internal/cli/check"
	"replicaguard.io/replicaguard/test/cluster"
)

func TestCheckSaysThatWriteBackWinsOverTheView(t *testing.T) {
	t.Parallel()
	const writeBack = "writeBack: [{owner: Shop.example.com, names: ['*-web'], path: /spec/size}]"
	policy := policyFileWith(t, "- {view: asked}\n- {view: asked, %[1]s}\n- {view: live, %[1]s}\n- {%[1]s}\n", writeBack)

	exit, warnings, messages := checked(t, check.Warning, "--offline", "--policy", policy)
	assert.Zero(t, exit)
	require.Len(t, warnings, 1, messages)
	assert.Contains(t, messages, "routes[1] has both view: asked and writeBack; writeBack wins on workloads named *-web whose owner is Shop.example.com")

	_, warnings, messages = checked(t, check.Warning, "--offline", "--policy", policy, "--view", "asked")
	require.Len(t, warnings, 2, messages)
	assert.Contains(t, warnings[1].Message, "routes[3] has both")

	assert.Regexp(t, `--view: .*live.*asked`, runAsAdmin(t, "check", "--view", "true").stderr)
}

func TestCheckAsksForTheRightsThatTheViewNeeds(t *testing.T) {
	t.Parallel()
	namespace := newNamespace(t)
	newAccount(t, namespace, "putter", cluster.Rule("apps", "deployments,statefulsets", "get,update"))
	newAccount(t, namespace, "scaler", cluster.Rule("apps", "deployments/scale", "get,update"))
	lacking := func(route string, args ...string) (lacks []check.Finding, messages string) {
		policy := policyFileWith(t, "- {serviceAccounts: [%[1]s/putter, %[1]s/scaler], %s}\n", namespace, route)
		exit, warnings, _ := checked(t, check.Warning, append(args, "--policy", policy, "--watch-namespace", namespace)...)
		assert.Zero(t, exit)
		for _, warning := range warnings {
			if warning.Check == "operator's rights" {
				lacks, messages = append(lacks, warning), messages+warning.Message+"\n"
			}
		}
		return lacks, messages
	}

	for _, route := range []string{"view: live", "view: auto", "view: asked, mode: audit"} {
		_, messages := lacking(route)
		assert.Empty(t, messages, route)
	}
	_, messages := lacking("viewResources: [statefulsets.apps]", "--view", "asked")
	assert.Empty(t, messages, "the annotation can be written by an update")

	lacks, messages := lacking("view: asked")
	require.Len(t, lacks, 1, messages)
	assert.Contains(t, messages, "scaler may not get and patch deployments.apps in namespace "+namespace+", so the view")

	for _, finding := range lacks {
		for _, command := range finding.Commands {
			kubectl(t, shared(t).Kubeconfig, strings.Fields(command)[1:]...)
		}
	}
	eventually(t, func(collect *assert.CollectT) {
		_, messages := lacking("view: asked")
		assert.Empty(collect, messages)
	})
}
