package guard

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"replicaguard.io/replicaguard/internal/finding"
)

var rolloutRestart = patch(asStrategic, `{"spec":{"template":{"metadata":{"annotations":{"kubectl.kubernetes.io/restartedAt":"noon"}}}}}`)

func restartedAt(object reply) string {
	return object.text("spec", "template", "metadata", "annotations", "kubectl.kubernetes.io/restartedAt")
}

func TestKeepHoldsAValueThatLandsBetweenTheReadAndTheWrite(t *testing.T) {
	s := newScene(t)
	var armed atomic.Bool
	s.startBehind(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Method != http.MethodGet && !r.URL.Query().Has("dryRun") && r.URL.Path == s.path(deployment) && armed.Swap(false) {
			_, _ = s.admin.try(t.Context(), s.path(deployment), rolloutRestart)
		}
		server.ServeHTTP(w, r)
	}, "--policy", policyFile(t, keepOnDeployments))
	require.NoError(t, s.proxy.WaitReady(t.Context()))

	for name, write := range map[string]request{
		"put":        put(asJSON, deployment.manifest("2")),
		"protobuf":   putAs(t, asProtobuf, deployment.manifest("2")),
		"merge":      patch(asMerge, `{"spec":{"template":{"metadata":{"annotations":null}}}}`),
		"strategic":  patch(asStrategic, `{"spec":{"template":{"metadata":{"$retainKeys":["labels"]}}}}`),
		"JSON patch": patch(asJSONPatch, `[{"op":"replace","path":"/spec/template/metadata","value":{"labels":{"app":"web"}}}]`),
		"apply":      apply(strings.Replace(deployment.manifest("2"), `"labels":{"app":"web"}`, `"annotations":{"kubectl.kubernetes.io/restartedAt":""},"labels":{"app":"web"}`, 1)).forced(),
	} {
		s.reset(t, deployment, 2)
		s.admin.must(t, s.path(deployment), rolloutRestart)
		require.Empty(t, restartedAt(s.direct.must(t, s.path(deployment), write)), "the control: %s", name)

		s.reset(t, deployment, 2)
		armed.Store(true)
		assert.Equal(t, "noon", restartedAt(s.guarded.must(t, s.path(deployment), write)), name)
	}
}

func TestManagedFieldsThatCannotBeReadCostNoCount(t *testing.T) {
	s := scaledScene(t, newScene(t))
	s.startBehind(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Method != http.MethodGet || r.URL.Path != s.path(deployment) {
			server.ServeHTTP(w, r)
			return
		}
		live := httptest.NewRecorder()
		server.ServeHTTP(live, r)
		w.Header().Set("Content-Type", asJSON)
		_, _ = w.Write([]byte(strings.Replace(live.Body.String(), `"f:spec"`, `"k:{"`, 1)))
	}, "--policy", policyFile(t, keepOnDeployments))
	require.NoError(t, s.proxy.WaitReady(t.Context()))

	for _, write := range []request{put(asJSON, deployment.manifest("2")), patch(asMerge, `{"spec":{"replicas":2}}`), apply(deployment.manifest("2")).forced()} {
		s.assertGuards(t, deployment, func() { s.reset(t, deployment, scaled) }, func() request { return write }, 2)
	}
	s.awaitProblem(t, finding.RuleFailed, "managedFields")
}

func TestTheScaleOfADerivedHPAGetsTheServersAnswer(t *testing.T) {
	s := newScene(t)
	s.startRoute(t, `{hpaAnnotations: [{suffix: -primary, keys: ["metric.*"]}]}`)
	s.admin.must(t, hpaKind.collection(s.namespace), post(hpa("web-primary", "apps/v1", "Deployment", "web")))

	want, got := s.direct.send(t, s.hpaPath("web-primary"), scaleTo(2)), s.guarded.send(t, s.hpaPath("web-primary"), scaleTo(2))

	assert.Equal(t, http.StatusNotFound, got.code)
	assert.Equal(t, want.body, got.body)
}
