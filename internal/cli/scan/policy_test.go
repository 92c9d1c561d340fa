package scan

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"replicaguard.io/replicaguard/internal/cli/output"
	"replicaguard.io/replicaguard/internal/policy"
)

// printedRoute reads the policy back from what a person sees.
func printedRoute(t *testing.T, fights ...FieldFight) policy.Route {
	t.Helper()
	var out strings.Builder
	(&Result{Fields: fights, Policy: policyFor(fights)}).Print(output.NewPrinter(&out), "")
	assert.NotContains(t, out.String(), "\x1b")
	_, printed, _ := strings.Cut(out.String(), "\napiVersion:")
	parsed, err := policy.Parse([]byte("apiVersion:" + printed))
	require.NoError(t, err, printed)
	require.Len(t, parsed.Routes, 1)
	return parsed.Routes[0]
}

func TestPolicyHasOneRuleForEachResourceAndManager(t *testing.T) {
	assert.Equal(t, policy.Route{Keep: []policy.Keep{
		{Resources: []string{"deployments.apps"}, Names: []string{"api", "web"}, Managers: []string{"nanny"}, Paths: [][]string{{"spec", "a"}, {"spec", "b"}}},
		{Resources: []string{"secrets"}, Names: []string{"web"}, Managers: []string{"nanny"}, Paths: [][]string{{"data", "key"}}},
	}}, printedRoute(t,
		FieldFight{Resource: "secrets", Name: "web", Path: "/data/key", Manager: "nanny"},
		FieldFight{Group: "apps", Resource: "deployments", Name: "web", Path: "/spec/b", Manager: "nanny"},
		FieldFight{Group: "apps", Resource: "deployments", Name: "web", Path: "/spec/a", Manager: "nanny"},
		FieldFight{Group: "apps", Resource: "deployments", Name: "api", Path: "/spec/a", Manager: "nanny"},
	))
}

func TestPolicyKeepsOddTextAsText(t *testing.T) {
	for _, odd := range []string{"null", "a: b, [c] # d", `"'\`, "$(x) <&>", "\x1b[2J\u009b\u202e\U000e0001", "line\nbreak\t", "größe"} {
		manager := strings.ReplaceAll(odd, "\n", "") // The server takes no name with one.
		rule := printedRoute(t, FieldFight{Resource: "pools", Name: "a role", Path: "/spec//" + odd + "~1", Manager: manager, Guess: odd}).Keep[0]
		assert.Equal(t, policy.Keep{Resources: []string{"pools"}, Names: []string{"a*role"}, Managers: []string{manager}, Paths: [][]string{{"spec", "*", odd + "/"}}}, rule)
	}
}

func TestPolicyForManyObjectsNamesNone(t *testing.T) {
	var fights []FieldFight
	for i := range maxNames + 1 {
		fights = append(fights, FieldFight{Resource: "pools", Name: fmt.Sprint("pool-", i), Path: "/spec/size", Manager: "tuner"})
	}
	assert.Len(t, printedRoute(t, fights[1:]...).Keep[0].Names, maxNames)
	assert.Empty(t, printedRoute(t, fights...).Keep[0].Names)
}
