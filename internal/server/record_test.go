package server

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"replicaguard.io/replicaguard/internal/evidence"
	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/internal/guard"
	"replicaguard.io/replicaguard/internal/kube"
	"replicaguard.io/replicaguard/internal/policy"
)

const adminAddress = "127.0.0.1:9644"

type readyProxy struct{}

func (readyProxy) Ready() error           { return nil }
func (readyProxy) Shown() []finding.Shown { return nil }

func (readyProxy) AutoscalerOf(finding.Object) (finding.Autoscaler, bool) {
	return finding.Autoscaler{}, true
}

// recordScene is a recordSync whose API server answers each patch with code, and sends it to patches.
type recordScene struct {
	*recordSync
	code    atomic.Int32
	patches chan guard.RecordPatch
	loaded  chan struct{}
}

func newRecordScene(t *testing.T, snapshots ...evidence.Snapshot) *recordScene {
	t.Helper()
	workload := guard.Workload{Namespace: "ops", Kind: "Deployment", Name: "shop"}
	record := guard.NewRecord(workload, "uid")
	record.ResourceVersion, record.Data = "7", map[string]string{}
	for _, snapshot := range snapshots {
		store(record, record.Save(snapshot))
	}
	added, err := json.Marshal(map[string]any{"type": "ADDED", "object": record})
	require.NoError(t, err)

	s := &recordScene{patches: make(chan guard.RecordPatch, 10), loaded: make(chan struct{})}
	s.code.Store(http.StatusOK)
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch {
		case request.URL.Path == "/readyz":
		case request.URL.Query().Has("watch"):
			_, _ = w.Write(added)
			_ = http.NewResponseController(w).Flush()
			<-request.Context().Done()
		default:
			var patch guard.RecordPatch
			if json.NewDecoder(request.Body).Decode(&patch) == nil {
				s.patches <- patch
			}
			w.WriteHeader(int(s.code.Load()))
			_, _ = fmt.Fprintf(w, `{"kind":"Status","apiVersion":"v1","code":%d}`, s.code.Load())
		}
	}))
	t.Cleanup(api.Close)
	client, err := kube.New(&rest.Config{Host: api.URL})
	require.NoError(t, err)

	live := &livePolicy{}
	require.NoError(t, live.load())
	tracker := evidence.NewTracker("", "pod", live.Load, time.Now)
	tracker.Proxy = readyProxy{}
	s.recordSync = &recordSync{
		client: client, workload: workload, address: adminAddress, tracker: tracker, policy: live,
		markLoaded: sync.OnceFunc(func() { close(s.loaded) }),
		self:       tracker.Snapshot().Processes[0], latest: recordUpdate{record: record},
	}
	return s
}

func store(record *guard.Record, patch guard.RecordPatch) {
	for key, value := range patch.Data {
		delete(record.Data, key)
		if value != nil {
			record.Data[key] = *value
		}
	}
}

// start runs the recordSync until stop is called, or the test ends.
func (s *recordScene) start(t *testing.T) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { s.run(ctx) })
	stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	return stop
}

// snapshotOf is that of a process that saw 5 requests, and last saved a while ago.
func snapshotOf(host string, ago time.Duration, ended bool) evidence.Snapshot {
	saved := time.Now().Add(-ago)
	process := evidence.Process{ID: "old", Host: host, Started: saved.Add(-time.Hour), Until: saved}
	return evidence.Snapshot{
		Address: adminAddress, Ended: ended,
		Status: evidence.Status{Now: saved, Requests: 5, Processes: []evidence.Process{process}},
	}
}

func TestOnlyTheSnapshotOfAProcessThatHasGoneIsTakenOver(t *testing.T) {
	for name, test := range map[string]struct {
		snapshot      evidence.Snapshot
		gone, crashed bool
	}{
		"a running replica":     {snapshotOf("other", time.Minute, false), false, false},
		"one that ended":        {snapshotOf("other", time.Minute, true), true, false},
		"one that fell silent":  {snapshotOf("other", crashedAfter+time.Minute, false), true, true},
		"one that had our port": {snapshotOf("pod", time.Minute, false), true, true},
	} {
		t.Run(name, func(t *testing.T) {
			s := newRecordScene(t, test.snapshot)

			require.True(t, s.save(t.Context(), false))

			patch, own := <-s.patches, s.tracker.Snapshot()
			_, deleted := patch.Data["memory.old"]
			assert.Equal(t, test.gone, deleted)
			assert.Equal(t, test.gone, patch.Metadata.ResourceVersion == "7", "a takeover needs a precondition")
			assert.Equal(t, test.gone, own.Requests == 5)
			assert.Equal(t, test.crashed, !own.Unseen.IsZero())
			store(s.latest.record, patch)
			assert.False(t, s.needsSave())
		})
	}
}

func TestAConflictLeavesTheSnapshotToTheOtherReplica(t *testing.T) {
	s := newRecordScene(t, snapshotOf("other", time.Minute, true))
	s.code.Store(http.StatusConflict)

	assert.False(t, s.save(t.Context(), false))
	assert.Zero(t, s.tracker.Snapshot().Requests)
}

func TestASaveThatIsRepeatedInheritsOnce(t *testing.T) {
	s := newRecordScene(t, snapshotOf("other", time.Minute, true))
	s.code.Store(http.StatusInternalServerError)
	require.False(t, s.save(t.Context(), false))
	s.code.Store(http.StatusOK)
	require.True(t, s.save(t.Context(), false))

	assert.EqualValues(t, 5, s.tracker.Snapshot().Requests)
}

func TestTheLastSaveCannotConflict(t *testing.T) {
	s := newRecordScene(t, snapshotOf("other", time.Minute, true))

	require.True(t, s.save(t.Context(), true))

	patch := <-s.patches
	assert.Empty(t, patch.Metadata.ResourceVersion)
	assert.NotContains(t, patch.Data, "memory.old")
}

func TestARecordThatIsGoneIsNotWritten(t *testing.T) {
	s := newRecordScene(t)
	s.latest.record = nil

	assert.True(t, s.save(t.Context(), false))
	assert.Empty(t, s.patches)
}

func TestAnOverrideAppliesUntilItEnds(t *testing.T) {
	s := newRecordScene(t)
	// The clock in here is simulated.
	synctest.Test(t, func(t *testing.T) {
		start, record := time.Now(), s.latest.record
		store(record, record.SetOverride(policy.ModeOverride{Mode: policy.Pass, Until: start.Add(time.Hour)}, start))

		ends := s.applyOverrides()
		assert.Equal(t, policy.Pass, s.policy.Load().ModeOf("ops/shop"))

		<-ends
		assert.Equal(t, time.Hour, time.Since(start))
		assert.Nil(t, s.applyOverrides())
		assert.Empty(t, s.policy.Load().Switches)
	})
}

func TestAProcessSavesAsItStartsAndAsItStops(t *testing.T) {
	s := newRecordScene(t)
	key := "memory." + s.self.ID
	stop := s.start(t)

	<-s.loaded
	assert.NotContains(t, *(<-s.patches).Data[key], `"ended"`)
	assert.Equal(t, "shop-replicaguard-record", s.tracker.Record())

	stop()
	assert.Contains(t, *(<-s.patches).Data[key], `"ended":true`)
}

func TestWritesDoNotWaitForARecordThatMayNotBeRead(t *testing.T) {
	s := newRecordScene(t)
	s.latest.record = nil
	s.code.Store(http.StatusForbidden)
	s.start(t)

	<-s.loaded
	assert.Empty(t, s.tracker.Record())
}
