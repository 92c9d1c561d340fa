package guard

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"replicaguard.io/replicaguard/internal/policy"
)

var (
	cachesSeed  = flag.Uint64("caches.seed", 1, "the seed of TestCachesEqualAFreshList")
	cachesSteps = flag.Int("caches.steps", 80, "the steps of TestCachesEqualAFreshList")
)

func TestCachesEqualAFreshList(t *testing.T) {
	s := newScene(t)
	random := rand.New(rand.NewPCG(*cachesSeed, 0))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	// Each may be stopped only three times a minute, so there are several.
	names := []string{"a", "b", "c", "d"}
	autoscale := func(name string) { s.admin.must(t, s.hpaPath(name), apply(hpa(name, "apps/v1", "Deployment", name))) }
	for _, name := range names {
		s.admin.must(t, deployment.collection(s.namespace), post(strings.ReplaceAll(deployment.original("5"), `"web"`, `"`+name+`"`)))
		autoscale(name)
	}
	policyPath := policyFile(t, `{}`)
	s.start(t, append(s.asSidecar(t, "operator:1"), "--policy", policyPath)...)
	caches := []cache{s.startCache(t, asJSON), s.startCache(t, asProtobuf)}

	// Most steps lead towards the view, or it would hardly ever be on.
	steps := []func(name, path string){
		func(_, path string) { s.guarded.must(t, path, scaleTo(1+random.IntN(3))) },
		func(_, path string) { s.guarded.must(t, path, scaleTo(2)) },
		func(_, path string) {
			s.guarded.must(t, path, patch(asMerge, fmt.Sprintf(`{"spec":{"replicas":%d}}`, random.IntN(4))))
		},
		func(_, path string) { s.admin.must(t, path, scaleTo(random.IntN(9))) },
		func(_, path string) {
			s.admin.must(t, path+"/status", patch(asMerge, fmt.Sprintf(`{"status":{"replicas":9,"readyReplicas":%d}}`, random.IntN(9))))
		},
		func(name, _ string) { autoscale(name) },
		func(name, _ string) { []client{s.admin, s.guarded}[random.IntN(2)].send(t, s.hpaPath(name), remove) },
		func(string, string) {
			s.switchMode(t, policy.Mode(pick("enforce", "enforce", "enforce", "audit", "pass")))
		},
		func(string, string) {
			writePolicy(t, policyPath, pick(`{}`, `{}`, `{view: asked}`, `{view: asked}`, `{view: live}`, `{serviceAccounts: [a/b]}`))
		},
	}
	restart := func() {
		s.proxy.Kill()
		require.NoError(t, s.proxy.Start(t.Context()))
		require.NoError(t, s.proxy.WaitReady(t.Context()))
	}

	for step := range *cachesSteps {
		name := pick(names...)
		// Informers back off for longer after each restart.
		if step%25 == 24 {
			restart()
		} else {
			steps[random.IntN(len(steps))](name, deployment.collection(s.namespace)+"/"+name)
		}
		eventually(t, func(collect *assert.CollectT) {
			fresh, err := s.deploymentsAccepting(asJSON).List(t.Context(), metav1.ListOptions{})
			require.NoError(collect, err)
			for _, c := range caches {
				cached, err := c.List(labels.Everything())
				require.NoError(collect, err)
				require.Len(collect, cached, len(fresh.Items))
				for _, want := range fresh.Items {
					got, err := c.Get(want.Name)
					require.NoError(collect, err)
					assert.Equal(collect, encoded(collect, &want), encoded(collect, got), "seed %d, step %d", *cachesSeed, step)
				}
			}
		})
	}
	starts, stops := strings.Count(s.proxy.Log(), "view started"), strings.Count(s.proxy.Log(), "view stopped")
	t.Logf("the view started %d times, and stopped %d times", starts, stops)
	assert.Positive(t, min(starts, stops))
}

// encoded leaves out the kind, which only some encodings repeat in each object.
func encoded(t require.TestingT, d *appsv1.Deployment) string {
	data, err := d.Marshal()
	require.NoError(t, err)
	return string(data)
}
