package guard

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"replicaguard.io/replicaguard/internal/finding"
)

func TestPolicyIsReloaded(t *testing.T) {
	s := newScene(t)
	s.autoscale(t, deployment)
	s.reset(t, deployment, scaled)
	file := s.startRoute(t, `{serviceAccounts: ["guard-*/op*"], namespaces: ["guard-*"]}`)
	require.Equal(t, scaled, s.wouldStore(t, deployment, 2))

	writePolicy(t, file, `{mode: enfroce}`)
	s.awaitProblem(t, finding.BadPolicy, `line 3, column 17: routes[0].mode: "enfroce" is not valid; allowed: enforce, audit, pass`)
	assert.Equal(t, scaled, s.wouldStore(t, deployment, 2), "the last good policy stays")

	for _, step := range []struct {
		routes string
		want   int
	}{
		{`{namespaces: [prod]}`, 2},
		{`{namespaces: [prod], mode: pass}, {}`, scaled},
		{`{mode: pass}, {}`, 2},
	} {
		writePolicy(t, file, step.routes)
		s.awaitStores(t, deployment, step.want)
	}
	assert.Empty(t, s.problems(t, finding.BadPolicy))
}

func TestPolicyFollowsAConfigMapsSymlinkSwap(t *testing.T) {
	s := newScene(t)
	s.autoscale(t, deployment)
	s.reset(t, deployment, scaled)
	volume := t.TempDir()
	publish := func(revision, routes string) {
		require.NoError(t, os.Mkdir(filepath.Join(volume, revision), 0o700))
		writePolicy(t, filepath.Join(volume, revision, "policy.yaml"), routes)
		require.NoError(t, os.Symlink(revision, filepath.Join(volume, "..data_tmp")))
		require.NoError(t, os.Rename(filepath.Join(volume, "..data_tmp"), filepath.Join(volume, "..data")))
	}
	publish("..1", `{mode: audit}`)
	require.NoError(t, os.Symlink("..data/policy.yaml", filepath.Join(volume, "policy.yaml")))
	s.start(t, "--policy", filepath.Join(volume, "policy.yaml"))
	require.Equal(t, 2, s.wouldStore(t, deployment, 2))

	publish("..2", `{mode: enforce}`)
	require.NoError(t, os.RemoveAll(filepath.Join(volume, "..1")))
	s.awaitStores(t, deployment, scaled)
}

func TestAnnotationOverridesTheMode(t *testing.T) {
	for _, c := range []struct {
		route, annotation string
		before, after     int
	}{
		{"enforce", "pass", scaled, 2},
		{"enforce", "audit", scaled, 2},
		{"audit", "enforce", 2, scaled},
		{"pass", "enforce", 2, scaled},
	} {
		t.Run(c.route+" to "+c.annotation, func(t *testing.T) {
			s := newScene(t)
			s.autoscale(t, deployment)
			s.reset(t, deployment, scaled)
			s.startRoute(t, "{mode: "+c.route+"}")
			annotate := func(mode string) {
				s.admin.must(t, s.hpaPath("deployments"), patch(asMerge, `{"metadata":{"annotations":{"replicaguard.io/mode":"`+mode+`"}}}`))
			}
			require.Equal(t, c.before, s.wouldStore(t, deployment, 2))
			annotate(c.annotation)
			s.awaitStores(t, deployment, c.after)

			annotate("off")
			s.awaitStores(t, deployment, c.before)
			s.awaitProblem(t, finding.BadAnnotation, `"off" is not valid; allowed: enforce, audit, pass`)
		})
	}
}
