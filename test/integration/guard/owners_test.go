package guard

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/test/cluster"
)

func TestOnlyTheTargetOfAnHPAIsGuarded(t *testing.T) {
	for _, c := range []struct {
		name, apiVersion, kind, target string
		want                           int
	}{
		{"its HPA", "apps/v1", "Deployment", "web", scaled},
		{"another version", "apps/v1beta2", "Deployment", "web", scaled},
		{"the kind in lower case", "apps/v1", "deployment", "web", scaled},
		{"the kind in upper case", "apps/v1", "DEPLOYMENT", "web", 2},
		{"another kind of the same name", "apps/v1", "StatefulSet", "web", 2},
		{"another group", "extensions/v1beta1", "Deployment", "web", 2},
		{"another name", "apps/v1", "Deployment", "api", 2},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newScene(t)
			s.admin.must(t, hpaKind.collection(s.namespace), post(hpa("hpa", c.apiVersion, c.kind, c.target)))
			s.start(t)
			s.reset(t, deployment, scaled)
			s.guarded.must(t, s.path(deployment), put(asJSON, deployment.manifest("2")))
			assert.Equal(t, c.want, s.count(t, deployment))
		})
	}
}

func TestAnotherAccountIsNotGuarded(t *testing.T) {
	s := newScene(t)
	s.autoscale(t, deployment)
	s.start(t)
	s.reset(t, deployment, scaled)
	write := put(asJSON, deployment.manifest("2"))
	require.Equal(t, scaled, deployment.countIn(s.guarded.must(t, s.path(deployment), write)))

	other := s.through(t, s.newAccount(t, "other", cluster.Rule("*", "*", "*")))
	assert.Equal(t, 2, deployment.countIn(other.must(t, s.path(deployment), write)))
}

func TestAnAutoscalerTakesHoldAndLetsGo(t *testing.T) {
	s := newScene(t)
	s.start(t)
	s.reset(t, deployment, scaled)
	require.Equal(t, 2, s.wouldStore(t, deployment, 2), "with no autoscaler")

	s.autoscale(t, deployment)
	s.awaitStores(t, deployment, scaled)
	aimAt := func(name string) request { return patch(asMerge, `{"spec":{"scaleTargetRef":{"name":"`+name+`"}}}`) }
	s.admin.must(t, s.hpaPath("deployments"), aimAt("api"))
	s.awaitStores(t, deployment, 2)
	s.admin.must(t, s.hpaPath("deployments"), aimAt("web"))
	s.awaitStores(t, deployment, scaled)
	s.admin.must(t, s.hpaPath("deployments"), remove)
	s.awaitStores(t, deployment, 2)
}

func TestSeveralAutoscalersAreReported(t *testing.T) {
	s := newScene(t)
	s.autoscale(t, deployment)
	s.admin.must(t, hpaKind.collection(s.namespace), post(hpa("second", "apps/v1", "Deployment", "web")))
	s.start(t)
	s.reset(t, deployment, scaled)
	require.Equal(t, scaled, s.wouldStore(t, deployment, 2))
	s.awaitProblem(t, finding.SeveralAutoscalers, "HorizontalPodAutoscaler/deployments and HorizontalPodAutoscaler/second")

	s.admin.must(t, s.hpaPath("deployments"), remove)
	eventually(t, func(t *assert.CollectT) {
		assert.Equal(t, scaled, s.wouldStore(t, deployment, 2))
		assert.Empty(t, s.problems(t, finding.SeveralAutoscalers))
	})
}

func TestZeroRule(t *testing.T) {
	for _, c := range []struct {
		zero                             string
		toZero, fromZero, fromItsOwnZero int
	}{
		{"auto", 0, 2, 0},
		{"operator", 0, 2, 2},
		{"autoscaler", scaled, 0, 0},
	} {
		t.Run(c.zero, func(t *testing.T) {
			s := newScene(t)
			k := deployment
			s.autoscale(t, k)
			s.startRoute(t, "{zero: "+c.zero+"}")
			check := func(live, asked, want int) {
				count := fmt.Sprint(asked)
				for _, write := range []request{
					put(asJSON, k.manifest(count)),
					putAs(t, asProtobuf, k.manifest(count)),
					patch(asMerge, `{"spec":{"replicas":`+count+`}}`),
					patch(asJSONPatch, `[{"op":"replace","path":"/spec/replicas","value":`+count+`}]`),
					apply(k.manifest(count)).forced(),
					putAs(t, asProtobuf, scale(`"replicas":`+count)).onScale(),
					apply(scale(`"replicas":` + count)).forced().onScale(),
				} {
					s.reset(t, k, live)
					s.guarded.must(t, s.path(k), write)
					assert.Equal(t, want, s.count(t, k), "%s%s from %d to %d", write.contentType, write.path, live, asked)
				}
			}
			check(scaled, 0, c.toZero)
			s.reset(t, k, scaled)
			s.guarded.must(t, s.path(k), put(asJSON, scale("")).onScale())
			assert.Equal(t, c.toZero, s.count(t, k), "a Scale with no count asks for 0")
			check(0, 2, c.fromZero)

			s.admin.must(t, s.hpaPath(k.Resource)+"/status", patch(asMerge,
				`{"status":{"desiredReplicas":0,"conditions":[{"type":"ScaledToZero","status":"True"}]}}`))
			s.reset(t, k, 0)
			s.awaitStores(t, k, c.fromItsOwnZero)
			check(0, 2, c.fromItsOwnZero)
		})
	}
}

func TestAWriteThatTheZeroRulePassesKeepsItsConflict(t *testing.T) {
	s := newScene(t)
	s.autoscale(t, deployment)
	s.start(t)
	s.reset(t, deployment, scaled)
	assert.Equal(t, http.StatusConflict, s.guarded.send(t, s.path(deployment), apply(deployment.original("0"))).code)
}

func TestKEDA(t *testing.T) {
	t.Parallel()
	s := sceneOn(t, ownCluster(t))
	k := deployment
	edit := func(mergePatch string) { s.admin.must(t, s.path(keda), patch(asMerge, mergePatch)) }
	active := func(status string) { edit(`{"status":` + kedaStatus{active: status}.String() + `}`) }
	s.start(t)
	s.reset(t, k, scaled)
	require.Equal(t, 2, s.wouldStore(t, k, 2), "the control")

	t.Log("installed while the proxy runs")
	s.installKEDA(t)
	s.awaitStores(t, k, scaled)

	t.Log("idle, and active again")
	s.scale(t, k, 0)
	active("False")
	s.awaitStores(t, k, 0)
	active("True")
	s.awaitStores(t, k, 2)

	t.Log("a broken trigger is not idle")
	active("False")
	s.awaitStores(t, k, 0)
	edit(`{"status":` + kedaStatus{ready: "False"}.String() + `}`)
	s.awaitStores(t, k, 2)

	t.Log("idle only where it may be")
	edit(`{"spec":{"minReplicaCount":1,"idleReplicaCount":0}}`)
	active("False")
	s.awaitStores(t, k, 0)
	edit(`{"spec":{"idleReplicaCount":null}}`)
	s.awaitStores(t, k, 2)

	t.Log("paused at 0, and at another count")
	edit(`{"metadata":{"annotations":{"autoscaling.keda.sh/paused-replicas":"0"}}}`)
	s.awaitStores(t, k, 0)
	edit(`{"metadata":{"annotations":{"autoscaling.keda.sh/paused-replicas":"5"}}}`)
	s.awaitStores(t, k, 2)
	s.scale(t, k, scaled)
	assert.Equal(t, scaled, s.wouldStore(t, k, 2))

	t.Log("known before the first write after a start")
	for range 10 {
		s.proxy.Kill()
		require.NoError(t, s.proxy.Start(t.Context()))
		var first reply
		eventually(t, func(collect *assert.CollectT) {
			first = s.guarded.must(collect, s.path(k), put(asJSON, k.manifest("2")))
		})
		require.Equal(t, scaled, k.countIn(first))
	}

	t.Log("its own HPA is no rival, and speaks through it")
	owner := fmt.Sprintf(`"annotations":{"replicaguard.io/mode":"audit"},"ownerReferences":[{"apiVersion":"keda.sh/v1alpha1","kind":"ScaledObject","name":"web","uid":%q}]`,
		s.stored(t, keda).text("metadata", "uid"))
	s.admin.must(t, hpaKind.collection(s.namespace), post(withMetadata(hpa("keda-hpa-web", "apps/v1", "Deployment", "web"), owner)))
	s.awaitStores(t, k, 2)
	assert.Empty(t, s.problems(t, finding.SeveralAutoscalers))
	s.admin.must(t, s.hpaPath("keda-hpa-web"), remove)
	s.awaitStores(t, k, scaled)

	t.Log("deleted while its finalizer holds it")
	edit(`{"metadata":{"finalizers":["finalizer.keda.sh"]}}`)
	s.admin.must(t, s.path(keda), remove)
	s.awaitStores(t, k, 2)
	edit(`{"metadata":{"finalizers":null}}`)

	t.Log("removed, and installed again")
	s.admin.must(t, crdCollection+"/scaledobjects.keda.sh", remove)
	eventually(t, func(t *assert.CollectT) {
		assert.Equal(t, http.StatusNotFound, s.admin.send(t, "/apis/keda.sh/v1alpha1", request{}).code)
		assert.Empty(t, s.problems(t, finding.BrokenWatch))
	})
	s.installKEDA(t)
	s.awaitStores(t, k, scaled)

	t.Log("without the right to watch it")
	s.startWithRole(t, watchHPAs)
	assert.Equal(t, 2, s.wouldStore(t, k, 2))
	assert.Contains(t, s.proxy.Log(), `{apiGroups: [\"keda.sh\"], resources: [\"scaledobjects\"], verbs: [\"list\", \"watch\"]}`)
}
