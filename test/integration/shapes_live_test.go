package integration

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/test/cluster"
)

// These are the controls of TestAStuckOperatorFinishesWithNoSetting: under view: live the count holds, and each
// operator pays for it.

// scaledWithoutTheView returns once the operator has seen the HPA's five pods.
func scaledWithoutTheView(t *testing.T, options cluster.OperatorOptions) *shapeScene {
	t.Helper()
	s := newShapeScene(t, "live", options)
	s.scale(t, 5)
	require.EqualValues(t, 5, s.awaitPass(t).Replicas)
	return s
}

// assertNeverFinishes checks that further passes leave the second release unreported, with this image running.
func (s *shapeScene) assertNeverFinishes(t *testing.T, running string) (writes int) {
	t.Helper()
	last, writes := s.furtherPasses(t, 5)
	assert.False(t, last.Finished)
	state := s.state(t)
	assert.Equal(t, running, cluster.Image(state.Deployment))
	assert.Equal(t, firstImage, state.Reported)
	return writes
}

func (s *shapeScene) awaitStuck(t *testing.T) {
	t.Helper()
	// On a busy machine its first writes are too slow to tell, and it is known only by how it backs off.
	require.EventuallyWithT(t, func(collect *assert.CollectT) {
		assert.Contains(collect, s.problems(t, collect, finding.Stuck), s.app.Namespace+"/web")
	}, cluster.Patience, 100*time.Millisecond)
}

// assertTheViewCures follows the advice of the problem, and restarts nothing.
func (s *shapeScene) assertTheViewCures(t *testing.T) {
	t.Helper()
	s.setView(t, "auto")
	// It may have backed off for minutes, and the view starts only at a write.
	eventually(t, func(collect *assert.CollectT) {
		require.NoError(collect, s.app.Touch(t.Context()))
		assert.Contains(collect, s.proxy.Log(), "view started")
	})
	s.awaitReported(t, secondImage)
	eventually(t, func(collect *assert.CollectT) { assert.Empty(collect, s.problems(t, collect, finding.Stuck)) })
	s.assertQuietThrough(t, "rest", func() {})
	assert.Equal(t, []int32{askedCount, 5}, countsOf(t, s.history))
}

func TestStepwiseLandsNoImageWithoutTheView(t *testing.T) {
	t.Parallel()
	s := scaledWithoutTheView(t, cluster.OperatorOptions{Shape: cluster.Stepwise})
	// A new process has not yet backed off, so its whole burst meets a Deployment at rest.
	s.restartOperator(t)
	s.awaitStuck(t)
	s.release(t, secondImage)
	s.assertNeverFinishes(t, firstImage)

	// It backs off, until one gap is longer than the whole burst that the proxy looks for.
	eventually(t, func(collect *assert.CollectT) {
		writes := s.operator.Writes()
		assert.Greater(collect, time.Since(writes[len(writes)-1].At), 11*time.Second)
	})
	assert.NotEmpty(t, s.problems(t, t, finding.Stuck), "while it is silent")
	_, writes := s.furtherPasses(t, 1)
	require.Positive(t, writes)
	assert.NotEmpty(t, s.problems(t, t, finding.Stuck), "after a lone write")

	s.assertTheViewCures(t)
}

func TestPatchingNeverReportsWithoutTheView(t *testing.T) {
	t.Parallel()
	s := scaledWithoutTheView(t, cluster.OperatorOptions{Shape: cluster.Patching})
	s.release(t, secondImage)
	s.assertNeverFinishes(t, secondImage)
	s.awaitStuck(t)

	s.assertTheViewCures(t)
}

func TestTheOtherStuckShapesNeverReportWithoutTheView(t *testing.T) {
	t.Parallel()
	for _, shape := range []cluster.Shape{cluster.Replacing, cluster.Blocking, cluster.Applying, cluster.Scaling} {
		t.Run(string(shape), func(t *testing.T) {
			t.Parallel()
			s := newShapeScene(t, "live", cluster.OperatorOptions{Shape: shape})
			before := len(s.operator.Writes())
			s.scale(t, 5)
			eventually(t, func(collect *assert.CollectT) { assert.Greater(collect, len(s.operator.Writes()), before) })
			s.release(t, secondImage)

			// That is longer than the view takes to start.
			assert.Never(t, func() bool {
				state, _ := s.app.State(t.Context()) // the last call may outlast the test
				return state.Reported == secondImage
			}, 10*time.Second, 250*time.Millisecond)
			assert.Equal(t, firstImage, s.state(t).Reported)
			assert.Equal(t, []int32{askedCount, 5}, countsOf(t, s.history))
			if shape == cluster.Replacing {
				s.awaitStuck(t)
			}
		})
	}
}

func TestWaitingNeverReportsWithoutTheView(t *testing.T) {
	t.Parallel()
	s := scaledWithoutTheView(t, cluster.OperatorOptions{Shape: cluster.Waiting})
	s.release(t, secondImage)
	assert.Zero(t, s.assertNeverFinishes(t, secondImage), "it waits in silence")
	assert.Equal(t, []int32{askedCount, 5}, countsOf(t, s.history))
}

func TestUpdatingWritesOnEveryPassWithoutTheView(t *testing.T) {
	t.Parallel()
	s := scaledWithoutTheView(t, cluster.OperatorOptions{Shape: cluster.Updating})
	s.release(t, secondImage)
	s.awaitReported(t, secondImage)
	_, writes := s.furtherPasses(t, 3)
	assert.GreaterOrEqual(t, writes, 3)
	assert.Equal(t, []int32{askedCount, 5}, countsOf(t, s.history))
}

func TestRewritingOnASlowTimerIsNotCalledStuck(t *testing.T) {
	t.Parallel()
	s := scaledWithoutTheView(t, cluster.OperatorOptions{Shape: cluster.Updating, Resync: 2 * time.Second})

	// As many writes would make it stuck if they came in a burst. The problem would then last a day.
	before := len(s.operator.Writes())
	eventually(t, func(collect *assert.CollectT) { assert.GreaterOrEqual(collect, len(s.operator.Writes())-before, 10) })

	assert.Empty(t, s.problems(t, t, finding.Stuck))
	assert.Equal(t, []int32{askedCount, 5}, countsOf(t, s.history))
}
