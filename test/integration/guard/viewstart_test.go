package guard

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"replicaguard.io/replicaguard/internal/asked"
	"replicaguard.io/replicaguard/internal/evidence"
	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/test/cluster"
)

// shownScene has default settings, and a Deployment at 5 of which the operator is shown 2.
func shownScene(t *testing.T) *scene {
	s := scaledScene(t, newScene(t))
	s.start(t)
	s.earnView(t)
	return s
}

// earnView takes the quickest way to the view.
func (s *scene) earnView(t *testing.T) {
	t.Helper()
	assertShown(t, s.guarded.must(t, s.path(deployment), scaleTo(2)), 2)
}

// assertReportedOnce checks the Event, the log line and the metric for a start or a stop.
func (s *scene) assertReportedOnce(t *testing.T, change string, reason finding.ViewReason) {
	t.Helper()
	selector := "reason=View" + strings.ToUpper(change[:1]) + change[1:] + ",involvedObject.uid=" + s.stored(t, deployment).text("metadata", "uid")
	eventually(t, func(t *assert.CollectT) {
		events, _ := s.admin.get(t, "/api/v1/namespaces/"+s.namespace+"/events?fieldSelector="+selector).value("items").([]any)
		require.Len(t, events, 1)
		assert.EqualValues(t, 1, events[0].(map[string]any)["count"])
		assert.Contains(t, events[0].(map[string]any)["message"], reason.Describe())
	})
	assert.Equal(t, 1, strings.Count(s.proxy.Log(), `"view `+change+`"`))
	assert.Contains(t, s.proxy.Log(), fmt.Sprintf(`"reason":%q`, reason))
	metrics, err := s.proxy.Get(t.Context(), "/metrics")
	require.NoError(t, err)
	assert.Contains(t, metrics, fmt.Sprintf("replicaguard_view_changes_total{caller=%q,change=%q,reason=%q} 1\n", s.account, change, reason))
}

// rewrite sends a fresh object, which drops the annotation that the Deployment controller then puts back.
// So each write makes a new version, as sample-controller's does.
func (s *scene) rewrite(t require.TestingT, k kind) reply {
	answer := s.guarded.must(t, s.path(k), put(asJSON, k.original("2")))
	s.admin.must(t, s.path(k), patch(asMerge, `{"metadata":{"annotations":{"deployment.kubernetes.io/revision":"1"}}}`))
	return answer
}

func TestALoopStartsTheViewAndSaysSo(t *testing.T) {
	s := scaledScene(t, newScene(t))
	s.start(t)

	began := time.Now()
	require.EventuallyWithT(t, func(t *assert.CollectT) { assertShown(t, s.rewrite(t, deployment), 2) }, time.Minute, 200*time.Millisecond)

	assert.Greater(t, time.Since(began), 8*time.Second, "three rounds")
	assert.Equal(t, scaled, s.count(t, deployment))
	s.assertReportedOnce(t, "started", finding.RepeatedWrite)
	assert.NotContains(t, s.proxy.Log(), "stuck")
	assert.Equal(t, new(int64(2)), s.status(t).Workloads[0].Shown)

	t.Log("a guard that knows no image gives the command that ends the view")
	verdict := s.verdictOn(t, s.account)
	assert.Equal(t, evidence.StillNeeded, verdict.Verdict)
	_, command, found := strings.Cut(verdict.Evidence, "run: kubectl ")
	require.True(t, found, verdict.Evidence)
	require.NoError(t, cluster.Run(t.Context(), "", s.cluster.Kubectl, append(strings.Fields(command), "--kubeconfig", s.cluster.Kubeconfig)...))
	assertShown(t, s.guarded.get(t, s.path(deployment)), scaled)
	eventually(t, func(t *assert.CollectT) { assert.Nil(t, s.status(t).Workloads[0].Shown) })
	assert.Equal(t, 2, deployment.countIn(s.direct.must(t, s.path(deployment), put(asJSON, deployment.original("2")))), "the control")
}

func TestWhatNeverStartsTheView(t *testing.T) {
	s := newScene(t)
	s.start(t, "--mode", "enforce")
	burst := func(s *scene) {
		for range 12 {
			s.guarded.must(t, s.path(deployment), put(asJSON, deployment.original("2")))
		}
	}
	operators := map[string]func(s *scene, round int){
		"bursts after restarts": func(s *scene, _ int) {
			s.guarded.get(t, deployment.collection(s.namespace)+"?resourceVersion=0")
			burst(s)
		},
		"bursts after restarts that stream their lists": func(s *scene, _ int) {
			list := "?resourceVersion=0"
			if s.cluster.AtLeast(32) {
				list = "?watch=1&sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true&timeoutSeconds=1"
			}
			s.guarded.get(t, "/api/v1/namespaces/"+s.namespace+"/configmaps"+list)
			burst(s)
		},
		"a new template each time": func(s *scene, round int) {
			s.guarded.must(t, s.path(deployment), put(asJSON, strings.Replace(deployment.original("2"), "app:1", fmt.Sprint("app:v", round), 1)))
		},
		"dry runs": func(s *scene, _ int) {
			s.guarded.must(t, s.path(deployment), put(asJSON, deployment.original("2")).with("dryRun=All"))
			s.guarded.must(t, s.path(deployment), scaleTo(2).with("dryRun=All"))
		},
		"a StatefulSet": func(s *scene, _ int) {
			s.guarded.must(t, s.path(statefulSet), scaleTo(2))
			assert.Equal(t, scaled, statefulSet.countIn(s.rewrite(t, statefulSet)))
		},
		"the control": func(s *scene, _ int) { burst(s) },
	}
	scenes := map[string]*scene{}
	for name := range operators {
		own := scaledScene(t, sceneOn(t, s.cluster))
		own.autoscale(t, statefulSet)
		own.reset(t, statefulSet, scaled)
		own.proxy = s.proxy
		own.guarded = own.through(t, own.account)
		own.awaitStores(t, statefulSet, scaled)
		scenes[name] = own
	}

	var running sync.WaitGroup
	for name, operate := range operators {
		running.Go(func() {
			for round := range 4 {
				operate(scenes[name], round)
				if round < 3 {
					<-time.After(4100 * time.Millisecond) // the operator's pace
				}
			}
		})
	}
	running.Wait()

	for name, own := range scenes {
		assert.Equal(t, name == "the control", annotationOf(own.stored(t, deployment)) != "", name)
		assert.Empty(t, annotationOf(own.stored(t, statefulSet)), name)
	}
	stuck := s.problems(t, finding.Stuck)
	assert.NotContains(t, stuck, scenes["a new template each time"].namespace)
	assert.Regexp(t, `(?m)^statefulsets.apps \S+/web: [^\n]*writeBack: [^\n]*run: echo [^\n]* --policy replicaguard-policy.yaml$`, stuck)
}

func TestACallerWithoutTheViewPaysNoExtraCall(t *testing.T) {
	s := newScene(t)
	s.reset(t, deployment, scaled)
	var mu sync.Mutex
	var calls []string
	s.startBehind(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if strings.Contains(r.URL.Path, deployment.Resource) {
			mu.Lock()
			calls = append(calls, r.Method)
			mu.Unlock()
		}
		server.ServeHTTP(w, r)
	})
	require.NoError(t, s.proxy.WaitReady(t.Context()))
	assertCalls := func(r request, want ...string) {
		t.Helper()
		s.guarded.must(t, s.path(deployment), r)
		mu.Lock()
		defer mu.Unlock()
		assert.Equal(t, want, calls, "%s %s %s", r.method, r.path, r.body)
		calls = nil
	}
	fresh, label := put(asJSON, deployment.original("2")), patch(asMerge, `{"metadata":{"labels":{"a":"1"}}}`)

	assertCalls(request{}, http.MethodGet)
	assertCalls(request{}.onScale(), http.MethodGet)
	for _, write := range []request{fresh, label, scaleTo(3), apply(deployment.original("2")).forced(), {http.MethodPut, "/status", asJSON, fresh.body, nil}} {
		assertCalls(write, write.method)
	}

	t.Log("with an autoscaler, only the read that the count needs")
	s.guarded.must(t, hpaKind.collection(s.namespace), post(hpa("web", "apps/v1", "Deployment", "web")))
	assertCalls(request{}, http.MethodGet)
	assertCalls(label, http.MethodPatch)
	assertCalls(patch(asMerge, `{"spec":{"replicas":3}}`), http.MethodGet, http.MethodPatch)
	assertCalls(apply(deployment.original("3")), http.MethodGet, http.MethodPatch)
}

func TestTheShownCountFollowsButNotASurge(t *testing.T) {
	s := shownScene(t)
	s.assertReportedOnce(t, "started", finding.ScaleWrite)
	s.admin.must(t, s.path(deployment)+"/status", patch(asMerge, `{"status":{"replicas":6}}`))
	for _, write := range s.askingFor(t, 3) {
		require.EqualValues(t, 3, s.guarded.get(t, s.path(deployment)).value("status", "replicas"))
		assertShown(t, s.guarded.must(t, s.path(deployment), write), 2, write.body)
	}
	assertShown(t, s.guarded.must(t, s.path(deployment), put(asJSON, deployment.original("4"))), 4)
	assert.Equal(t, scaled, s.count(t, deployment))

	assertShown(t, s.guarded.must(t, s.path(deployment), patch(asMerge, `{"spec":{"replicas":0}}`)), 0)
	assert.Empty(t, annotationOf(s.stored(t, deployment)))
	s.assertReportedOnce(t, "stopped", finding.ZeroRule)
}

func TestAnOperatorThatMayNotPatchGetsTheViewAndLosesIt(t *testing.T) {
	s := scaledScene(t, newScene(t))
	s.account = s.newAccount(t, "updater", cluster.Rule("apps", "deployments,deployments/scale", "get,update"))
	s.start(t)
	before := s.stored(t, deployment)

	assertShown(t, s.guarded.must(t, s.path(deployment), put(asJSON, scale(`"replicas":2`)).onScale()), 2)
	assert.Equal(t, before.value("spec"), s.stored(t, deployment).value("spec"))

	s.annotateMode(t, "pass")
	eventually(t, func(t *assert.CollectT) { assert.Empty(t, annotationOf(s.stored(t, deployment))) })
	assert.Equal(t, before.value("spec"), s.stored(t, deployment).value("spec"))
	assert.Empty(t, s.status(t).Problems)
}

func TestAnOperatorThatMayOnlyScaleIsLeftAsItWas(t *testing.T) {
	s := scaledScene(t, newScene(t))
	s.account = s.newAccount(t, "scaler", cluster.Rule("apps", "deployments/scale", "get,patch"))
	s.start(t)
	assertShown(t, s.guarded.must(t, s.path(deployment), scaleTo(2)), scaled)
	assertShown(t, s.guarded.get(t, s.path(deployment)+"/scale"), scaled)
	assert.Empty(t, s.status(t).Problems)
}

func TestAWriteLandsWithNoRoomForTheAnnotation(t *testing.T) {
	s := newScene(t)
	s.autoscale(t, deployment)
	full := func(image string) string {
		const short = 60
		manifest := withMetadata(deployment.original("2"), `"annotations":{"a":"`+strings.Repeat("x", 256<<10-short-1)+`"}`)
		return strings.Replace(manifest, "app:1", image, 1)
	}
	for _, view := range []string{"asked", "auto"} {
		s.start(t, "--view", view)
		s.delete(t, deployment)
		s.guarded.must(t, deployment.collection(s.namespace), post(full("app:1")))
		s.scale(t, deployment, scaled)
		for i, write := range []func(string) request{
			func(manifest string) request { return put(asJSON, manifest) },
			func(manifest string) request { return patch(asMerge, manifest) },
			func(manifest string) request { return apply(manifest).forced() },
		} {
			image := fmt.Sprint("app:v", i)
			assertShown(t, s.guarded.must(t, s.path(deployment), write(full(image))), scaled)
			assert.Contains(t, s.stored(t, deployment).body, image)
		}
		assertShown(t, s.guarded.must(t, s.path(deployment), scaleTo(2)), scaled)
		s.awaitProblem(t, finding.RuleFailed, asked.Key)
		assert.Contains(t, s.problems(t, finding.RuleFailed), "256 KiB")
	}
}
