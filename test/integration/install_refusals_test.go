package integration

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"replicaguard.io/replicaguard/test/cluster"
)

// idleOperator is a namespace with an operator whose pods never run.
func idleOperator(t *testing.T, manifests string) (namespace string) {
	t.Helper()
	namespace = newNamespace(t)
	newAccount(t, namespace, "operator", cluster.Rule("apps", "deployments", "get,update"))
	kubectlOn(t, strings.ReplaceAll(manifests, "NAMESPACE", namespace), "apply", "-n", namespace)
	return namespace
}

func tracesIn(t *testing.T, namespace string) (traces []string) {
	t.Helper()
	names := kubectl(t, shared(t).Kubeconfig, "get", guardKinds(t), "-n", namespace, "-l",
		"app.kubernetes.io/part-of=replicaguard", "-o", "name")
	for name := range strings.FieldsSeq(names) {
		if strings.Contains(name, namespace) || strings.HasPrefix(name, "configmap/") {
			traces = append(traces, name)
		}
	}
	if strings.Contains(kubectl(t, shared(t).Kubeconfig, "get", "deployments", "-n", namespace, "-o", "jsonpath={.items[*].spec.template}"), "replicaguard") {
		traces = append(traces, "a pod template")
	}
	return traces
}

func TestInstallRefusesBeforeItChangesAnything(t *testing.T) {
	t.Parallel()
	const header = "apiVersion: replicaguard.io/v1alpha1\nkind: Policy\n"
	namespace := idleOperator(t, operatorManifests("", "")+"---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: operator-replicaguard}}\n---\n"+
		strings.NewReplacer("{name: operator}", "{name: paused}", "\nspec:\n", "\nspec:\n  paused: true\n").Replace(operatorManifests("", "")))
	// It may change all of this namespace, and grant nothing outside it.
	tenant := newAccount(t, namespace, "tenant", allRights)
	for line, want := range map[string]string{
		"install":                                "name the operator's workload, or give --all",
		"install operator -A":                    "-A needs --all",
		"install --all --audit":                  "--all changes only the image",
		"install operator --timeout 0":           "--timeout must be positive",
		"install operator --watch-namespace=":    "--watch-namespace is empty",
		"install operator --into both":           "use pods or template",
		"install operator -o yaml":               "--dry-run -o yaml",
		"install absent":                         "there is no deployment/absent",
		"install job/operator":                   "names no Deployment, StatefulSet or DaemonSet",
		"install other/deploy/operator":          "drop -n",
		"install paused --into template":         "its rollout is paused",
		"install operator -c absent":             `it has no container "absent"`,
		"install operator --limits cpu=1m":       "cpu",
		"install operator --via gateway":         "has no ConfigMap replicaguard-ca",
		"install operator --as " + tenant.User(): "across the cluster",
		"install operator --policy " + savedAs(t, "p.yaml", header+"routes: [{}]"):                                  "configmap/operator-replicaguard exists and did not come from replicaguard",
		"install paused --wait=false --policy " + savedAs(t, "p.yaml", header+"routes: [{serviceAccounts: [a/b]}]"): "a check failed, so nothing was changed",
		"uninstall absent":           "there is no deployment/absent",
		"mode operator pass":         "has no guard",
		"mode operator off":          "enforce, audit, pass or resume",
		"mode operator pass --for 0": "--for must be",
	} {
		args := append(strings.Fields(line), "-n", namespace)
		if args[0] == "install" {
			args = append(args, "--image", guardImage)
		}
		result := runAsAdmin(t, args...)
		assert.Equal(t, 1, result.exit, line)
		assert.Contains(t, result.stderr, want, line)
	}
	assert.Empty(t, tracesIn(t, namespace))

	for _, line := range []string{"install operator --image " + guardImage + " --watch-namespace " + namespace, "uninstall operator"} {
		result := runAsAdmin(t, append(strings.Fields(line), "--wait=false", "-n", namespace, "--as", tenant.User())...)
		require.Zero(t, result.exit, result.stderr)
		assert.Equal(t, strings.HasPrefix(line, "install"), len(tracesIn(t, namespace)) > 0, line)
	}
}

func TestInstallWarnsOfAnOutageAndFindsTheRecipe(t *testing.T) {
	t.Parallel()
	manifests := strings.NewReplacer("Deployment\nmetadata: {name: operator}\nspec:\n", "Deployment\nmetadata: {name: my-flagger}\nspec:\n  strategy: {type: Recreate}\n").Replace(operatorManifests("", ""))
	namespace := idleOperator(t, manifests+`---
{apiVersion: v1, kind: Service, metadata: {name: hooks}, spec: {selector: {app: operator}, ports: [{port: 443}]}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: NAMESPACE}
webhooks:
  - {name: defaults.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {service: {namespace: NAMESPACE, name: hooks}}}
`)
	calm := idleOperator(t, operatorManifests("", ""))
	dryRun := func(args ...string) string {
		result := runAsAdmin(t, append([]string{"install", "--image", guardImage, "--dry-run"}, args...)...)
		require.Zero(t, result.exit, result.stderr)
		return result.stderr + result.stdout
	}
	admittedPod(t, namespace, "app=operator")
	output := dryRun("my-flagger", "-n", namespace)
	assert.Contains(t, output, "has the strategy Recreate")
	assert.Contains(t, output, "serves the webhook defaults.example.com")
	assert.Contains(t, output, "using the recipe flagger")
	assert.Contains(t, output, "configmap/my-flagger-replicaguard created")
	assert.NotContains(t, dryRun("my-flagger", "-n", namespace, "--recipe", "none"), "configmap/my-flagger-replicaguard created")

	require.Zero(t, runAsAdmin(t, "install", "my-flagger", "-n", namespace, "--image", guardImage, "--wait=false",
		"--recipe", "none").exit)
	assert.NotContains(t, dryRun("my-flagger", "-n", namespace), "using the recipe", "only a first install picks one")
	assert.Contains(t, dryRun("my-flagger", "-n", namespace, "--reset"), "using the recipe")

	output = dryRun("operator", "-n", calm, "--into", "template")
	assert.NotContains(t, output, "warning")
	assert.Equal(t, shared(t).AtLeast(29), strings.Contains(output, "restartPolicy: Always"), "a native sidecar")
}

func TestAUsersOwnConfigMapIsNeverDeleted(t *testing.T) {
	t.Parallel()
	namespace := idleOperator(t, operatorManifests("", "")+"---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: operator-replicaguard}}")
	const install = "install operator --gateway guard.example.com --gateway-ca-configmap operator-replicaguard"
	for _, line := range []string{install, install, "uninstall operator"} {
		result := runAsAdmin(t, append(strings.Fields(line), "--wait=false", "-n", namespace)...)
		require.Zero(t, result.exit, result.stderr)
		kubectl(t, shared(t).Kubeconfig, "get", "configmap", "operator-replicaguard", "-n", namespace)
	}
}
