package integration

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"replicaguard.io/replicaguard/internal/asked"
	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/test/cluster"
)

func TestAStuckOperatorFinishesWithNoSetting(t *testing.T) {
	t.Parallel()
	for _, shape := range []cluster.Shape{cluster.Stepwise, cluster.Replacing, cluster.Blocking, cluster.Applying, cluster.Scaling} {
		t.Run(string(shape), func(t *testing.T) {
			t.Parallel()
			s := newShapeScene(t, noSetting, cluster.OperatorOptions{Shape: shape})
			s.scale(t, 5)

			released := time.Now()
			s.release(t, secondImage)
			s.awaitReported(t, secondImage)
			t.Logf("the release took %.1f s", time.Since(released).Seconds())

			s.scale(t, 7)
			s.release(t, thirdImage)
			s.awaitReported(t, thirdImage)
			version := s.state(t).Deployment.ResourceVersion
			last, writes := s.furtherPasses(t, 3)
			assert.True(t, last.Finished, "it asks for no further pass")
			assert.Equal(t, version, last.DeploymentVersion)
			if shape != cluster.Applying {
				assert.Zero(t, writes)
			}
			assert.Equal(t, []int32{askedCount, 5, 7}, countsOf(t, s.history))
			assert.Empty(t, s.problems(t, t, finding.Stuck))
		})
	}
}

func TestAnOperatorThatOnlyAnswersEventsKeepsSeeingTheLiveCount(t *testing.T) {
	t.Parallel()
	s := newShapeScene(t, noSetting, cluster.OperatorOptions{Shape: cluster.Updating})
	s.scale(t, 5)
	s.release(t, secondImage)
	s.awaitReported(t, secondImage)

	// Without the restarts, these bursts would be three rounds.
	for range 3 {
		eventually(t, func(collect *assert.CollectT) {
			writes := s.operator.Writes()
			assert.Greater(collect, time.Since(writes[len(writes)-1].At), 4*time.Second)
		})
		s.restartOperator(t)
		last, writes := s.furtherPasses(t, 3)
		require.Positive(t, writes)
		assert.EqualValues(t, 5, last.Replicas)
	}

	assert.NotContains(t, s.state(t).Deployment.Annotations, asked.Key)
	assert.Equal(t, []int32{askedCount, 5}, countsOf(t, s.history))
}
