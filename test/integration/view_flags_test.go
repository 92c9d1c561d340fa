package integration

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"replicaguard.io/replicaguard/internal/cli/check"
	"replicaguard.io/replicaguard/internal/policy"
)

func TestInjectAddsTheViewAndAnUpgradeKeepsIt(t *testing.T) {
	t.Parallel()
	inject := func(manifests string, args ...string) commandResult {
		return injectWith(t, manifests, append([]string{"-f", "-"}, args...)...)
	}
	plain, viewed := inject(namedOperator("a")).stdout, inject(namedOperator("a"), "--view", "asked").stdout
	assert.NotContains(t, plain, "--view")
	assert.Equal(t, 1, strings.Count(viewed, "--view=asked"))
	assert.Equal(t, strings.Count(plain, "\n")+1, strings.Count(viewed, "\n"))

	const newer = "example.invalid/guard:newer"
	assert.Equal(t, strings.ReplaceAll(viewed, guardImage, newer), inject(viewed, "--image", newer).stdout)

	assert.Equal(t, strings.Replace(viewed, "--view=asked", "--view=live", 1), inject(viewed, "--view", "live").stdout)
	turnedOff := inject(viewed, "--view", "auto")
	assert.Equal(t, plain, turnedOff.stdout)
	assert.NotContains(t, turnedOff.stderr, "--view")
	assert.Equal(t, plain, inject(viewed, "--view=").stdout)
	assert.Contains(t, inject(viewed, "--audit").stdout, "--view=asked")
	assert.Equal(t, namedOperator("a"), inject(viewed, "--reverse").stdout)

	recipe := savedAs(t, "recipe.yaml", "apiVersion: replicaguard.io/v1alpha1\nkind: Recipe\nname: a\ninject: {view: asked}\n")
	assert.Equal(t, viewed, inject(namedOperator("a"), "--recipe", recipe).stdout)
	assert.Equal(t, plain, inject(namedOperator("a"), "--recipe", recipe, "--view", "auto").stdout)
}

func TestCheckReadsTheViewOfAnInjectedSidecar(t *testing.T) {
	t.Parallel()
	home := newNamespace(t)
	policy := policyFileWith(t, "- writeBack: [{owner: Job.batch, path: /spec/parallelism}]\n")
	kubectlOn(t, injected(t, operatorManifests("", ""), sidecarFlags(t, "-n", home, "--watch-namespace", home, "--policy", policy, "--view", "asked")...), "apply", "-n", home)
	admittedPod(t, home, "app=operator")

	_, _, warnings := checked(t, check.Warning, "-n", home)

	assert.Contains(t, warnings, "routes[0] has both view: asked and writeBack")
}

func TestChartTakesTheViewAsADefaultAndOnARoute(t *testing.T) {
	t.Parallel()
	argsWith := func(values string) []string {
		return documentOfKind[appsv1.Deployment](t, renderGateway(t, "default", "--set", values), "Deployment").Spec.Template.Spec.Containers[0].Args
	}
	auto := argsWith("view=auto")
	assert.NotContains(t, strings.Join(auto, " "), "--view")
	assert.Equal(t, auto, argsWith("mode=enforce"), "the default")
	assert.Equal(t, auto, argsWith("view=null"), "values reused from a release without the view")
	for _, view := range []string{"live", "asked"} {
		assert.ElementsMatch(t, append(slices.Clone(auto), "--view="+view), argsWith("view="+view))
	}

	rendered := renderGateway(t, "default", "--set", "routes[0].view=asked,routes[0].viewResources[0]=statefulsets.apps")
	parsed, err := policy.Parse([]byte(documentOfKind[corev1.ConfigMap](t, rendered, "ConfigMap").Data["policy.yaml"]))
	require.NoError(t, err)
	assert.Equal(t, []policy.Route{{View: policy.ViewAsked, ViewResources: []string{"statefulsets.apps"}}}, parsed.Routes)

	for _, values := range []string{"view=on", "routes[0].view=on"} {
		refused := runCommand(t, helmCommand(t, t.TempDir(), "template", gatewayChart, "--set", "image=x,"+values))
		assert.NotZero(t, refused.exit, values)
		assert.Contains(t, refused.stderr, "asked")
	}
}
