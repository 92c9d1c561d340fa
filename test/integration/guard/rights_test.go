package guard

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/rest"

	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/test/cluster"
)

var watchHPAs = cluster.Rule("autoscaling", "horizontalpodautoscalers", "list,watch")

// startWithRole runs a proxy for the scene's namespace, under an account that has a Role and no more.
func (s *scene) startWithRole(t *testing.T, rules ...rbacv1.PolicyRule) *cluster.Account {
	t.Helper()
	account := s.newAccount(t, "guard", rules...)
	s.startWith(t, cluster.ProxyOptions{Kubeconfig: s.kubeconfigOf(t, account), Args: []string{"--namespace", s.namespace}})
	return account
}

func TestTheProxyLendsNoCredential(t *testing.T) {
	s := newScene(t)
	s.autoscale(t, deployment)
	// With no route, every caller is guarded, so the live read is put to the test too.
	s.start(t, "--mode", "enforce")
	s.reset(t, deployment, scaled)
	before := s.stored(t, deployment).version()

	withToken := func(token string) *rest.Config {
		config := rest.AnonymousClientConfig(s.account.Config)
		config.BearerToken = token
		return config
	}
	impersonator := rest.CopyConfig(s.account.Config)
	impersonator.Impersonate = rest.ImpersonationConfig{UserName: "root", Groups: []string{"system:masters"}}
	humbled := rest.CopyConfig(s.cluster.Config)
	humbled.Impersonate.UserName = "nobody"
	signed, _ := strings.CutSuffix(s.account.Token, s.account.Token[strings.LastIndex(s.account.Token, "."):])

	for name, config := range map[string]*rest.Config{
		"no token":                withToken(""),
		"a forged token":          withToken(signed + ".Zm9yZ2Vk"),
		"no rights":               s.newAccount(t, "nobody").Config,
		"the right to read alone": s.newAccount(t, "reader", cluster.Rule("apps", "deployments,deployments/scale", "get")).Config,
		"impersonating upwards":   impersonator,
		"impersonating downwards": humbled,
	} {
		t.Run(name, func(t *testing.T) {
			direct, proxied := newClient(t, config, "x"), newClient(t, s.proxy.Route(config), "x")
			for path, requests := range map[string][]request{
				"/api/v1/namespaces/kube-system/secrets": {{}, request{}.with("watch=true"), post(`{"metadata":{"name":"x"}}`)},
				s.path(deployment): {
					put(asJSON, deployment.manifest("2")), patch(asMerge, `{"spec":{"replicas":2}}`), apply(deployment.manifest("2")),
					put(asJSON, scale(`"replicas":2`)).onScale(), put(asJSON, strings.Repeat(" ", 100<<10)+deployment.manifest("2")), remove,
				},
			} {
				for _, r := range requests {
					want, got := direct.send(t, path, r), proxied.send(t, path, r)
					require.Contains(t, []int{http.StatusUnauthorized, http.StatusForbidden}, want.code)
					assert.Equal(t, want.code, got.code, "%s %s", r.method, path)
					assert.JSONEq(t, want.body, got.body)
				}
			}
		})
	}
	assert.Equal(t, before, s.stored(t, deployment).version())
	assert.NotContains(t, s.proxy.Log(), s.account.String(), "an unverified name must not be logged")
}

func TestHeadersOfHTTP1DoNotGetRoundTheGuard(t *testing.T) {
	s := newScene(t)
	s.autoscale(t, deployment)
	s.start(t)
	s.reset(t, deployment, scaled)
	config := s.proxy.Route(s.account.Config)
	config.NextProtos = []string{"http/1.1"}
	operator := newClient(t, config, "operator")
	write := put(asJSON, deployment.manifest("2"))

	write.header = http.Header{"Connection": {"Authorization"}}
	refusal := operator.send(t, s.path(deployment), write)
	assert.Contains(t, refusal.text("message"), "system:anonymous", "a token that is dropped on the way is not replaced")

	write.header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {"SPDY/3.1"}}
	assert.Equal(t, scaled, deployment.countIn(operator.must(t, s.path(deployment), write)))
}

func TestARoleIsEnoughForOneNamespace(t *testing.T) {
	s := newScene(t)
	s.autoscale(t, deployment)
	s.startWithRole(t, watchHPAs)
	s.assertGuards(t, deployment, func() { s.reset(t, deployment, scaled) }, func() request { return put(asJSON, deployment.manifest("2")) }, 2)
	assert.NotContains(t, s.problems(t, finding.MissingPermission), "horizontalpodautoscalers")

	elsewhere := sceneOn(t, s.cluster)
	elsewhere.autoscale(t, deployment)
	elsewhere.reset(t, deployment, scaled)
	elsewhere.guarded = s.through(t, elsewhere.account)
	assert.Equal(t, 2, elsewhere.wouldStore(t, deployment, 2))
}

func TestWithoutTheRightToWatchHPAs(t *testing.T) {
	s := newScene(t)
	s.autoscale(t, deployment)
	s.reset(t, deployment, scaled)
	guard := s.startWithRole(t)
	assert.Equal(t, 2, s.wouldStore(t, deployment, 2), "writes pass")
	assert.Contains(t, s.proxy.Log(), `{apiGroups: [\"autoscaling\"], resources: [\"horizontalpodautoscalers\"], verbs: [\"list\", \"watch\"]}`)

	require.NoError(t, s.cluster.Grant(t.Context(), guard, s.namespace, watchHPAs))
	s.awaitStores(t, deployment, scaled)
	eventually(t, func(t *assert.CollectT) {
		assert.NotContains(t, s.problems(t, finding.MissingPermission), "horizontalpodautoscalers")
	})
}

func TestWithoutTheRightToReadCRDs(t *testing.T) {
	s := newScene(t)
	k := s.widget()
	k.countPath, k.spec = specReplicas, `{%s"colour":"red"}`
	s.define(t, k, `{"type":"object","x-kubernetes-preserve-unknown-fields":true}`)
	s.autoscale(t, k)
	guard := s.startWithRole(t, watchHPAs)
	s.assertGuardsAll(t, k, []writeCase{
		{"put", put(asJSON, withVersion(k.manifest("2"), "$VERSION")), 2},
		{"merge", patch(asMerge, `{"spec":{"replicas":2}}`), 2},
	})
	assert.Equal(t, 1, strings.Count(s.proxy.Log(), `resources: [\"customresourcedefinitions\"], verbs: [\"get\"]`))

	require.NoError(t, s.cluster.Grant(t.Context(), guard, "", cluster.Rule("apiextensions.k8s.io", "customresourcedefinitions", "get")))
	eventually(t, func(t *assert.CollectT) { assert.NotContains(t, s.problems(t, finding.MissingPermission), "CRDs") })
}

func TestWithoutTheCallersRightToGet(t *testing.T) {
	s := newScene(t)
	s.autoscale(t, deployment)
	s.start(t, "--mode", "enforce")
	s.reset(t, deployment, scaled)
	blind := s.through(t, s.newAccount(t, "blind", cluster.Rule("apps", "deployments", "update")))
	assert.Equal(t, 2, deployment.countIn(blind.must(t, s.path(deployment), put(asJSON, deployment.manifest("2")))))
	s.awaitProblem(t, finding.MissingPermission, `{apiGroups: ["apps"], resources: ["deployments"], verbs: ["get"]}`)
}
