package inject

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"sigs.k8s.io/yaml"
)

// patched returns the Deployment in text after kubectl patch.
func patched(t *testing.T, text, patch string) string {
	t.Helper()
	original, err := json.Marshal(find[appsv1.Deployment](t, text, "Deployment"))
	require.NoError(t, err)
	patchJSON, err := yaml.YAMLToJSON([]byte(patch))
	require.NoError(t, err)
	result, err := strategicpatch.StrategicMergePatch(original, patchJSON, appsv1.Deployment{})
	require.NoError(t, err)
	return string(result)
}

func TestPatchAndItsReverse(t *testing.T) {
	for _, input := range []string{sample(t), sample(t, "      volumes: []\n", ownToken, "          ports:\n", ownMount)} {
		for way, options := range everyWay(t) {
			want := podOf(t, run(t, input, options))
			options.Output = OutputPatch
			live := patched(t, input, run(t, input, options))

			got := podOf(t, live)
			assert.Equal(t, want.ObjectMeta, got.ObjectMeta, way)
			assert.Equal(t, want.Spec.InitContainers, got.Spec.InitContainers, way)
			assert.ElementsMatch(t, want.Spec.Volumes, got.Spec.Volumes, way)
			require.Len(t, got.Spec.Containers, len(want.Spec.Containers), way)
			for i, c := range want.Spec.Containers {
				assert.Equal(t, c.Name, got.Spec.Containers[i].Name, way)
				assert.ElementsMatch(t, c.Env, got.Spec.Containers[i].Env, way)
				assert.ElementsMatch(t, c.VolumeMounts, got.Spec.Containers[i].VolumeMounts, way)
			}

			// Others have added to the lists that the injection began, and keep that.
			const other = `{"spec":{"template":{"metadata":{"annotations":{"a":"b"}},"spec":{"initContainers":[{"name":"other"}],"volumes":[{"name":"other"}]}}}}`
			reverse := run(t, live, flags{Reverse: true, Output: OutputPatch})
			wantBack, err := json.Marshal(podOf(t, patched(t, input, other)))
			require.NoError(t, err)
			gotBack, err := json.Marshal(podOf(t, patched(t, patched(t, live, other), reverse)))
			require.NoError(t, err)
			assert.JSONEq(t, string(wantBack), string(gotBack), way)
		}
	}
}
