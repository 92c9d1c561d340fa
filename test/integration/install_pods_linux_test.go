package integration

import (
	"context"
	"net"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"replicaguard.io/replicaguard/test/cluster"
	"replicaguard.io/replicaguard/test/podrunner"
)

func TestUnderOLMPodsAreEvictedAndTheWorkloadIsNeverWritten(t *testing.T) {
	t.Parallel()
	s := newRunningOperator(t)
	s.kubectl("label", "deployment", "operator", "olm.owner=shop")
	if !shared(t).HasAdmissionPolicies() {
		assert.Contains(t, s.exits(1, "install", "operator", "--image", guardImage), "deploy/examples/olm")
		return
	}
	before, generation := s.snapshot(), s.operator().Generation

	cmd, finish := s.startUntil("does not start", "install", "operator", "--image", missingImage)
	require.NoError(t, cmd.Process.Signal(os.Interrupt))
	assert.Contains(t, finish(), "is back as it was")
	assert.Equal(t, before, s.snapshot())
	require.True(t, s.resets())

	assert.Regexp(t, `(?s)pod/\S+ evicted.*is guarded.*pods are evicted one at a time`, s.install())
	assert.False(t, s.resets())
	s.exits(0, "uninstall", "operator")
	assert.True(t, s.resets())
	assert.Equal(t, before, s.snapshot())
	assert.Equal(t, generation, s.operator().Generation)
}

func TestAViewedOperatorIsSafeToRemoveOnceItsImageIsFixed(t *testing.T) {
	t.Parallel()
	eachWay(t, func(t *testing.T, into string) {
		s := newRunningOperator(t)
		operator, err := shared(t).Account(t.Context(), s.namespace, "operator")
		require.NoError(t, err)
		grant(t, operator, s.namespace, cluster.Rule("apps", "deployments/scale", "get,patch"))
		awaitCount := func(want string) {
			pod := s.onlyPod()
			eventually(t, func(collect *assert.CollectT) {
				count, err := pod.Get(t.Context(), 8080, "/count")
				require.NoError(collect, err)
				assert.Equal(collect, want, count)
			})
		}
		s.install("--into", into)
		_, err = s.onlyPod().Get(t.Context(), 8080, "/scale")
		require.NoError(t, err)
		awaitCount("1")
		assert.Contains(t, s.row().Evidence, "shown its own until its image changes")
		assert.Regexp(t, `KEPT +SHOWN.*\n.* 1 +5 +1 `, s.exits(0, "status", "operator"))
		assert.Contains(t, s.exits(0, "uninstall", "operator", "--dry-run"),
			"kubectl annotate deployments.apps web -n "+s.namespace+" replicaguard.io/asked-")

		s.kubectl("set", "image", "deployment/operator", "manager="+fixedClientImage)
		awaitCount("5")
		s.write(t, s.onlyPod(), "/touch", "before")
		s.kubectl("patch", "hpa", "web", "-p", `{"spec":{"minReplicas":6}}`)
		awaitCount("6")
		s.write(t, s.onlyPod(), "/touch", "after")

		eventually(t, func(collect *assert.CollectT) {
			assert.Contains(collect, s.exits(0, "status", "operator", "--period", "1s"), "safe to remove")
		})
		assert.Equal(t, []int32{5, 6}, countsOf(t, s.history))
	})
}

func TestTheSidecarReachesTheServerAsTheOperatorDid(t *testing.T) {
	t.Parallel()
	var dials atomic.Int32
	s := newLiveScene(t,
		map[string]podrunner.Dialer{"kubernetes.default.svc:443": func(ctx context.Context) (net.Conn, error) {
			dials.Add(1)
			return new(net.Dialer).DialContext(ctx, "tcp", "127.0.0.1:"+shared(t).Port())
		}})
	s.kubectl("create", "configmap", "first", "--from-literal=KUBERNETES_SERVICE_HOST=overridden.invalid",
		"--from-literal=KUBERNETES_SERVICE_PORT=443")
	s.kubectl("create", "secret", "generic", "second", "--from-literal=KUBERNETES_SERVICE_HOST=kubernetes.default.svc",
		"--from-literal=PASSWORD=secret")
	sources := quickOperator + "\n          envFrom: [{configMapRef: {name: first}}, {secretRef: {name: second}}]"
	s.deploy(injected(t, operatorManifests("", sources), sidecarFlags(t, "-n", s.namespace)...))

	assert.False(t, s.resets())
	assert.Positive(t, dials.Load())
	pod := asJSON(t, admittedPod(t, s.namespace, "app=operator").Spec)
	assert.Equal(t, 1, strings.Count(pod, `"envFrom"`), "the sidecar gets no other variable")
}

// codeWords returns the single words that a text has in backticks.
func codeWords(text string) []string {
	var words []string
	for _, match := range regexp.MustCompile("`([a-z0-9./]+)`").FindAllStringSubmatch(text, -1) {
		words = append(words, match[1])
	}
	return words
}

// permissionsInTheManual reads the table of what the user needs.
func permissionsInTheManual(t testing.TB) []rbacv1.PolicyRule {
	t.Helper()
	page, err := os.ReadFile("../../docs/install.md")
	require.NoError(t, err)
	_, table, _ := strings.Cut(string(page), "| you need |")
	table, _, _ = strings.Cut(table, "\n\n")
	var rules []rbacv1.PolicyRule
	for _, row := range strings.Split(table, "\n")[2:] {
		cells := strings.Split(row, "|")
		verbs := strings.Join(codeWords(cells[1]), ",")
		for _, name := range codeWords(cells[2]) {
			resource := schema.ParseGroupResource(name)
			switch {
			case strings.Contains(name, "role"):
				resource.Group = rbacv1.GroupName
			case strings.Contains(name, "admission"):
				resource.Group = "admissionregistration.k8s.io"
			}
			rules = append(rules, cluster.Rule(resource.Group, resource.Resource, verbs))
		}
	}
	require.NotEmpty(t, rules)
	return rules
}

func TestTheManualsPermissionsAreEnough(t *testing.T) {
	t.Parallel()
	eachWay(t, func(t *testing.T, into string) {
		s := newRunningOperator(t)
		before, user := s.snapshot(), newAccount(t, s.namespace, "user")
		grant(t, user, "", permissionsInTheManual(t)...)

		output := s.install("--into", into, "--policy", savedAs(t, "policy.yaml", routeForAll), "--as", user.User())
		assert.Contains(t, output, "is guarded")
		assert.NotContains(t, output, "warning")
		assert.Regexp(t, "operator +guarded", s.exits(0, "status", "operator", "--as", user.User()))
		s.exits(0, "uninstall", "operator", "--as", user.User())
		assert.Equal(t, before, s.snapshot())
	})
}

func TestAnInstallThatWorksStaysIfItsRecordCannotBeCleared(t *testing.T) {
	t.Parallel()
	s := newRunningOperator(t)
	user, rules := newAccount(t, s.namespace, "user"), permissionsInTheManual(t)
	for i, rule := range rules {
		if slices.Contains(rule.Resources, "configmaps") {
			rules[i].Verbs = slices.DeleteFunc(slices.Clone(rule.Verbs),
				func(verb string) bool { return verb == "patch" })
		}
	}
	grant(t, user, "", rules...)

	assert.Contains(t, s.install("--as", user.User()), "warning: the guard is in, but its record still says")
	assert.False(t, s.resets())
}
