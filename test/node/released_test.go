//go:build node

package node_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"replicaguard.io/replicaguard/test/cluster"
	"replicaguard.io/replicaguard/test/node"
)

// released is what the first release's inject wrote, with today's image and the Go operator as user.
func (s *scenario) released(w way, user int) string {
	s.Helper()
	manifests, err := cluster.ReleasedManifests(s.Context(), "4401406/"+string(w), s.namespace, node.GuardImage)
	require.NoError(s, err)
	image := goClient.image(s.T)
	if w != kubeconfig {
		image += "\n          args: [--in-cluster]"
	}
	return strings.NewReplacer("example.com/operator:v1", image, "runAsUser: 1000", fmt.Sprint("runAsUser: ", user)).Replace(manifests)
}

func TestReleasedManifestsRunWithTodaysImage(t *testing.T) {
	t.Parallel()
	// With links in the shared volume, they only ever worked for an operator that is the sidecar's user.
	for w, user := range map[way]int{inCluster: 65532, legacy: 65532, kubeconfig: 1000} {
		t.Run(string(w), func(t *testing.T) {
			t.Parallel()
			s := newScenario(t, "restricted")
			s.apply(s.released(w, user))
			s.awaitWrites()
			s.assertCountHeld()
		})
	}
}

// Its first half shows that this node catches a shared volume with `medium: Memory`.
func TestInjectingAgainMendsAReleasedOperator(t *testing.T) {
	t.Parallel()
	for _, w := range []way{inCluster, legacy} {
		t.Run(string(w), func(t *testing.T) {
			t.Parallel()
			s := newScenario(t, "restricted")
			s.apply(s.released(w, 1000))
			assert.Contains(t, s.awaitFailure(), "token: permission denied")
			broken := onlyPod(t, s.namespace).Name

			// A patch from the live object, since one from the original manifests would take no field out.
			live := kubectl(t, "", "get", "deployment", "operator", "-n", s.namespace, "-o", "yaml")
			patch := s.injected(live, "--image", node.GuardImage, "-o", "patch")
			kubectl(t, "", "patch", "deployment", "operator", "-n", s.namespace, "--patch", patch)
			eventually(t, func(collect *assert.CollectT) {
				pods := podsIn(t, s.namespace)
				assert.True(collect, len(pods) == 1 && pods[0].Name != broken)
			})
			s.awaitWrites()
			s.assertCountHeld()
		})
	}
}
