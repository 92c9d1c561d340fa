package guard

import (
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// laggingWatch holds back what a response carries while its lock is held.
type laggingWatch struct {
	http.ResponseWriter
	lag *sync.RWMutex
}

func (w laggingWatch) Write(data []byte) (int, error) {
	w.lag.RLock()
	defer w.lag.RUnlock()
	return w.ResponseWriter.Write(data)
}

func (w laggingWatch) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func TestACallersOwnChangeToAnAutoscalerCountsForItsNextWrite(t *testing.T) {
	s := newScene(t)
	s.reset(t, deployment, scaled)
	var lag sync.RWMutex
	s.startBehind(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.URL.Query().Has("watch") {
			w = laggingWatch{w, &lag}
		}
		server.ServeHTTP(w, r)
	})
	require.NoError(t, s.proxy.WaitReady(t.Context()))
	lag.Lock()
	catchUp := sync.OnceFunc(lag.Unlock)
	defer catchUp()
	collection, path := hpaKind.collection(s.namespace), s.hpaPath("own")
	manifest := hpa("own", "apps/v1", "Deployment", "web")

	s.direct.must(t, collection, post(manifest))
	require.Equal(t, 2, s.wouldStore(t, deployment, 2), "the control: the watch lags")
	s.direct.must(t, path, remove)

	for i, step := range []struct {
		path   string
		change request
		stores int
	}{
		{collection, post(manifest).with("dryRun=All"), 2},
		{collection, post(manifest), scaled},
		{path, remove, 2},
		{collection, request{method: http.MethodPost, contentType: asProtobuf, body: encode(t, asProtobuf, manifest)}, scaled},
		{path, patch(asMerge, `{"spec":{"scaleTargetRef":{"name":"other"}}}`), 2},
		{strings.Replace(path, "/v2/", "/v1/", 1), patch(asMerge, `{"spec":{"scaleTargetRef":{"name":"web"}}}`), scaled},
		{collection, remove, 2},
		{collection, post(strings.Replace(manifest, `"name":"own"`, `"generateName":"own-"`, 1)), scaled},
		{collection, remove, 2},
		{path, apply(manifest), scaled},
	} {
		s.guarded.must(t, step.path, step.change)
		assert.Equal(t, step.stores, s.wouldStore(t, deployment, 2), "step %d", i)
	}

	t.Log("the old events that now arrive change nothing, and new ones do")
	s.autoscale(t, statefulSet)
	s.reset(t, statefulSet, scaled)
	catchUp()
	for s.wouldStore(t, statefulSet, 2) != scaled {
		require.Equal(t, scaled, s.wouldStore(t, deployment, 2))
	}
	s.direct.must(t, path, remove)
	s.awaitStores(t, deployment, 2)
}

func TestCreatingOrDeletingAnHPAAndWritingAtOnce(t *testing.T) {
	s := newScene(t)
	s.reset(t, deployment, scaled)
	s.start(t)
	var resets, held int
	for range 50 {
		s.guarded.must(t, hpaKind.collection(s.namespace), post(hpa("own", "apps/v1", "Deployment", "web")))
		if s.wouldStore(t, deployment, 2) != scaled {
			resets++
		}
		s.guarded.must(t, s.hpaPath("own"), remove)
		if s.wouldStore(t, deployment, 2) != 2 {
			held++
		}
	}
	assert.Zero(t, resets)
	assert.Zero(t, held)
}
