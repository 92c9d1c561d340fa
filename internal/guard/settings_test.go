package guard

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func everySetting() Settings {
	return Settings{
		Into: IntoPods, Image: "image", Container: "manager", Via: ViaKubeconfig, LegacySidecar: true,
		PolicyConfigMap: "shop-replicaguard", Audit: true, View: "live", WatchNamespaces: []string{"a", "b"},
		Port: 7001, AdminPort: 7002,
		Requests: map[string]string{"memory": "1Gi", "cpu": ""}, Limits: map[string]string{"cpu": "1"},
	}
}

func TestSettingsPrintAsTheFlagsThatSetThem(t *testing.T) {
	assert.Empty(t, Settings{}.Flags())
	assert.Equal(t, "--into pods --image image --container manager --via kubeconfig --legacy-sidecar "+
		"--policy policy.yaml --audit --view live --watch-namespace a,b --port 7001 --admin-port 7002 "+
		"--requests cpu=,memory=1Gi --limits cpu=1", strings.Join(everySetting().Flags(), " "))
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
