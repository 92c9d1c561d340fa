package install

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"replicaguard.io/replicaguard/internal/cli/output"
	"replicaguard.io/replicaguard/internal/guard"
)

var operator = guard.Workload{Namespace: "shop", Kind: "Deployment", Name: "operator"}

func TestAToolThatReordersOurItemsCausesNoRestart(t *testing.T) {
	template := func(volumes, variables []string) corev1.PodTemplateSpec {
		pod := corev1.PodSpec{Containers: make([]corev1.Container, 1)}
		for _, name := range volumes {
			pod.Volumes = append(pod.Volumes, corev1.Volume{Name: name})
		}
		for _, name := range variables {
			pod.Containers[0].Env = append(pod.Containers[0].Env, corev1.EnvVar{Name: name})
		}
		return corev1.PodTemplateSpec{Spec: pod}
	}
	ab, ba := []string{"a", "b"}, []string{"b", "a"}
	reordered := template(ba, ba)
	assert.True(t, sameButForOrder(template(ab, ab), reordered))
	assert.Equal(t, template(ba, ba), reordered, "the comparison sorted its argument")
	assert.False(t, sameButForOrder(template(ab, ab), template(ab, ab[:1])))
}

func TestOnlyAnUpgradeOfTheImageSkipsTheChecks(t *testing.T) {
	old := guard.Settings{Image: "v1", Audit: true}
	for name, test := range map[string]struct {
		existing *guard.Settings
		next     guard.Settings
		policy   []byte
		want     bool
	}{
		"a new image":     {&old, guard.Settings{Image: "v2", Audit: true}, nil, true},
		"a first install": {nil, old, nil, false},
		"another setting": {&old, guard.Settings{Image: "v2"}, nil, false},
		"a policy file":   {&old, old, []byte("routes: []"), false},
	} {
		p := &plan{existing: existing{settings: test.existing}, settings: test.next}
		p.Overrides.Policy = test.policy
		assert.Equal(t, test.want, p.changesOnlyImage(), name)
	}
}

func TestTheTemplateOfAWorkloadUnderOLMIsNotEdited(t *testing.T) {
	live := &guard.LiveWorkload{ID: operator}
	p := &plan{live: live, editsTemplate: true}
	require.NoError(t, checkNotReverted(p))

	live.Labels = map[string]string{"olm.owner": "shop"}
	assert.ErrorContains(t, checkNotReverted(p), "deploy/examples/olm")
	p.existing.AdmissionVersion = "v1"
	assert.ErrorContains(t, checkNotReverted(p), "give --into pods")
	p.settings.Into = guard.IntoPods
	assert.NoError(t, checkNotReverted(p))
}

func TestAnObjectIsRewrittenOnlyIfWhatWeStateDiffers(t *testing.T) {
	configMap := func(policy string, annotations map[string]string) *guard.Object {
		o := &guard.Object{Kind: "ConfigMap"}
		o.Data, o.Annotations = map[string]string{guard.PolicyKey: policy}, annotations
		return o
	}
	ours := map[string]string{"ours": "1"}
	wanted := configMap("a", ours)
	assert.True(t, isCurrent(configMap("a", map[string]string{"ours": "1", "theirs": "2"}), wanted))
	assert.False(t, isCurrent(configMap("b", ours), wanted))
	assert.False(t, isCurrent(configMap("a", nil), wanted))
	assert.False(t, isCurrent(nil, wanted))
}

func TestARestartAnnotationIsSetAndRemovedAndAllElseStays(t *testing.T) {
	const template = `{"metadata": {"annotations": {"a": "b"%s}}, "spec": {"futureField": 1}}`
	restarted := fmt.Sprintf(template, `, "`+guard.RestartedAt+`": "now"`)
	for _, test := range []struct{ from, value, want string }{
		{fmt.Sprintf(template, ""), "now", restarted},
		{restarted, "", fmt.Sprintf(template, "")},
	} {
		live := &guard.LiveWorkload{JSON: []byte(`{"spec": {"template": ` + test.from + `}}`)}
		got, err := withRestartedAt(templateOf, test.value)(live)
		require.NoError(t, err)
		assert.JSONEq(t, test.want, string(got))
	}
}

func TestABindingIsNeverWidenedWithoutAFlag(t *testing.T) {
	var warnings strings.Builder
	r := Runner{Progress: output.NewProgress(&warnings)}
	live := &guard.LiveWorkload{ID: operator, JSON: []byte(
		`{"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"namespace": "shop", "name": "operator"},
		"spec": {"template": {"spec": {"containers": [{"name": "manager"}]}}}}`)}
	injected, err := live.Inject(guard.Overrides{Settings: guard.Settings{Image: "v1", WatchNamespaces: []string{"a"}}})
	require.NoError(t, err)

	// The operator has removed its sidecar's --namespace, to be bound in the whole cluster.
	p := &plan{live: live}
	p.Overrides.Current = &guard.Settings{Image: "v1"}
	assert.ErrorContains(t, r.limitScope(p), "bindings are gone")
	p.existing.Objects = injected.Objects
	require.NoError(t, r.limitScope(p))
	assert.Equal(t, []string{"a"}, p.Overrides.Preview().WatchNamespaces)
	assert.Contains(t, warnings.String(), "it is bound in a, so that stays")
}
