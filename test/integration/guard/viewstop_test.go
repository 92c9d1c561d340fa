package guard

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	appslisters "k8s.io/client-go/listers/apps/v1"

	"replicaguard.io/replicaguard/internal/asked"
	"replicaguard.io/replicaguard/internal/evidence"
	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/internal/guard"
	"replicaguard.io/replicaguard/internal/policy"
	"replicaguard.io/replicaguard/test/cluster"
)

// cache is an informer of the scene's Deployments, through the proxy.
type cache struct {
	appslisters.DeploymentNamespaceLister
}

func (s *scene) startCache(t *testing.T, accept string) cache {
	config := s.proxy.Route(s.account.Config)
	config.AcceptContentTypes = accept
	factory := informers.NewSharedInformerFactoryWithOptions(kubernetes.NewForConfigOrDie(config), 0, informers.WithNamespace(s.namespace))
	lister := factory.Apps().V1().Deployments().Lister().Deployments(s.namespace)
	ctx, stop := context.WithCancel(t.Context())
	factory.Start(ctx.Done())
	t.Cleanup(func() {
		stop()
		factory.Shutdown()
	})
	return cache{lister}
}

func (c cache) count() int {
	if web, err := c.Get("web"); err == nil {
		return int(*web.Spec.Replicas)
	}
	return -1
}

func (c cache) await(t *testing.T, want int) {
	t.Helper()
	eventually(t, func(t *assert.CollectT) { assert.Equal(t, want, c.count()) })
}

// asSidecar returns the flags with which a proxy takes itself for the sidecar of an operator with this image.
func (s *scene) asSidecar(t *testing.T, image string) []string {
	manifest := strings.NewReplacer(`"web"`, `"operator"`, `"app:1"}]`, fmt.Sprintf(
		`%q,"volumeMounts":[{"name":"replicaguard-shared","mountPath":"/shared","readOnly":true}]}],"volumes":[{"name":"replicaguard-shared"}]`, image),
	).Replace(deployment.original("1"))
	s.admin.must(t, deployment.collection(s.namespace)+"/operator", apply(manifest))
	return []string{"--record", s.namespace + "/deployment/operator"}
}

// switchMode does what the mode command does.
func (s *scene) switchMode(t *testing.T, mode policy.Mode) {
	change := new(guard.Record).SetOverride(policy.ModeOverride{Mode: mode, Until: time.Now().Add(time.Hour)}, time.Now())
	path := "/api/v1/namespaces/" + s.namespace + "/configmaps/operator-replicaguard-record"
	s.admin.must(t, path, patch(asMerge, fmt.Sprintf(`{"data":{"mode":%q}}`, *change.Data["mode"])))
}

func TestEachStopReachesACacheAtOnce(t *testing.T) {
	type change func(t *testing.T, s *scene, policy string)
	route := func(route string) change {
		return func(t *testing.T, _ *scene, policy string) { writePolicy(t, policy, route) }
	}
	for name, c := range map[string]struct {
		change change
		reason finding.ViewReason
	}{
		"mode pass":           {func(t *testing.T, s *scene, _ string) { s.switchMode(t, policy.Pass) }, finding.NotEnforced},
		"an HPA set to pass":  {func(t *testing.T, s *scene, _ string) { s.annotateMode(t, "pass") }, finding.NotEnforced},
		"audit":               {route(`{mode: audit}`), finding.NotEnforced},
		"no route":            {route(`{serviceAccounts: [a/b]}`), finding.NotEnforced},
		"view: live":          {route(`{view: live}`), finding.ViewLive},
		"other viewResources": {route(`{viewResources: [statefulsets.apps]}`), finding.NotNamed},
		"writeBack":           {route(`{writeBack: [{owner: Shop.example.com, path: /spec/size}]}`), finding.WritesBack},
		"someone scales to 0": {func(t *testing.T, s *scene, _ string) { s.scale(t, deployment, 0) }, finding.ZeroRule},
		"the operator deletes its HPA": {func(t *testing.T, s *scene, _ string) {
			s.guarded.must(t, s.hpaPath("deployments"), remove)
			assert.Empty(t, annotationOf(s.stored(t, deployment)), "before the reply")
		}, finding.NoAutoscaler},
		"a PUT with no count": {func(t *testing.T, s *scene, _ string) {
			assertShown(t, s.guarded.must(t, s.path(deployment), put(asJSON, deployment.original(""))), scaled)
		}, finding.CountOmitted},
		"an apply with no count": {func(t *testing.T, s *scene, _ string) {
			assertShown(t, s.guarded.must(t, s.path(deployment), apply(deployment.original(""))), scaled)
		}, finding.CountOmitted},
	} {
		t.Run(name, func(t *testing.T) {
			s := scaledScene(t, newScene(t))
			s.admin.must(t, s.path(deployment), patch(asMerge, `{"metadata":{"ownerReferences":[{"apiVersion":"example.com/v1","kind":"Shop","name":"a","uid":"1"}]}}`))
			policy := policyFile(t, `{}`)
			s.start(t, append(s.asSidecar(t, "operator:1"), "--policy", policy)...)
			s.earnView(t)
			informer := s.startCache(t, asProtobuf)
			informer.await(t, 2)

			c.change(t, s, policy)

			// That is well short of the wait for an autoscaler.
			require.EventuallyWithT(t, func(t *assert.CollectT) { assert.Equal(t, s.count(t, deployment), informer.count()) }, 30*time.Second, 20*time.Millisecond)
			assert.NotEqual(t, 2, informer.count())
			assert.Empty(t, s.stored(t, deployment).value("metadata", "annotations"))
			s.assertReportedOnce(t, "stopped", c.reason)
			assert.Empty(t, s.status(t).Problems)
		})
	}
}

func TestAShownCountIsNotStoredByMistake(t *testing.T) {
	for name, c := range map[string]struct {
		change func(t *testing.T, s *scene)
		code   int
	}{
		"the HPA is deleted": {func(t *testing.T, s *scene) { s.admin.must(t, s.hpaPath("deployments"), remove) }, http.StatusOK},
		"it is set to pass":  {func(t *testing.T, s *scene) { s.annotateMode(t, "pass") }, http.StatusConflict},
	} {
		t.Run(name, func(t *testing.T) {
			s := scaledScene(t, newScene(t))
			// With the guard's reads in the background held back, only the write itself can bring the stop about.
			held, release := context.WithCancel(t.Context())
			defer release()
			s.startBehind(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
				if r.URL.Path == s.path(deployment) && r.UserAgent() == "operator/v1" && r.Header.Get("X-Forwarded-For") == "" {
					<-held.Done()
				}
				server.ServeHTTP(w, r)
			})
			writing := func(r request) request {
				r.header = http.Header{"X-Forwarded-For": {"192.0.2.1"}}
				return r
			}
			require.NoError(t, s.proxy.WaitReady(t.Context()))
			s.guarded.must(t, s.path(deployment), writing(scaleTo(2)))
			newImage := strings.Replace(s.guarded.must(t, s.path(deployment), writing(request{})).body, "app:1", "app:2", 1)
			s.guarded.get(t, deployment.collection(s.namespace))
			require.Equal(t, 2, deployment.countIn(s.direct.must(t, s.path(deployment), put(asJSON, newImage).with("dryRun=All"))), "the control")

			c.change(t, s)
			eventually(t, func(t *assert.CollectT) {
				row := s.status(t).Workloads[0]
				assert.True(t, row.Released || row.Mode == "pass")
			})

			assert.Equal(t, c.code, s.guarded.send(t, s.path(deployment), writing(put(asJSON, newImage))).code)
			assert.Equal(t, scaled, s.count(t, deployment))
		})
	}
}

func TestAStopWaitsAMinuteForAnAutoscaler(t *testing.T) {
	replaced := shownScene(t)
	helm := replaced.through(t, replaced.newAccount(t, "helm", cluster.Rule("*", "*", "*")))
	deleted, restarted := scaledScene(t, sceneOn(t, replaced.cluster)), scaledScene(t, sceneOn(t, replaced.cluster))
	for _, s := range []*scene{deleted, restarted} {
		s.start(t)
		s.earnView(t)
	}
	informer := replaced.startCache(t, asJSON)
	informer.await(t, 2)

	require.NoError(t, restarted.proxy.Stop())
	began := time.Now()
	helm.must(t, replaced.hpaPath("deployments"), remove)
	for _, s := range []*scene{deleted, restarted} {
		s.admin.must(t, s.hpaPath("deployments"), remove)
	}
	require.NoError(t, restarted.proxy.Start(t.Context()))
	require.NoError(t, restarted.proxy.WaitReady(t.Context()))
	eventually(t, func(t *assert.CollectT) {
		assert.True(t, replaced.status(t).Workloads[0].Released)
		assert.True(t, deleted.status(t).Workloads[0].Released)
	})
	for _, s := range []*scene{replaced, deleted, restarted} {
		assertShown(t, s.guarded.get(t, s.path(deployment)), 2)
		for name, write := range s.askingFor(t, 2) {
			assertShown(t, s.guarded.must(t, s.path(deployment), write), 2, name)
			require.Equal(t, scaled, s.count(t, deployment), name)
		}
	}
	replaced.autoscale(t, deployment)

	for _, s := range []*scene{deleted, restarted} {
		require.EventuallyWithT(t, func(t *assert.CollectT) { assert.Empty(t, annotationOf(s.stored(t, deployment))) }, 2*time.Minute, 250*time.Millisecond)
		assert.Greater(t, time.Since(began), time.Minute)
		assert.Equal(t, 2, deployment.countIn(s.guarded.must(t, s.path(deployment), put(asJSON, deployment.original("2")))))
		assert.Equal(t, 2, s.count(t, deployment))
	}
	assert.NotContains(t, replaced.proxy.Log(), "view stopped")
	assert.Equal(t, 2, informer.count())
	assert.Equal(t, scaled, replaced.count(t, deployment))
}

func TestAnAutoscalersChangeReachesAWorkloadThatIsNotRemembered(t *testing.T) {
	s := shownScene(t)
	scaledToZero := func(status metav1.ConditionStatus) request {
		return patch(asMerge, fmt.Sprintf(`{"status":{"conditions":[{"type":"ScaledToZero","status":%q}]}}`, status))
	}
	s.guarded.must(t, s.hpaPath("deployments")+"/status", scaledToZero(metav1.ConditionTrue))
	s.scale(t, deployment, 0)
	assertShown(t, s.guarded.get(t, s.path(deployment)), 2)

	t.Log("a new guard sees only a watch that resumes, with a token that is then revoked")
	s.proxy.Kill()
	s.start(t)
	secrets := "/api/v1/namespaces/" + s.namespace + "/secrets"
	s.admin.must(t, secrets, post(`{"metadata":{"name":"pod"}}`))
	bound := `{"spec":{"boundObjectRef":{"apiVersion":"v1","kind":"Secret","name":"pod"}}}`
	config := s.proxy.Route(s.account.Config)
	config.BearerToken = s.admin.must(t, "/api/v1/namespaces/"+s.namespace+"/serviceaccounts/operator/token", post(bound)).text("status", "token")
	from := metav1.ListOptions{ResourceVersion: s.stored(t, deployment).version()}
	watcher, err := kubernetes.NewForConfigOrDie(config).AppsV1().Deployments(s.namespace).Watch(t.Context(), from)
	require.NoError(t, err)
	defer watcher.Stop()
	s.admin.must(t, secrets+"/pod", remove)
	revoked := newClient(t, config, "operator/v1")
	eventually(t, func(t *assert.CollectT) {
		assert.Equal(t, http.StatusUnauthorized, revoked.send(t, secrets, request{}).code)
	})
	s.guarded.get(t, secrets)

	s.admin.must(t, s.hpaPath("deployments")+"/status", scaledToZero(metav1.ConditionFalse))

	eventually(t, func(t *assert.CollectT) { assert.Empty(t, annotationOf(s.stored(t, deployment))) })
	s.assertReportedOnce(t, "stopped", finding.ZeroRule)
}

func TestAnAutoscalersChangeWaitsForACallerThatComesLater(t *testing.T) {
	s := shownScene(t)
	cached := s.guarded.get(t, s.path(deployment))
	// A guard that has met no caller sees the change, and only then the operator.
	change := func(autoscaler func()) {
		s.proxy.Kill()
		s.start(t, "--mode", "enforce")
		autoscaler()
		other := s.through(t, s.newAccount(t, fmt.Sprint("other-", s.proxy.PID()), cluster.Rule("*", "*", "*")))
		eventually(t, func(t *assert.CollectT) {
			assert.Equal(t, 3, deployment.countIn(other.must(t, s.path(deployment), scaleTo(3).with("dryRun=All"))))
		})
	}

	change(func() { s.admin.must(t, s.hpaPath("deployments"), remove) })
	s.guarded.must(t, s.path(deployment), put(asJSON, cached.body))
	assert.Equal(t, scaled, s.count(t, deployment))

	s.autoscale(t, deployment)
	change(func() { s.annotateMode(t, "pass") })
	s.guarded.get(t, deployment.collection(s.namespace)+"?watch=1&timeoutSeconds=1&resourceVersion="+s.stored(t, deployment).version())
	eventually(t, func(t *assert.CollectT) { assert.Empty(t, annotationOf(s.stored(t, deployment))) })
}

func TestAStopThatFailsIsTriedAgain(t *testing.T) {
	s := scaledScene(t, newScene(t))
	var refusal, refused atomic.Int64
	s.startBehind(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		code := int(refusal.Load())
		if code != 0 && (r.URL.Path == "/readyz" || r.URL.Query().Get("fieldManager") == "replicaguard") {
			refused.Add(1)
			refuse(w, code)
			return
		}
		server.ServeHTTP(w, r)
	})
	require.NoError(t, s.proxy.WaitReady(t.Context()))
	s.earnView(t)

	t.Log("a starting server refuses it")
	refusal.Store(http.StatusForbidden)
	s.guarded.must(t, s.hpaPath("deployments"), remove)
	require.Positive(t, refused.Load())
	s.awaitProblem(t, finding.ViewFailed, "is still shown its own")
	s.guarded.must(t, s.path(deployment), put(asJSON, deployment.manifest("2")))
	assert.Equal(t, scaled, s.count(t, deployment), "the shown count is not stored meanwhile")

	refusal.Store(0)
	require.EventuallyWithT(t, func(t *assert.CollectT) { assert.Empty(t, annotationOf(s.stored(t, deployment))) }, 2*time.Minute, 250*time.Millisecond)
	s.awaitNoProblem(t, finding.ViewFailed)
}

func TestAGuardWithAnotherPolicyStopsTheViewThreeTimesAMinute(t *testing.T) {
	s := shownScene(t)
	late := s.guarded
	s.start(t, "--view", "live")
	informer := s.startCache(t, asJSON)

	for range 3 {
		informer.await(t, scaled)
		eventually(t, func(t *assert.CollectT) { assert.Empty(t, annotationOf(s.stored(t, deployment))) })
		late.must(t, s.path(deployment), scaleTo(2))
	}
	informer.await(t, 2)
	for range 5 {
		assertShown(t, s.guarded.must(t, s.path(deployment), patch(asMerge, `{"spec":{"paused":true}}`)), 2)
	}
	assert.Equal(t, 3, strings.Count(s.proxy.Log(), "view stopped"))
}

func TestGatewayPodsGetAPolicyAtDifferentTimes(t *testing.T) {
	s := scaledScene(t, newScene(t))
	latePolicy := s.startRoute(t, `{}`)
	s.earnView(t)
	late := s.guarded
	s.startRoute(t, `{view: live}`)

	list := late.get(t, deployment.collection(s.namespace))
	require.Contains(t, list.body, `"replicas":2`)
	watcher, err := s.deploymentsAccepting(asJSON).Watch(t.Context(), metav1.ListOptions{ResourceVersion: list.version()})
	require.NoError(t, err)
	defer watcher.Stop()
	writePolicy(t, latePolicy, `{view: live}`)

	assert.Contains(t, fmt.Sprint(nextChange(watcher).Object), "Replicas:*5")
}

func TestAFixedOperatorShowsAsFixed(t *testing.T) {
	s := scaledScene(t, newScene(t))
	restartWith := func(image string, args ...string) {
		if s.proxy != nil {
			require.NoError(t, s.proxy.Stop())
		}
		s.start(t, append(s.asSidecar(t, image), args...)...)
	}
	// A write comes after any stop that is due, and a read may come before it.
	shown := func() int {
		s.guarded.get(t, s.path(deployment))
		return deployment.countIn(s.guarded.must(t, s.path(deployment), patch(asMerge, `{}`)))
	}
	restartWith("operator:1")
	s.earnView(t)
	assert.Contains(t, annotationOf(s.stored(t, deployment)), `"image":"operator:1"`)
	assert.Contains(t, s.verdictOn(t, s.account).Evidence, "until its image changes")
	restartWith("operator:1")
	assert.Equal(t, 2, shown())

	t.Log("an annotation of the last release names no image")
	released := fmt.Sprintf(`{"for":"deployments.apps/%s/web","by":{%q:{"replicas":3}}}`, s.namespace, s.account)
	s.admin.must(t, s.path(deployment), patch(asMerge, fmt.Sprintf(`{"metadata":{"annotations":{%q:%q}}}`, asked.Key, released)))
	restartWith("operator:1", "--view", "asked")
	assert.Equal(t, 3, shown())
	restartWith("operator:1")
	assert.Equal(t, scaled, shown())
	s.earnView(t)

	restartWith("operator:2")
	assert.Equal(t, scaled, shown())
	assert.Contains(t, s.proxy.Log(), `"reason":"image-changed"`)
	eventually(t, func(collect *assert.CollectT) {
		s.scale(t, deployment, s.count(t, deployment)+1)
		s.guarded.must(collect, s.path(deployment), put(asJSON, s.guarded.get(collect, s.path(deployment)).body))
		verdict := s.verdictOn(collect, s.account)
		assert.Equal(collect, evidence.SafeToRemove, verdict.Verdict, verdict.Evidence)
	})
}

func TestASecondOperatorLeavesTheViewOfTheFirst(t *testing.T) {
	s := scaledScene(t, newScene(t))
	s.start(t, "--mode", "enforce")
	s.earnView(t)
	other := s.through(t, s.newAccount(t, "other", cluster.Rule("*", "*", "*")))
	assert.Equal(t, scaled, deployment.countIn(other.must(t, s.path(deployment), put(asJSON, deployment.manifest("3")))))
	assertShown(t, s.guarded.get(t, s.path(deployment)), 2)
}
