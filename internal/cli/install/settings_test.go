package install

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"replicaguard.io/replicaguard/internal/cli/output"
	"replicaguard.io/replicaguard/internal/guard"
)

// planFromCopy is for a workload with no guard, and a Role with these settings.
func planFromCopy(t *testing.T, saved guard.Settings) *plan {
	t.Helper()
	id := guard.Workload{Namespace: "shop", Kind: "Deployment", Name: "operator"}
	p := &plan{live: &guard.LiveWorkload{ID: id, ObjectMeta: metav1.ObjectMeta{UID: "live"}, JSON: []byte(
		`{"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"namespace": "shop", "name": "operator"},
		"spec": {"template": {"spec": {"containers": [{"name": "manager"}]}}}}`)}}
	role := &guard.Object{Kind: "Role"}
	role.Namespace, role.Name, role.Annotations = id.Namespace, "replicaguard:shop:operator:record", map[string]string{}
	p.existing.Objects = guard.Objects{role}
	require.NoError(t, p.existing.Objects.SaveSettings(id, saved))
	var err error
	p.existing.settings, err = p.existing.Objects.Settings(p.live)
	require.NoError(t, err)
	return p
}

func TestARoleAloneDoesNotChooseWhatRunsInAPod(t *testing.T) {
	var r Runner
	p := planFromCopy(t, guard.Settings{Image: "forged"})
	assert.ErrorContains(t, r.recoverSettings(p), "give --image")
	p.record = guard.NewRecord(p.live.ID, "another")
	assert.ErrorContains(t, r.recoverSettings(p), "give --image")
	p.record = guard.NewRecord(p.live.ID, p.live.UID)
	assert.NoError(t, r.recoverSettings(p))
	p.record = nil
	p.existing.Objects = append(p.existing.Objects, &guard.Object{Kind: "ClusterRole"})
	assert.NoError(t, r.recoverSettings(p))

	p = planFromCopy(t, guard.Settings{Image: "forged", ExtraArgs: []string{"--forged"}})
	p.Overrides.Image = "mine"
	assert.ErrorContains(t, r.recoverSettings(p), "would add --forged")
	p.Overrides.Reset = true
	assert.NoError(t, r.recoverSettings(p))

	assert.Nil(t, planFromCopy(t, guard.Settings{Gateway: "forged.example"}).existing.settings)
}

func TestAddedArgumentsAndVariablesArePrintedWithoutValues(t *testing.T) {
	var out strings.Builder
	r := Runner{Out: output.NewPrinter(&out)}
	r.printSettings(&plan{settings: guard.Settings{
		Image: "saved", ExtraArgs: []string{"--added"}, ExtraEnv: []corev1.EnvVar{{Name: "ADDED", Value: "secret"}},
	}})
	assert.Regexp(t, `(?s)--image saved.*--added.*\$ADDED`, out.String())
	assert.NotContains(t, out.String(), "secret")
}
