package server

import (
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"replicaguard.io/replicaguard/internal/guard"
	"replicaguard.io/replicaguard/internal/policy"
)

const writeBack = "writeBack: [{owner: Shop.example.com, path: /spec/replicas}]"

func TestTheCommandThatChangesASetting(t *testing.T) {
	operator := guard.Workload{Namespace: "shop", Kind: "StatefulSet", Name: "op"}
	gateway := guard.Workload{Namespace: "guard", Kind: "Deployment", Name: "replicaguard"}
	live, withPolicy := Options{View: "live", PolicyFile: "p"}, Options{View: "auto", PolicyFile: "my policy.yaml"}
	for _, c := range []struct {
		setup
		setting, want string
	}{
		{setup{live, operator, true}, "view: auto", "replicaguard install statefulset/op -n shop --view auto"},
		{setup{withPolicy, operator, true}, "view: auto", "kubectl edit configmap op.statefulset-replicaguard -n shop"},
		{setup{live, operator, true}, writeBack, "kubectl edit configmap op.statefulset-replicaguard -n shop"},
		{setup{live, gateway, false}, "view: auto", "kubectl edit configmap replicaguard -n guard"},
		{setup{options: withPolicy}, writeBack, "${EDITOR:-vi} 'my policy.yaml'"},
	} {
		assert.Equal(t, c.want, c.command(c.setting))
	}
}

func TestTheCommandWritesAValidPolicyForTheSameCallers(t *testing.T) {
	accounts := []string{"shop/op", "*/legacy"}
	command := setup{options: Options{ServiceAccounts: accounts}}.command(writeBack)

	written := regexp.MustCompile(`^echo '(.*)' > (\S+) && replicaguard .* --policy (\S+)$`).FindStringSubmatch(command)
	require.NotNil(t, written, command)
	assert.Equal(t, written[2], written[3])
	parsed, err := policy.Parse([]byte(written[1]))
	require.NoError(t, err)
	assert.Equal(t, accounts, parsed.Routes[0].ServiceAccounts)
	assert.Len(t, parsed.Routes[0].WriteBack, 1)
}
