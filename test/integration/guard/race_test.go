package guard

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"replicaguard.io/replicaguard/test/cluster"
)

// everyVerb holds one write of each kind that sets the count to 2 or drops it.
func everyVerb(t *testing.T, s *scene) []request {
	k := deployment
	writes := []request{
		put(asJSON, k.manifest("")),
		patch(asMerge, `{"spec":{"replicas":2}}`),
		patch(asStrategic, `{"spec":{"replicas":null}}`),
		patch(asStrategic, `{"spec":{"$retainKeys":["selector","template"]}}`),
		patch(asJSONPatch, `[{"op":"replace","path":"/spec/replicas","value":2}]`),
		apply(k.manifest("2")).forced(),
		put(asJSON, scale(`"replicas":2`)).onScale(),
		patch(asMerge, `{"spec":{"replicas":2}}`).onScale(),
		patch(asJSONPatch, `[{"op":"replace","path":"/spec/replicas","value":2}]`).onScale(),
		apply(scale(`"replicas":2`)).forced().onScale(),
	}
	for _, encoding := range s.encodings() {
		writes = append(writes, putAs(t, encoding, withVersion(k.manifest("2"), "0")))
	}
	return writes
}

func (s *scene) watch(t *testing.T, k kind) *cluster.History {
	t.Helper()
	history, err := s.cluster.WatchCount(t.Context(), k.GroupVersionResource, s.namespace, "web", k.countPath...)
	require.NoError(t, err)
	return history
}

// falls counts the stored versions whose count is lower than that of the one before.
func falls(t *testing.T, history *cluster.History) (n int) {
	t.Helper()
	require.NoError(t, history.Sync(t.Context()))
	counts := history.Counts()
	for i := 1; i < len(counts); i++ {
		if counts[i] < counts[i-1] {
			n++
		}
	}
	return n
}

// countUp plays an autoscaler that scales up by one, until the returned function is called.
// It slows down with the server, or on a starved one no guarded write could ever fit between two scales.
func (s *scene) countUp(t *testing.T, every time.Duration) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		for count := scaled + 1; ctx.Err() == nil; count++ {
			began := time.Now()
			_, _ = s.admin.try(t.Context(), s.path(deployment), scaleTo(count))
			<-time.After(max(every, 2*time.Since(began)))
		}
	})
	stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	return stop
}

func TestARacingScaleIsNeverLost(t *testing.T) {
	s := newScene(t)
	s.autoscale(t, deployment)
	s.start(t)
	writes := everyVerb(t, s)
	race := func(operator client, total int64) (resets int, failed int64, scales int) {
		s.reset(t, deployment, scaled)
		history := s.watch(t, deployment)
		stop := s.countUp(t, 25*time.Millisecond)
		var next, failures atomic.Int64
		var operators sync.WaitGroup
		for range 3 {
			operators.Go(func() {
				for i := next.Add(1); i <= total; i = next.Add(1) {
					if answer, err := operator.try(t.Context(), s.path(deployment), writes[int(i)%len(writes)]); err != nil || answer.code != http.StatusOK {
						t.Logf("write %d failed: %v %s", i, err, answer.body)
						failures.Add(1)
					}
				}
			})
		}
		operators.Wait()
		stop()
		return falls(t, history), failures.Load(), len(history.Counts())
	}

	resets, _, _ := race(s.direct, 100)
	require.Positive(t, resets, "the control")

	const total = 400
	resets, failed, scales := race(s.guarded, total)
	t.Logf("%d writes raced with %d scales: %d resets, %d failed", total, scales, resets, failed)
	assert.Zero(t, resets)
	assert.LessOrEqual(t, failed, int64(total/100))
	assert.Greater(t, scales, 30, "the autoscaler must really have raced")
}
