package integration

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/test/cluster"
)

const (
	// askedCount is what every App asks for.
	askedCount                          = 2
	noSetting                           = ""
	firstImage, secondImage, thirdImage = "example.invalid/app:1", "example.invalid/app:2", "example.invalid/app:3"
)

// shapeScene is a controller-runtime operator behind a proxy, with one App under a real HPA.
type shapeScene struct {
	app        *cluster.App
	operator   *cluster.Operator
	proxy      *cluster.Proxy
	policyFile string
	// history is the Deployment's.
	history *cluster.History
}

// newShapeScene returns once the operator has finished the first release, with the HPA still at its count.
func newShapeScene(t *testing.T, view string, options cluster.OperatorOptions) *shapeScene {
	t.Helper()
	c, namespace := shared(t), newNamespace(t)
	runPods(t, namespace)
	account := newAccount(t, namespace, "operator",
		cluster.Rule("apps", "deployments,deployments/scale", "get,list,watch,create,update,patch"),
		cluster.Rule(cluster.Apps.Group, "apps", "list,watch"), cluster.Rule(cluster.Apps.Group, "apps/status", "update"))
	s := &shapeScene{policyFile: filepath.Join(t.TempDir(), "policy.yaml")}
	var err error
	s.app, err = c.CreateApp(t.Context(), namespace, "web", firstImage, askedCount)
	require.NoError(t, err)
	s.setView(t, view)
	s.proxy = startProxy(t, "--namespace", namespace, "--policy", s.policyFile)
	options.Config = s.proxy.Route(account.Config)
	s.operator, err = c.StartOperator(t.Context(), s.app, options)
	require.NoError(t, err)
	t.Cleanup(func() {
		s.operator.Kill()
		if log := s.operator.Log(); t.Failed() {
			t.Logf("the operator's log ends:\n%s", log[max(0, len(log)-8000):])
		}
	})
	s.awaitReported(t, firstImage)
	s.history = watchCount(t, deployments, namespace, s.app.Name)
	return s
}

func (s *shapeScene) setView(t *testing.T, view string) {
	t.Helper()
	policy := "apiVersion: replicaguard.io/v1alpha1\nkind: Policy\n"
	if view != noSetting {
		policy += "routes: [{view: " + view + "}]\n"
	}
	require.NoError(t, os.WriteFile(s.policyFile, []byte(policy), 0o600))
}

// scale returns once the HPA controller has set the count.
func (s *shapeScene) scale(t *testing.T, count int32) {
	t.Helper()
	require.NoError(t, s.app.Scale(t.Context(), count))
	awaitReplicas(t, s.app.Namespace, s.app.Name, count)
}

func (s *shapeScene) release(t *testing.T, image string) {
	t.Helper()
	require.NoError(t, s.app.Release(t.Context(), image))
}

// restartOperator returns once the new process has made a pass.
func (s *shapeScene) restartOperator(t *testing.T) {
	t.Helper()
	s.operator.Kill()
	before := len(s.operator.Passes())
	require.NoError(t, s.operator.Start(t.Context()))
	eventually(t, func(collect *assert.CollectT) { assert.Greater(collect, len(s.operator.Passes()), before) })
}

// awaitPass waits until the Deployment is at rest and the operator has seen that.
func (s *shapeScene) awaitPass(t *testing.T) cluster.Pass {
	t.Helper()
	pass, err := s.operator.AwaitPass(t.Context())
	require.NoError(t, err)
	return pass
}

func (s *shapeScene) awaitReported(t *testing.T, image string) {
	t.Helper()
	eventually(t, func(collect *assert.CollectT) {
		state, err := s.app.State(t.Context())
		require.NoError(collect, err)
		assert.Equal(collect, image, cluster.Image(state.Deployment), "the image that landed")
		assert.Equal(collect, image, state.Reported, "the image that was reported")
	})
	s.awaitPass(t)
}

func (s *shapeScene) state(t *testing.T) cluster.AppState {
	t.Helper()
	state, err := s.app.State(t.Context())
	require.NoError(t, err)
	return state
}

// furtherPasses has an operator that is up to date look n more times. It returns the last pass, and how often they wrote.
func (s *shapeScene) furtherPasses(t *testing.T, n int) (last cluster.Pass, writes int) {
	t.Helper()
	s.awaitPass(t)
	before := len(s.operator.Writes())
	for range n {
		require.NoError(t, s.app.Touch(t.Context()))
		last = s.awaitPass(t)
	}
	return last, len(s.operator.Writes()) - before
}

func (s *shapeScene) problems(t *testing.T, check require.TestingT, kind finding.ProblemKind) string {
	messages, err := s.proxy.Problems(t.Context(), kind)
	require.NoError(check, err)
	return strings.Join(messages, "\n")
}
