package guard

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/test/cluster"
)

func TestACountStaysGuardedWhenItsCRDCanNoLongerBeRead(t *testing.T) {
	s := newScene(t)
	k := s.define(t, s.widget(), widgetSchema)
	s.autoscale(t, k)
	guard := s.startWithRole(t, watchHPAs)
	require.NoError(t, s.cluster.Grant(t.Context(), guard, "", cluster.Rule("apiextensions.k8s.io", "customresourcedefinitions", "get")))
	s.reset(t, k, scaled)
	s.awaitStores(t, k, scaled)

	bindings := s.cluster.Client.RbacV1().ClusterRoleBindings()
	all, err := bindings.List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	for _, binding := range all.Items {
		if len(binding.Subjects) == 1 && binding.Subjects[0].Namespace == s.namespace {
			require.NoError(t, bindings.Delete(t.Context(), binding.Name, metav1.DeleteOptions{}))
		}
	}
	// Only a write makes the proxy read the CRD again.
	eventually(t, func(t *assert.CollectT) {
		s.wouldStore(t, k, 2)
		assert.Contains(t, s.problems(t, finding.MissingPermission), "customresourcedefinitions")
	})

	s.assertGuards(t, k, func() { s.reset(t, k, scaled) }, func() request { return patch(asMerge, `{"spec":{"size":{"count":2}}}`) }, 2)
}
