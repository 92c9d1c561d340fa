package guard

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/internal/policy"
)

func TestAPIServerIsKilledAndRestarted(t *testing.T) {
	t.Parallel()
	s := scaledScene(t, sceneOn(t, ownCluster(t)))
	// Not the admin: an account is what a starting server refuses until it has loaded RBAC.
	s.startWithRole(t, watchHPAs)
	w := s.startWriter(t)
	for round := range 4 {
		s.cluster.KillAPIServer()
		w.awaitUnavailable(t)
		if round%2 == 1 {
			s.proxy.Kill()
			require.NoError(t, s.proxy.Start(t.Context()))
		}
		require.NoError(t, s.cluster.StartAPIServer(t.Context()))
		w.awaitProgress(t)
	}
	w.finish(t)
	assert.NotContains(t, s.proxy.Log(), `"kind":"missing-right","subject":"horizontalpodautoscalers`)
	assert.NotContains(t, s.proxy.Log(), "may write deployments but not read them")
}

func TestASwitchedModeHoldsThroughARestartWhileTheServerIsDown(t *testing.T) {
	s := scaledScene(t, newScene(t))
	var down atomic.Bool
	var recordReads atomic.Int64
	s.startBehind(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		// The record comes back last, so the first writes find everything else ready.
		isRecord := strings.HasSuffix(r.URL.Path, "/deployments/operator") || r.URL.Path == "/readyz"
		if isRecord && down.Load() {
			recordReads.Add(1)
			panic(http.ErrAbortHandler)
		}
		server.ServeHTTP(w, r)
	}, append(s.asSidecar(t, "operator:1"), "--mode", "audit")...)
	require.NoError(t, s.proxy.WaitReady(t.Context()))
	require.Equal(t, 2, s.wouldStore(t, deployment, 2), "the control")
	s.switchMode(t, policy.Enforce)
	s.awaitStores(t, deployment, scaled)
	w := s.startWriter(t)

	s.proxy.Kill()
	down.Store(true)
	require.NoError(t, s.proxy.Start(t.Context()))
	w.awaitUnavailable(t)
	assert.Positive(t, recordReads.Load())
	_, err := s.proxy.Get(t.Context(), "/readyz")
	assert.Error(t, err)
	s.guarded.must(t, s.leases(), post(lease))
	down.Store(false)

	w.finish(t)
}

// The real server's window is a matter of milliseconds, so here it is held open.
func TestA403FromAStartingServerIsNotBelieved(t *testing.T) {
	s := scaledScene(t, newScene(t))
	var starting, readsRefused atomic.Bool
	starting.Store(true)
	s.startBehind(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		switch refusing := starting.Load() || readsRefused.Load(); {
		case refusing && r.URL.Path == "/readyz":
			refuse(w, http.StatusInternalServerError)
		case refusing && r.Method == http.MethodGet:
			refuse(w, http.StatusForbidden)
		default:
			server.ServeHTTP(w, r)
		}
	})
	assertHeldUp := func() {
		answer := s.guarded.send(t, s.path(deployment), put(asJSON, deployment.manifest("2")))
		assert.Equal(t, http.StatusServiceUnavailable, answer.code)
		assert.Equal(t, "1", answer.header.Get("Retry-After"))
	}
	assertHeldUp()
	_, err := s.proxy.Get(t.Context(), "/readyz")
	assert.Error(t, err)
	s.guarded.must(t, s.leases(), post(lease))
	s.guarded.must(t, s.leases()+"/leader", patch(asMerge, `{"spec":{"holderIdentity":"me"}}`))

	starting.Store(false)
	require.NoError(t, s.proxy.WaitReady(t.Context()))
	readsRefused.Store(true)
	assertHeldUp()
	readsRefused.Store(false)
	assert.Equal(t, scaled, deployment.countIn(s.guarded.must(t, s.path(deployment), put(asJSON, deployment.manifest("2")))))
	assert.NotContains(t, s.proxy.Log(), "missing-right")
}

const lease = `{"apiVersion":"coordination.k8s.io/v1","kind":"Lease","metadata":{"name":"leader"}}`

func (s *scene) leases() string {
	return "/apis/coordination.k8s.io/v1/namespaces/" + s.namespace + "/leases"
}

func TestGoAwayFailsNoWrite(t *testing.T) {
	t.Parallel()
	s := scaledScene(t, sceneOn(t, ownCluster(t, "--goaway-chance=0.02")))
	s.start(t)
	s.guarded.must(t, s.leases(), post(lease))
	// A GOAWAY turns away the requests that are on their way, so there must be several at once.
	var renewing sync.WaitGroup
	for range 4 {
		renewing.Go(func() {
			for i := range 150 {
				answer, err := s.guarded.try(t.Context(), s.leases()+"/leader", patch(asMerge, fmt.Sprintf(`{"spec":{"leaseTransitions":%d}}`, i)))
				if !assert.NoError(t, err) || !assert.Equal(t, http.StatusOK, answer.code, answer.body) {
					return
				}
			}
		})
	}
	w := s.startWriter(t)
	renewing.Wait()
	w.finish(t)
	assert.Zero(t, w.unavailable.Load())
}

// assertSeesChanges shows that the watch of autoscalers works.
func (s *scene) assertSeesChanges(t *testing.T) {
	t.Helper()
	s.scale(t, deployment, scaled)
	s.admin.must(t, s.hpaPath("deployments"), remove)
	s.awaitStores(t, deployment, 2)
	s.autoscale(t, deployment)
	s.awaitStores(t, deployment, scaled)
	eventually(t, func(t *assert.CollectT) { assert.Empty(t, s.problems(t, finding.BrokenWatch)) })
}

func TestAConnectionGoesSilent(t *testing.T) {
	s := scaledScene(t, newScene(t))
	network := startRelay(t, s.serverAddress(t).Host)
	s.startVia(t, network.address)
	w := s.startWriter(t)
	network.silence()
	w.finish(t)
	s.assertSeesChanges(t)
}

func TestAWatchExpires(t *testing.T) {
	s := scaledScene(t, newScene(t))
	var cut atomic.Pointer[context.CancelFunc]
	var expire atomic.Int64
	s.startBehind(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.URL.Query().Has("watch") && strings.HasSuffix(r.URL.Path, hpaKind.Resource) {
			if expire.Add(-1) >= 0 {
				_, _ = io.WriteString(w, `{"type":"ERROR","object":{"kind":"Status","apiVersion":"v1","status":"Failure","reason":"Expired","code":410}}`)
				return
			}
			ctx, cancel := context.WithCancel(r.Context())
			defer cancel()
			cut.Store(&cancel)
			r = r.WithContext(ctx)
		}
		server.ServeHTTP(w, r)
	})
	w := s.startWriter(t)
	eventually(t, func(t *assert.CollectT) { assert.NotNil(t, cut.Load()) })
	expire.Store(3)
	(*cut.Load())()
	eventually(t, func(t *assert.CollectT) {
		assert.Negative(t, expire.Load(), "each 410 ends a watch, and brings the next")
	})
	w.finish(t)
	s.assertSeesChanges(t)
}

func TestTheServerShedsLoad(t *testing.T) {
	s := scaledScene(t, newScene(t))
	var calls atomic.Int64
	var shedding atomic.Bool
	shedding.Store(true)
	s.startBehind(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		// All of the first calls, and then a share that hits reads and writes in turn.
		if n := calls.Add(1); shedding.Load() && (n < 6 || n%7 == 0 || n%11 == 0) {
			refuse(w, http.StatusTooManyRequests)
			return
		}
		server.ServeHTTP(w, r)
	})
	w := s.startWriter(t)
	for range 5 {
		w.awaitUnavailable(t)
	}
	w.finish(t)
	shedding.Store(false)
	s.assertSeesChanges(t)
}

func TestAWriteThatNeverWinsItsRaceGets429(t *testing.T) {
	s := scaledScene(t, newScene(t))
	var edits atomic.Int64
	s.startBehind(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Method == http.MethodPut {
			_, _ = s.admin.try(t.Context(), s.path(deployment), scaleTo(scaled+int(edits.Add(1))))
		}
		server.ServeHTTP(w, r)
	})
	require.NoError(t, s.proxy.WaitReady(t.Context()))
	answer := s.guarded.send(t, s.path(deployment), put(asJSON, deployment.manifest("2")))
	assert.Equal(t, http.StatusTooManyRequests, answer.code)
	assert.Equal(t, "1", answer.header.Get("Retry-After"))
	assert.Equal(t, scaled+int(edits.Load()), s.count(t, deployment))
}

func TestAuditModeFailsNoWrite(t *testing.T) {
	s := scaledScene(t, newScene(t))
	s.admin.must(t, s.hpaPath("deployments"), patch(asMerge, `{"metadata":{"annotations":{"replicaguard.io/mode":"audit"}}}`))
	s.startBehind(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Method == http.MethodGet && r.URL.Path == s.path(deployment) {
			refuse(w, http.StatusInternalServerError)
			return
		}
		server.ServeHTTP(w, r)
	})
	require.NoError(t, s.proxy.WaitReady(t.Context()))
	for _, padding := range []int{0, 100 << 10} {
		s.guarded.must(t, s.path(deployment), put(asJSON, strings.Repeat(" ", padding)+deployment.manifest("2")))
		assert.Equal(t, 2, s.count(t, deployment))
	}
}

func TestAWriteThatMayHaveArrivedIsRepeatedOnlyIfThatIsSafe(t *testing.T) {
	s := scaledScene(t, newScene(t))
	s.startBehind(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Method != http.MethodGet {
			panic(http.ErrAbortHandler)
		}
		server.ServeHTTP(w, r)
	})
	require.NoError(t, s.proxy.WaitReady(t.Context()))
	for name, c := range map[string]struct {
		path       string
		write      request
		retryAfter string
	}{
		"a POST":          {s.leases(), post(lease), ""},
		"a PATCH":         {s.leases() + "/leader", patch(asMerge, `{}`), ""},
		"a guarded PATCH": {s.path(deployment), patch(asMerge, `{"spec":{"replicas":2}}`), ""},
		"a guarded PUT":   {s.path(deployment), put(asJSON, deployment.manifest("2")), "1"},
		"a DELETE":        {s.path(deployment), remove, "1"},
	} {
		answer := s.guarded.send(t, c.path, c.write)
		assert.Equal(t, http.StatusServiceUnavailable, answer.code, name)
		assert.Equal(t, c.retryAfter, answer.header.Get("Retry-After"), name)
		assert.Equal(t, c.retryAfter == "", strings.Contains(answer.text("message"), "may have taken effect"), name)
	}
}
