//go:build load

package guard

import (
	"context"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
)

// stalling tells when it is first read, and then gives nothing until ctx ends.
type stalling struct {
	ctx     context.Context
	reached func()
}

func (s stalling) Read([]byte) (int, error) {
	s.reached()
	<-s.ctx.Done()
	return 0, s.ctx.Err()
}

func TestUnderLoadThousandsOfStalledBodies(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		http2, forged, unguarded bool
		length                   int64
		atOnce                   int
	}{
		"a valid token over HTTP/2":    {http2: true, length: 65_000, atOnce: 50},
		"a forged token over HTTP/1.1": {forged: true, length: 65_000, atOnce: 50},
		"large writes of Leases":       {http2: true, unguarded: true, length: 1 << 20, atOnce: 50},
		"all connecting at once":       {http2: true, length: 65_000, atOnce: 2500},
	} {
		t.Run(name, func(t *testing.T) {
			s := scaledScene(t, sceneOn(t, shared(t)))
			s.start(t, "--mode", "enforce")
			s.guarded.must(t, s.leases(), post(lease))
			token, path := s.newAccount(t, "staller").Token, s.path(deployment)
			if c.forged {
				token = s.account.Token + "x"
			}
			if c.unguarded {
				// The server would refuse a caller with no rights before it read the body.
				token, path = s.account.Token, s.leases()+"/leader"
			}
			start := strings.Repeat(" ", 64_000)
			var connecting errgroup.Group
			connecting.SetLimit(c.atOnce)
			for range 2500 {
				transport := s.newConnection(t, c.http2)
				connecting.Go(func() error {
					stalled := make(chan struct{})
					reached := sync.OnceFunc(func() { close(stalled) })
					req, err := http.NewRequestWithContext(t.Context(), http.MethodPut, s.guarded.host+path, io.MultiReader(strings.NewReader(start), stalling{t.Context(), reached}))
					if err != nil {
						return err
					}
					req.ContentLength, req.Header = c.length, http.Header{"Authorization": {"Bearer " + token}}
					go func() {
						defer reached()
						if resp, err := transport.RoundTrip(req); err == nil {
							resp.Body.Close()
						}
					}()
					<-stalled
					return nil
				})
			}
			require.NoError(t, connecting.Wait())

			assert.Equal(t, scaled, deployment.countIn(s.guarded.must(t, s.path(deployment), put(asJSON, deployment.manifest("2")))))
			s.guarded.must(t, s.leases()+"/leader", patch(asMerge, `{"spec":{"holderIdentity":"me"}}`))
			s.assertFitsItsPod(t)
		})
	}
}

func TestUnderLoadManyPatchesAtOnceToALargeWorkload(t *testing.T) {
	s := newScene(t)
	s.autoscale(t, deployment)
	s.start(t)
	s.admin.must(t, deployment.collection(s.namespace), post(withCommand(deployment.original("5"), 1_400_000)))
	var patching sync.WaitGroup
	var taken atomic.Int64
	for range 100 {
		patching.Go(func() {
			answer, err := s.guarded.try(t.Context(), s.path(deployment), patch(asMerge, `{"spec":{"replicas":2}}`))
			// On a busy machine, the last in the queue may be told to come back.
			if assert.NoError(t, err) && answer.code != http.StatusTooManyRequests && assert.Equal(t, http.StatusOK, answer.code, "%.300s", answer.body) {
				taken.Add(1)
			}
		})
	}
	patching.Wait()
	t.Logf("%d of 100 were taken", taken.Load())
	assert.Greater(t, taken.Load(), int64(10))
	assert.Equal(t, scaled, s.count(t, deployment))
	s.assertFitsItsPod(t)
}

func TestUnderLoadWatchesThatNobodyReads(t *testing.T) {
	s := scaledScene(t, newScene(t))
	s.start(t)
	collection := "/api/v1/namespaces/" + s.namespace + "/configmaps"
	s.admin.must(t, collection, post(`{"metadata":{"name":"large"},"data":{"a":"`+strings.Repeat("x", 700<<10)+`"}}`))
	open := func(transport http.RoundTripper) io.Reader {
		req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, s.guarded.host+collection+"?watch=true&resourceVersion=0", nil)
		require.NoError(t, err)
		req.Header = http.Header{"Authorization": {"Bearer " + s.account.Token}, "Accept": {asProtobuf}}
		resp, err := transport.RoundTrip(req)
		require.NoError(t, err)
		t.Cleanup(func() { resp.Body.Close() })
		_, err = resp.Body.Read(make([]byte, 1))
		require.NoError(t, err)
		return resp.Body
	}
	idle := s.newConnection(t, true)
	for range 500 {
		open(idle)
	}

	_, err := io.CopyN(io.Discard, open(s.newConnection(t, true)), 700<<10)
	assert.NoError(t, err, "a watch that is read goes on")
	assert.Equal(t, scaled, deployment.countIn(s.guarded.must(t, s.path(deployment), put(asJSON, deployment.manifest("2")))))
	s.assertFitsItsPod(t)
}
