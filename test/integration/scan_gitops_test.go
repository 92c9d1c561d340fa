package integration

import (
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"replicaguard.io/replicaguard/internal/cli/scan"
	"replicaguard.io/replicaguard/test/cluster"
)

func TestScanPrintsAnIgnoreRuleForOneWorkloadOnly(t *testing.T) {
	t.Parallel()
	namespace := newNamespace(t)
	for _, manager := range []string{"kustomize-controller", "helm-controller", "argocd-controller"} {
		createUnder(t, manager, namespace, manager)
		patchUnder(t, manager, namespace, manager, `{"spec":{"replicas":3}}`)
		createHPA(t, cluster.HPA(namespace, manager, 1, 10))
	}

	result := decodeOutput[scan.Result](t, runAsAdmin(t, "scan", "-n", namespace, "-o", "json"))

	require.Len(t, result.Workloads, 3)
	for _, w := range result.Workloads {
		var entry map[string]any
		require.NoError(t, yaml.Unmarshal([]byte(regexp.MustCompile(`\{.*\}`).FindString(w.Fix)), &entry), w.Fix)
		target := map[string]any{"group": "apps", "kind": "Deployment", "namespace": namespace, "name": w.Name}
		want := map[string]any{"paths": []any{"/spec/replicas"}, "target": target}
		if w.Name == "argocd-controller" {
			want = target
			want["jsonPointers"] = []any{"/spec/replicas"}
		}
		assert.Equal(t, want, entry, w.Fix)
	}
}
