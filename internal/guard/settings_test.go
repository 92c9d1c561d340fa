package guard

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func everySetting() Settings {
	return Settings{
		Into: IntoPods, Image: "image", Container: "manager", Via: ViaKubeconfig, LegacySidecar: true,
		PolicyConfigMap: "shop-replicaguard", Audit: true, View: "live", WatchNamespaces: []string{"a", "b"},
		Port: 7001, AdminPort: 7002,
		Requests: map[string]string{"memory": "32Mi", "cpu": ""}, Limits: map[string]string{"cpu": "1"},
	}
}

func TestSettingsPrintAsTheFlagsThatSetThem(t *testing.T) {
	assert.Empty(t, Settings{}.Flags())
	assert.Equal(t, "--into pods --image image --container manager --via kubeconfig --legacy-sidecar "+
		"--policy policy.yaml --audit --view live --watch-namespace a,b --port 7001 --admin-port 7002 "+
		"--requests cpu=,memory=32Mi --limits cpu=1", strings.Join(everySetting().Flags(), " "))
}

func TestAnEmptyFlagUnsetsItsOwnSettingAndNoOther(t *testing.T) {
	current := everySetting()
	for _, item := range current.list() {
		changes := Overrides{Current: &current, Named: []string{item.flag}}.Preview().ChangesFrom(current)
		if item.String() == "" {
			assert.Empty(t, changes, item.flag)
		} else {
			assert.Equal(t, []string{"--" + item.flag + ": " + item.String() + " -> (unset)"}, changes)
		}
	}
	assert.Equal(t, everySetting(), current, "the current settings were changed in place")
}

func TestEverySettingIsReadBackAsItWasRendered(t *testing.T) {
	sidecar := everySetting()
	sidecar.Into = IntoTemplate
	gateway := Settings{Into: IntoTemplate, Container: "manager", Gateway: "guard.example:8443", GatewayCAConfigMap: "ca"}
	for i, item := range sidecar.list() {
		require.NotEmpty(t, item.String()+gateway.list()[i].String(), "give --%s a value in this test", item.flag)
	}

	workload := func(template string) *LiveWorkload {
		return &LiveWorkload{JSON: []byte(`{"apiVersion": "apps/v1", "kind": "Deployment",
			"metadata": {"namespace": "ops", "name": "shop"}, "spec": {"template": ` + template + `}}`)}
	}
	// People write a flag and its value as two arguments too. These flags are no settings, and must stay as they are.
	joined := regexp.MustCompile(`"(--[a-z-]+)=`)
	internal := regexp.MustCompile(`^"--(cert-dir|write-|client-token-file|shutdown-|admin=|timeout)`)
	split := func(argument string) string {
		if internal.MatchString(argument) {
			return argument
		}
		return strings.TrimSuffix(argument, "=") + `","`
	}
	for _, want := range []Settings{sidecar, gateway} {
		injected, err := workload(`{"spec": {"containers": [{"name": "manager"}]}}`).Inject(Overrides{Settings: want})
		require.NoError(t, err)
		rendered, err := injected.JSON()
		require.NoError(t, err)
		for _, template := range []string{string(rendered), joined.ReplaceAllStringFunc(string(rendered), split)} {
			got, err := workload(template).templateSettings()
			require.NoError(t, err)
			assert.Equal(t, &want, got, template)
		}
	}
}

func TestATemplateThatCannotBeReadIsNotTakenForOneWithNoGuard(t *testing.T) {
	live := &LiveWorkload{ID: Workload{Namespace: "ops", Kind: "Deployment", Name: "shop"}, JSON: []byte(
		`{"apiVersion": "apps/v1", "kind": "Deployment", "spec": {"template": {"spec": {"containers": 1}}}}`)}
	_, err := Objects{}.Settings(live)
	assert.ErrorContains(t, err, "read the pod template of deployment/shop")
}

func TestATemplateMayHoldCharactersThatYAMLForbids(t *testing.T) {
	live := &LiveWorkload{JSON: []byte(`{"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "shop"},
		"spec": {"template": {"spec": {"containers": [{"name": "manager", "args": ["` + "\x7f\u0080\u0085\ufffe" + `"]}]}}}}`)}
	template, err := live.Template()
	require.NoError(t, err)
	assert.Equal(t, []scalar{"\x7f\u0080\u0085\ufffe"}, template.pod.Spec.Containers[0].Args)
}
