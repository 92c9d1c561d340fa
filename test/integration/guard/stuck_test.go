package guard

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"replicaguard.io/replicaguard/internal/finding"
)

// loop sends writes in which only the count differs, until the proxy calls that stuck.
func (s *scene) loop(t *testing.T) {
	eventually(t, func(t *assert.CollectT) {
		for range 10 {
			s.rewrite(t, deployment)
		}
		assert.Contains(t, s.problems(t, finding.Stuck), fmt.Sprintf("deployments.apps %s/web: %s keeps sending", s.namespace, s.account))
	})
}

func TestAnOperatorThatLoopsOnTheCountIsCalledStuck(t *testing.T) {
	s := scaledScene(t, newScene(t))
	s.start(t, "--view", "live")
	for i := range 30 {
		s.guarded.must(t, s.path(deployment), numberedWrite(int64(3*i+1)))
	}
	require.Empty(t, s.problems(t, finding.Stuck), "each of those changed something else")

	s.loop(t)

	assert.Contains(t, s.problems(t, finding.Stuck), "To set view: auto on its route, run: replicaguard serve ")
	assert.True(t, strings.HasSuffix(s.problems(t, finding.Stuck), " --view live --view auto"))
	metrics, err := s.proxy.Get(t.Context(), "/metrics")
	require.NoError(t, err)
	assert.Contains(t, metrics, fmt.Sprintf(`replicaguard_stuck_workload{caller=%q,resource="deployments.apps",workload="web",workload_namespace=%q} 1`, s.account, s.namespace))
	eventually(t, func(t *assert.CollectT) {
		assert.Contains(t, s.admin.get(t, "/api/v1/namespaces/"+s.namespace+"/events?fieldSelector=reason=Stuck,type=Warning").body, "writeBack if it counts pods")
	})
}

func TestALoopThatTheViewDoesNotEndIsCalledStuck(t *testing.T) {
	s := scaledScene(t, newScene(t))
	s.start(t, s.asSidecar(t, "operator:1")...)
	s.earnView(t)

	require.EventuallyWithT(t, func(t *assert.CollectT) {
		assertShown(t, s.rewrite(t, deployment), 2)
		assert.Contains(t, s.problems(t, finding.Stuck), "writeBack")
	}, time.Minute, 200*time.Millisecond)

	assert.Contains(t, s.problems(t, finding.Stuck), "&& replicaguard install operator -n "+s.namespace+" --policy replicaguard-policy.yaml")
}

func TestBeingStuckEndsWithItsCause(t *testing.T) {
	for name, cure := range map[string]func(t *testing.T, s *scene, policy string){
		"the view is turned on":       func(t *testing.T, _ *scene, policy string) { writePolicy(t, policy, `{view: auto}`) },
		"the autoscaler goes":         func(t *testing.T, s *scene, _ string) { s.admin.must(t, s.hpaPath("deployments"), remove) },
		"it scales to what was asked": func(t *testing.T, s *scene, _ string) { s.scale(t, deployment, 2) },
		"the operator agrees": func(t *testing.T, s *scene, _ string) {
			s.guarded.must(t, s.path(deployment), put(asJSON, deployment.original("5")))
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := scaledScene(t, newScene(t))
			policy := s.startRoute(t, `{view: live}`)
			s.loop(t)
			cure(t, s, policy)
			s.awaitNoProblem(t, finding.Stuck)
		})
	}
}

func TestLoopsOverOtherThingsThatArePutBackAreCalledStuck(t *testing.T) {
	for want, c := range map[string]struct {
		route string
		write request
	}{
		"the annotation replicaguard.io/asked": {"viewResources: [statefulsets.apps], " + keepForManagers, patch(asMerge, `{"metadata":{"annotations":null}}`)},
		"set zero: auto":                       {"zero: autoscaler, view: asked", put(asJSON, deployment.original("0"))},
	} {
		t.Run(want, func(t *testing.T) {
			s := newScene(t)
			s.autoscale(t, deployment)
			s.startRoute(t, "{"+c.route+"}")
			s.resetViewed(t, deployment)
			eventually(t, func(t *assert.CollectT) {
				for range 10 {
					s.guarded.must(t, s.path(deployment), c.write)
				}
				assert.Contains(t, s.problems(t, finding.Stuck), want)
			})
		})
	}
}
