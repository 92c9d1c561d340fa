package integration

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"

	"replicaguard.io/replicaguard/internal/cli/check"
	"replicaguard.io/replicaguard/internal/guard"
	"replicaguard.io/replicaguard/test/cluster"
)

func policyRules(needed []guard.RequiredRule) (rules []rbacv1.PolicyRule) {
	for _, rule := range needed {
		rules = append(rules, cluster.Rule(rule.APIGroups[0], rule.Resources[0], strings.Join(rule.Verbs, ",")))
	}
	return rules
}

func TestEveryWayToInstallGrantsTheListedPermissions(t *testing.T) {
	t.Parallel()
	operator := exampleFile(t, "plain/operator.yaml")
	for name, c := range map[string]struct {
		manifests, kind string
		want            []guard.RequiredRule
	}{
		"the chart":               {renderGateway(t, "replicaguard"), "ClusterRole", guard.ClusterRoleRules()},
		"the chart, by namespace": {renderGateway(t, "replicaguard", "--set", "watchNamespaces[0]=shop"), "Role", guard.RoleRules()},
		"the base":                {kustomized(t, "../../deploy/kustomize/base"), "ClusterRole", guard.ClusterRoleRules()},
		"inject":                  {injected(t, operator, "--image", exampleImage, "-o", "resources"), "ClusterRole", guard.ClusterRoleRules()},
		"inject, by namespace":    {injected(t, operator, "--image", exampleImage, "-o", "resources", "--watch-namespace", "shop"), "Role", guard.RoleRules()},
	} {
		assert.ElementsMatch(t, policyRules(c.want), documentOfKind[rbacv1.ClusterRole](t, c.manifests, c.kind).Rules, name)
	}
}

func TestCheckAsksForTheRightToWatchKEDAOnlyWhereItIsInstalled(t *testing.T) {
	t.Parallel()
	for c, want := range map[*cluster.Cluster][]string{
		shared(t):      nil,
		kedaCluster(t): {"may not list and watch scaledobjects.keda.sh"},
	} {
		namespace, err := c.CreateNamespace(t.Context(), "check")
		require.NoError(t, err)
		guard, err := c.CreateAccount(t.Context(), namespace, "guard", cluster.Rule("autoscaling", "horizontalpodautoscalers", "list,watch"))
		require.NoError(t, err)

		result := runCommand(t, replicaguardCommand(t, "check", "--guard-account", guard.String(), "--watch-namespace", namespace, "-o", "json", "--kubeconfig", c.Kubeconfig))

		var failed []string
		for _, finding := range decodeOutput[check.Result](t, result).Findings {
			if finding.Level == check.Failed {
				message, _, _ := strings.Cut(strings.TrimPrefix(finding.Message, guard.String()+" "), " in namespace")
				failed = append(failed, message)
			}
		}
		assert.Equal(t, want, failed)
	}
}
