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

// ownedScene is a Deployment at 5 whose owner, a Widget, still says 2.
type ownedScene struct {
	*scene
	owner kind
	// write is the operator's reconcile.
	write request
}

func newOwnedScene(t *testing.T) ownedScene {
	s := ownedScene{scene: newScene(t)}
	s.owner = s.define(t, s.widget(), widgetSchema)
	uid := s.admin.must(t, s.owner.collection(s.namespace), post(s.owner.original("2"))).text("metadata", "uid")
	s.write = put(asJSON, withMetadata(deployment.manifest("2"),
		fmt.Sprintf(`"ownerReferences":[{"apiVersion":%q,"kind":"Widget","name":"web","uid":%q}]`, s.owner.GroupVersion(), uid)))
	s.autoscale(t, deployment)
	s.reset(t, deployment, scaled)
	return s
}

func (s ownedScene) rule(path string) string {
	return fmt.Sprintf(`writeBack: [{owner: Widget.%s, names: ["w*"], path: %s}]`, s.owner.Group, path)
}

func (s ownedScene) awaitOwner(t *testing.T, want int) {
	t.Helper()
	eventually(t, func(t *assert.CollectT) { assert.Equal(t, want, s.count(t, s.owner)) })
}

func TestWriteBackTellsTheOwner(t *testing.T) {
	s := newOwnedScene(t)
	s.startRoute(t, `{zero: autoscaler, `+s.rule("/spec/size/count")+`}`)
	history := s.watch(t, s.owner)
	reconcileAt := func(count int, write request) {
		s.scale(t, deployment, count)
		require.Equal(t, count, deployment.countIn(s.guarded.must(t, s.path(deployment), write)))
	}

	reconcileAt(scaled, s.write)
	s.awaitOwner(t, scaled)
	assert.Contains(t, s.stored(t, s.owner).body, `"manager":"replicaguard"`)
	assert.Equal(t, "pods", s.stored(t, s.owner).text("spec", "size", "unit"))

	// None of these may reach the owner. The queue keeps its order, so the last write flushes it.
	reconcileAt(scaled, s.write)
	reconcileAt(0, s.write)
	reconcileAt(6, s.write.with("dryRun=All"))
	annotate := func(mode string) {
		s.admin.must(t, s.hpaPath("deployments"), patch(asMerge, `{"metadata":{"annotations":{"replicaguard.io/mode":"`+mode+`"}}}`))
	}
	annotate("audit")
	s.awaitStores(t, deployment, 2)
	s.guarded.must(t, s.path(deployment), s.write)
	s.scale(t, deployment, 7)
	annotate("enforce")
	s.awaitStores(t, deployment, 7)

	reconcileAt(8, put(asJSON, scale(`"replicas":2`)).onScale())
	s.awaitOwner(t, 8)
	require.NoError(t, history.Sync(t.Context()))
	assert.Equal(t, []int32{2, scaled, 8}, history.Counts())
	eventually(t, func(t *assert.CollectT) { assert.Equal(t, 2, strings.Count(s.proxy.Log(), "wrote the count back")) })
}

func TestAFailedWriteBackIsReportedAndFailsNoWrite(t *testing.T) {
	for name, c := range map[string]struct {
		path, problem string
		prepare       func(*testing.T, *ownedScene)
	}{
		"a misspelled path":   {path: "/spec/size/cuont", problem: "check that the rule's path"},
		"a path to an object": {path: "/spec/size", problem: "must lead through objects alone"},
		"an owner that was replaced": {"/spec/size/count", "its UID differs", func(t *testing.T, s *ownedScene) {
			s.delete(t, s.owner)
			s.admin.must(t, s.owner.collection(s.namespace), post(s.owner.original("2")))
		}},
		"a caller that may not patch the owner": {"/spec/size/count", `resources: ["widgets"], verbs: ["get", "patch"]`, func(t *testing.T, s *ownedScene) {
			s.guarded = s.through(t, s.newAccount(t, "weak", cluster.Rule("apps", "*", "*"), cluster.Rule(s.owner.Group, "*", "get")))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newOwnedScene(t)
			s.startRoute(t, "{"+s.rule(c.path)+"}")
			if c.prepare != nil {
				c.prepare(t, &s)
			}
			assert.Equal(t, scaled, deployment.countIn(s.guarded.must(t, s.path(deployment), s.write)))
			s.awaitProblem(t, finding.WriteBackFailed, c.problem)
			assert.Equal(t, 2, s.count(t, s.owner))
		})
	}
}

// startWithSlowOwner holds each call with this method to the owner, until release is called. held tells of the first.
func (s ownedScene) startWithSlowOwner(t *testing.T, method string) (held <-chan struct{}, release func()) {
	arrived, released := make(chan struct{}), make(chan struct{})
	arrive := sync.OnceFunc(func() { close(arrived) })
	s.startBehind(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Method == method && r.URL.Path == s.path(s.owner) {
			arrive()
			<-released
		}
		server.ServeHTTP(w, r)
	}, "--policy", policyFile(t, "{"+s.rule("/spec/size/count")+"}"), "--log-level", "debug")
	release = sync.OnceFunc(func() { close(released) })
	t.Cleanup(release)
	require.NoError(t, s.proxy.WaitReady(t.Context()))
	return arrived, release
}

func TestASlowOwnerHoldsUpNoOtherWriteBack(t *testing.T) {
	s := newOwnedScene(t)
	held, _ := s.startWithSlowOwner(t, http.MethodPatch)
	rename := strings.NewReplacer(`"name":"web"`, `"name":"web2"`).Replace
	owner := s.admin.must(t, s.owner.collection(s.namespace), post(rename(s.owner.original("2"))))
	write := strings.Replace(rename(s.write.body), s.stored(t, s.owner).text("metadata", "uid"), owner.text("metadata", "uid"), 1)
	s.admin.must(t, deployment.collection(s.namespace), post(rename(deployment.original("5"))))
	s.guarded.must(t, hpaKind.collection(s.namespace), post(hpa("web2", "apps/v1", "Deployment", "web2")))

	s.guarded.must(t, s.path(deployment), s.write)
	<-held
	eventually(t, func(t *assert.CollectT) {
		s.guarded.must(t, s.path(deployment)+"2", put(asJSON, write))
		assert.Equal(t, scaled, s.owner.countIn(s.admin.get(t, s.path(s.owner)+"2")))
	})
	assert.Empty(t, s.problems(t, finding.WriteBackFailed), "the slow one has not timed out yet")
}

func TestAWriteBackIsDroppedOnceItsAutoscalerIsGone(t *testing.T) {
	for _, method := range []string{http.MethodGet, http.MethodPatch} {
		t.Run("while it waits for its "+method, func(t *testing.T) {
			s := newOwnedScene(t)
			held, release := s.startWithSlowOwner(t, method)
			s.guarded.must(t, s.path(deployment), s.write)
			<-held
			s.admin.must(t, s.hpaPath("deployments"), remove)
			s.awaitStores(t, deployment, 2)
			s.scale(t, s.owner, 20)

			release()

			eventually(t, func(t *assert.CollectT) { assert.Regexp(t, "(wrote the count back|write-back dropped)", s.proxy.Log()) })
			assert.Equal(t, 20, s.count(t, s.owner))
			assert.Empty(t, s.problems(t, finding.WriteBackFailed))
		})
	}
}
