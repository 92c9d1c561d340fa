package inject

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"replicaguard.io/replicaguard/internal/guard"
)

var releasedOptions = map[string]flags{
	"4401406/in-cluster": withImage,
	"4401406/kubeconfig": {Settings: guard.Settings{Image: image, Via: guard.ViaKubeconfig}},
	"4401406/legacy":     {Settings: guard.Settings{Image: image, LegacySidecar: true}},
	"4401406/gateway":    {Settings: guard.Settings{Via: guard.ViaGateway}},
	"afc396e/in-cluster": withImage,
	"afc396e/configured": {
		Settings: guard.Settings{
			Image: image, LegacySidecar: true, Via: guard.ViaKubeconfig, Audit: true, View: "asked",
			WatchNamespaces: []string{"shop"}, Port: 7001, AdminPort: 7002, Limits: map[string]string{"cpu": "1"},
		},
		Policy: []byte("apiVersion: replicaguard.io/v1alpha1\nkind: Policy\nroutes: [{zero: operator}]\n"),
	},
}

// released reads a file of an earlier release, with each old text replaced by the new one after it.
func released(t *testing.T, name string, oldNew ...string) string {
	t.Helper()
	data, err := os.ReadFile("testdata/released/" + name + ".yaml")
	require.NoError(t, err)
	for i := 0; i < len(oldNew); i += 2 {
		require.Contains(t, string(data), oldNew[i])
	}
	return strings.NewReplacer(oldNew...).Replace(string(data))
}

func TestReleasedManifestsUpgradeToWhatIsInjectedToday(t *testing.T) {
	original := released(t, "operator")
	for name, options := range releasedOptions {
		t.Run(name, func(t *testing.T) {
			old, want := released(t, name), run(t, original, options)

			assert.Equal(t, want, run(t, old, withImage))
			assert.Equal(t, want, run(t, old, options))
			assert.Equal(t, original, run(t, old, flags{Reverse: true}))

			asPatch := withImage
			asPatch.Output = OutputPatch
			got := podOf(t, patched(t, old, run(t, old, asPatch))).Spec
			assert.Equal(t, podOf(t, want).Spec.InitContainers, got.InitContainers)
			assert.ElementsMatch(t, podOf(t, want).Spec.Volumes, got.Volumes)
		})
	}
}

func TestAnUpgradeDropsASeccompProfileThatTheOperatorLacks(t *testing.T) {
	old := released(t, "4401406/in-cluster", "            seccompProfile: {type: RuntimeDefault}\n", "")
	assert.NotContains(t, run(t, old, withImage), "seccompProfile")
}
