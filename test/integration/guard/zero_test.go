package guard

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/test/cluster"
)

func TestA0ThatKEDAWouldUndo(t *testing.T) {
	t.Parallel()
	s := sceneOn(t, ownCluster(t))
	s.installKEDA(t)
	policy := s.startRoute(t, `{}`)
	const image = `{"spec":{"replicas":0,"template":{"spec":{"containers":[{"name":"app","image":"app:2"}]}}}}`
	zero := patch(asStrategic, image)
	annotate := func(key, value string) request {
		return patch(asMerge, fmt.Sprintf(`{"metadata":{"annotations":{"autoscaling.keda.sh/%s":%q}}}`, key, value))
	}
	// The operator's own changes to the ScaledObject count at once.
	runAt3 := func(spec string, status kedaStatus) {
		s.guarded.send(t, s.path(keda), remove)
		s.reset(t, deployment, 3)
		s.guarded.must(t, keda.collection(s.namespace), post(fmt.Sprintf(
			`{"apiVersion":"keda.sh/v1alpha1","kind":"ScaledObject","metadata":{"name":"web"},"spec":{%s"scaleTargetRef":{"name":"web"}},"status":%s}`, spec, status)))
	}
	active := kedaStatus{active: "True"}

	t.Run("is corrected", func(t *testing.T) {
		for name, c := range map[string]struct {
			spec   string
			status kedaStatus
			want   int
		}{
			"active":                  {"", active, 3},
			"idle with a minimum":     {`"minReplicaCount":1,`, kedaStatus{}, 3},
			"idle":                    {"", kedaStatus{}, 0},
			"idle with an idle count": {`"minReplicaCount":1,"idleReplicaCount":0,`, kedaStatus{}, 0},
			"broken":                  {`"minReplicaCount":1,`, kedaStatus{ready: "False"}, 0},
		} {
			runAt3(c.spec, c.status)
			require.Zero(t, deployment.countIn(s.direct.must(t, s.path(deployment), zero.with("dryRun=All"))), "the control")
			stored := s.guarded.must(t, s.path(deployment), zero)
			assert.Equal(t, c.want, deployment.countIn(stored), name)
			assert.Contains(t, stored.body, "app:2", name)
		}
	})

	t.Run("a shutdown works in either order", func(t *testing.T) {
		updater := s.through(t, s.newAccount(t, "updater", cluster.Rule("apps", "*", "get,update"), cluster.Rule("keda.sh", "*", "*")))
		for name, c := range map[string]struct {
			operator client
			zero     request
		}{
			"patch": {s.guarded, zero}, "scale": {s.guarded, scaleTo(0)}, "apply": {s.guarded, apply(deployment.original("0")).forced()},
			"PUT": {updater, putAs(t, asProtobuf, deployment.original("0"))}, "PUT of the scale": {updater, put(asJSON, scale("")).onScale()},
		} {
			for _, stop := range []request{annotate("paused", "true"), annotate("paused-replicas", "0"), remove} {
				runAt3("", active)
				c.operator.must(t, s.path(keda), stop)
				c.operator.must(t, s.path(deployment), c.zero)
				assert.Zero(t, s.count(t, deployment), "%s after %s", name, stop.body)

				runAt3("", active)
				c.operator.must(t, s.path(deployment), c.zero)
				require.Equal(t, 3, s.count(t, deployment), name)
				c.operator.must(t, s.path(keda), stop)
				assert.Zero(t, s.count(t, deployment), "%s before %s", name, stop.body)
			}
		}
	})

	t.Run("no 0 is sent", func(t *testing.T) {
		other := s.through(t, s.newAccount(t, "other", cluster.Rule("*", "*", "*")))
		for name, then := range map[string]func(){
			"under a pause at 2": func() { s.guarded.must(t, s.path(keda), annotate("paused-replicas", "2")) },
			"for another change": func() { s.guarded.must(t, s.path(keda), patch(asMerge, `{"spec":{"maxReplicaCount":9}}`)) },
			"for a KEDA that has broken": func() {
				s.guarded.must(t, s.path(keda), patch(asMerge, `{"status":`+kedaStatus{ready: "False"}.String()+`}`))
			},
			"for a dry run":          func() { s.guarded.must(t, s.path(keda), remove.with("dryRun=All")) },
			"for another's deletion": func() { other.must(t, s.path(keda), remove) },
			"after a later count": func() {
				s.guarded.must(t, s.path(deployment), patch(asMerge, `{"spec":{"replicas":2}}`))
				s.guarded.must(t, s.path(keda), remove)
			},
		} {
			runAt3("", active)
			s.guarded.must(t, s.path(deployment), zero)
			then()
			assert.Equal(t, 3, s.count(t, deployment), name)
		}
	})

	t.Run("an operator that waits for it is stuck", func(t *testing.T) {
		runAt3("", active)
		eventually(t, func(t *assert.CollectT) {
			for range 10 {
				s.guarded.must(t, s.path(deployment), zero)
			}
			assert.Contains(t, s.problems(t, finding.Stuck), "set zero: operator")
		})
		writePolicy(t, policy, `{zero: operator}`)
		eventually(t, func(t *assert.CollectT) {
			assert.Zero(t, deployment.countIn(s.guarded.must(t, s.path(deployment), zero)))
		})
	})
}

// The HPA controller scales first, and writes its status second.
func TestAnHPAGetsAMomentToClaimIts0(t *testing.T) {
	t.Parallel()
	c, err := cluster.Start(t.Context(), cluster.Options{NoControllerManager: true, FeatureGates: []string{"HPAScaleToZero=true"}})
	require.NoError(t, err)
	t.Cleanup(c.Stop)
	s := sceneOn(t, c)
	const toZero = `"minReplicas":0,"metrics":[{"type":"External","external":{"metric":{"name":"queue"},"target":{"type":"Value","value":"1"}}}],"maxReplicas"`
	s.admin.must(t, hpaKind.collection(s.namespace), post(strings.Replace(hpa("web", "apps/v1", "Deployment", "web"), `"maxReplicas"`, toZero, 1)))
	var mu sync.Mutex
	afterRead := func() {}
	s.startBehind(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		server.ServeHTTP(w, r)
		if r.Method == http.MethodGet && r.URL.Path == s.path(deployment) && r.URL.RawQuery == "" {
			mu.Lock()
			defer mu.Unlock()
			afterRead()
		}
	})
	require.NoError(t, s.proxy.WaitReady(t.Context()))
	write := put(asJSON, deployment.manifest("2"))

	s.reset(t, deployment, 0)
	assert.Equal(t, 2, deployment.countIn(s.guarded.must(t, s.path(deployment), write)), "a person's 0, which is also the control")

	s.reset(t, deployment, 0)
	mu.Lock()
	afterRead = func() {
		s.admin.must(t, s.hpaPath("web")+"/status", patch(asMerge, `{"status":{"conditions":[{"type":"ScaledToZero","status":"True"}]}}`))
	}
	mu.Unlock()
	stored := s.guarded.must(t, s.path(deployment), write)
	assert.Zero(t, deployment.countIn(stored))
	assert.Equal(t, "landed", stored.text("metadata", "labels", "edit"))
}
