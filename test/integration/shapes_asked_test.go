package integration

import (
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/test/cluster"
)

func TestAnOperatorNeverSeesTheLiveCountUnderAsked(t *testing.T) {
	t.Parallel()
	for _, shape := range []cluster.Shape{cluster.Stepwise, cluster.Waiting} {
		t.Run(string(shape), func(t *testing.T) {
			t.Parallel()
			s := newShapeScene(t, "asked", cluster.OperatorOptions{Shape: shape})
			reports := watchCount(t, cluster.Apps, s.app.Namespace, s.app.Name)

			s.assertQuietThrough(t, "a scale", func() { s.scale(t, 5) })
			s.release(t, secondImage)
			s.awaitReported(t, secondImage)
			s.assertQuietThrough(t, "a scale while the proxy is down", func() {
				s.proxy.Kill()
				s.scale(t, 7)
				require.NoError(t, s.proxy.Start(t.Context()))
			})
			s.assertQuietThrough(t, "its own restart", func() { s.restartOperator(t) })
			s.release(t, thirdImage)
			s.awaitReported(t, thirdImage)
			s.assertQuietThrough(t, "rest", func() {})

			assert.Equal(t, []int32{askedCount, 5, 7}, countsOf(t, s.history))
			assert.Equal(t, []int32{askedCount}, countsOf(t, reports), "the App's own count")
			for _, pass := range s.operator.Passes() {
				require.EqualValues(t, askedCount, pass.Replicas, "the count in the operator's cache at version %s", pass.DeploymentVersion)
			}
			assert.Empty(t, s.problems(t, t, finding.Stuck))
			assert.Empty(t, s.problems(t, t, finding.ViewFailed))
			if shape == cluster.Waiting {
				assertReportedOnlyOnceRolledOut(t, s.history, reports, secondImage)
				assertReportedOnlyOnceRolledOut(t, s.history, reports, thirdImage)
			}
		})
	}
}

// assertQuietThrough checks that the operator writes nothing during an event or in the passes after it, and asks for no more.
func (s *shapeScene) assertQuietThrough(t *testing.T, title string, event func()) {
	t.Helper()
	before := len(s.operator.Writes())
	event()
	last, _ := s.furtherPasses(t, 3)
	assert.True(t, last.Finished, "finished after %s", title)
	assert.Len(t, s.operator.Writes(), before, "writes through %s", title)
}

// assertReportedOnlyOnceRolledOut orders the two histories by version, which one etcd gives to both.
func assertReportedOnlyOnceRolledOut(t *testing.T, workload, reports *cluster.History, image string) {
	t.Helper()
	rolledOut := firstVersionWhere(t, workload, func(object *unstructured.Unstructured) bool {
		var d appsv1.Deployment
		require.NoError(t, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &d))
		return cluster.Image(&d) == image && cluster.RolledOut(&d)
	})
	reported := firstVersionWhere(t, reports, func(object *unstructured.Unstructured) bool {
		finished, _, _ := unstructured.NestedString(object.Object, "status", "image")
		return finished == image
	})
	assert.Greater(t, reported, rolledOut, "%s was reported before all of the autoscaler's pods had it", image)
}

func firstVersionWhere(t *testing.T, history *cluster.History, holds func(*unstructured.Unstructured) bool) int {
	t.Helper()
	samples := history.Samples()
	first := slices.IndexFunc(samples, func(s cluster.Sample) bool { return holds(s.Object) })
	require.NotEqual(t, -1, first)
	version, err := strconv.Atoi(samples[first].Object.GetResourceVersion())
	require.NoError(t, err)
	return version
}
