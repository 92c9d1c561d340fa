package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"replicaguard.io/replicaguard/internal/cli/scan"
	"replicaguard.io/replicaguard/test/cluster"
)

func TestScanSeesAnOperatorWriteZeroUnderAnActiveScaledObject(t *testing.T) {
	t.Parallel()
	c := kedaCluster(t)
	workloads := c.Client.AppsV1().Deployments("default")
	write := func(manager, name string, count int, subresources ...string) {
		patch := fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, count)
		options := metav1.PatchOptions{FieldManager: manager}
		_, err := workloads.Patch(t.Context(), name, types.MergePatchType, patch, options, subresources...)
		require.NoError(t, err)
	}
	edit := func(path, patch string) {
		request := c.Client.RESTClient().Patch(types.MergePatchType).AbsPath(scaledObjects, path)
		require.NoError(t, request.Param("fieldManager", "keda").Body([]byte(patch)).Do(t.Context()).Error())
	}
	const status = `{"status":{"conditions":[{"type":"Ready","status":"True"},{"type":"Active","status":%q}]}}`
	for _, name := range []string{"before", "patched", "scaled", "idled", "shut-down", "last"} {
		_, err := workloads.Create(t.Context(), cluster.Deployment("default", name, 2), metav1.CreateOptions{})
		require.NoError(t, err)
		object := fmt.Appendf(nil, `{"apiVersion":"keda.sh/v1alpha1","kind":"ScaledObject",
			"metadata":{"name":%q},"spec":{"scaleTargetRef":{"name":%[1]q}}}`, name)
		require.NoError(t, c.Client.RESTClient().Post().AbsPath(scaledObjects).Body(object).Do(t.Context()).Error())
		edit(name+"/status", fmt.Sprintf(status, "True"))
		write("keda", name, 3, "scale")
	}
	write("operator", "before", 0)
	watching := startScan(t, c.Kubeconfig, "default", "-o", "json")

	// KEDA scales first, and says that it is idle second. An operator may also pause it second.
	write("keda", "idled", 0, "scale")
	edit("idled/status", fmt.Sprintf(status, "False"))
	write("operator", "shut-down", 0)
	edit("shut-down", `{"metadata":{"annotations":{"autoscaling.keda.sh/paused":"true"}}}`)
	for range 3 {
		write("operator", "patched", 0)
		write("keda", "patched", 1, "scale")
		write("operator", "scaled", 0, "scale")
		write("keda", "scaled", 1, "scale")
	}
	// This reset shows that the watch has seen all that came before.
	write("operator", "last", 2)
	watching.await(t, "deployment/last")
	output := watching.stop(t)

	assert.Equal(t, 2, output.exit, output.stderr)
	assert.Equal(t, 3, strings.Count(output.stderr, "operator changed deployment/patched"), output.stderr)
	assert.Equal(t, map[string]string{
		"before": "suspect operator", "patched": "fight operator", "scaled": "fight",
		"idled": "calm", "shut-down": "calm", "last": "fight operator",
	}, scanned(decodeOutput[scan.Result](t, output)))
}

func TestThePolicyThatScanPrintsEndsAFightOverZero(t *testing.T) {
	t.Parallel()
	namespace := newNamespace(t)
	operator := newAccount(t, namespace, "operator", allRights)
	atZero := strings.Replace(stagedDeployment, "replicas: 2", "replicas: 0", 1)
	uncounted := strings.Replace(stagedDeployment, "replicas: 2,", "", 1)
	const toZero, toThree = `{spec: {replicas: 0}}`, `{spec: {replicas: 3}}`
	scale := []string{"scale"}
	// Each has a scan of its own, since the policy for one could settle another by chance.
	for name, staged := range map[string]stagedFight{
		"puts-zero":           {object: atZero, patch: toThree, subresource: scale},
		"applies-zero":        {object: atZero, applies: true, patch: toThree},
		"puts-over-zero":      {object: stagedDeployment, patch: toZero},
		"applies-over-zero":   {object: stagedDeployment, applies: true, patch: toZero, subresource: scale},
		"drops-a-stated-zero": {object: uncounted, patch: toZero},
	} {
		staged.resource, staged.rival, staged.field = deployments, "tuner", []string{"spec", "replicas"}
		f := fighters{staged, t, namespace, name}
		f.reconcile(operator.Config)
		watching := startScan(t, shared(t).Kubeconfig, namespace)
		for range 3 {
			require.True(t, f.flips(operator.Config), "%s, unguarded", name)
		}
		watching.await(t, "/spec/replicas 3 times")
		output := watching.stop(t)
		require.Equal(t, 2, output.exit, output.stderr)

		printed := output.stdout[strings.Index(output.stdout, "\napiVersion:")+1:]
		proxy := startProxy(t, "--policy", savedAs(t, "policy.yaml", printed))
		for range 3 {
			assert.False(t, f.flips(proxy.Route(operator.Config)), "%s, guarded by\n%s", name, printed)
		}
	}
}
