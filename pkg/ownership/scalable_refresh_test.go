package ownership

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"replicaguard.io/replicaguard/internal/kube"
)

var pools = schema.GroupVersionResource{Group: "example.com", Version: "v1", Resource: "pools"}

// neverAnswers is a status code for a server that hangs.
const neverAnswers = -1

// definitionAnswers are a server's status codes for the CRD of pools and for their discovery. Zero means 200.
type definitionAnswers struct {
	crd, discovery int
	path           string
}

type definitionServer struct {
	*scalables
	answers atomic.Pointer[definitionAnswers]
	calls   atomic.Int32
	// reported is the last fault.
	reported error
}

func (s *definitionServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.calls.Add(1)
	answers := s.answers.Load()
	code, body := answers.discovery, `{"resources":[{"name":"pools","kind":"Pool"},{"name":"pools/scale"}]}`
	switch {
	case r.URL.Path == "/readyz":
		return
	case strings.HasSuffix(r.URL.Path, "/pools.example.com"):
		code, body = answers.crd, `{"spec":{"names":{"kind":"Pool"},"versions":[{"name":"v1","subresources":{"scale":{"specReplicasPath":"`+answers.path+`"}}}]}}`
	}
	if code == neverAnswers {
		<-r.Context().Done()
		return
	}
	w.WriteHeader(cmp.Or(code, http.StatusOK))
	_, _ = io.WriteString(w, body)
}

func serveDefinitions(t *testing.T, answers definitionAnswers) *definitionServer {
	s := &definitionServer{}
	s.answers.Store(&answers)
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	client, err := kube.New(&rest.Config{Host: server.URL})
	require.NoError(t, err)
	s.scalables = newScalables(client, func(_ string, err error) { s.reported = err })
	return s
}

// pathAfter lets what is known expire, and asks again of a server that now gives these answers.
func (s *definitionServer) pathAfter(t *testing.T, answers definitionAnswers) string {
	s.answers.Store(&answers)
	if last, known := s.known[pools]; known {
		last.expires = time.Time{}
		s.known[pools] = last
	}
	return s.path(t)
}

func (s *definitionServer) path(t *testing.T) string {
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	defer cancel()
	found, err := s.get(ctx, pools)
	require.NoError(t, err)
	require.NoError(t, ctx.Err(), "the lookup used up the write's time")
	return strings.Join(found.Path, ".")
}

func TestAFailedRefreshKeepsTheLastPath(t *testing.T) {
	for name, c := range map[string]struct {
		answers      definitionAnswers
		want         string
		missingRight bool
	}{
		"the server fails":                  {definitionAnswers{crd: http.StatusInternalServerError}, "spec.size", false},
		"the server hangs":                  {definitionAnswers{crd: neverAnswers}, "spec.size", false},
		"the right to read CRDs is revoked": {definitionAnswers{crd: http.StatusForbidden}, "spec.size", true},
		"and so is discovery":               {definitionAnswers{crd: http.StatusForbidden, discovery: http.StatusForbidden}, "spec.size", true},
		"and discovery fails":               {definitionAnswers{crd: http.StatusForbidden, discovery: http.StatusBadGateway}, "spec.size", false},
		"and the resource is gone":          {definitionAnswers{crd: http.StatusForbidden, discovery: http.StatusNotFound}, "", false},
		"the CRD is deleted":                {definitionAnswers{crd: http.StatusNotFound, discovery: http.StatusNotFound}, "", false},
		"the CRD is changed":                {definitionAnswers{path: ".spec.workers"}, "spec.workers", false},
	} {
		t.Run(name, func(t *testing.T) {
			s := serveDefinitions(t, definitionAnswers{path: ".spec.size"})
			require.Equal(t, "spec.size", s.path(t))

			assert.Equal(t, c.want, s.pathAfter(t, c.answers))
			if c.missingRight {
				assert.ErrorIs(t, s.reported, ErrMissingRight)
			}
			if calls := s.calls.Load(); c.want != "" {
				assert.Equal(t, c.want, s.path(t))
				assert.Equal(t, calls, s.calls.Load(), "the next write must not wait for the server again")
			}

			assert.Equal(t, "spec.mended", s.pathAfter(t, definitionAnswers{path: ".spec.mended"}))
			assert.NoError(t, s.reported)
		})
	}
}

func TestAPathThatWasNeverReadIsAssumedOnlyAfterARefusal(t *testing.T) {
	assert.Equal(t, "spec.replicas", serveDefinitions(t, definitionAnswers{crd: http.StatusForbidden}).path(t))

	_, err := serveDefinitions(t, definitionAnswers{crd: http.StatusInternalServerError}).get(t.Context(), pools)
	assert.ErrorContains(t, err, "500")
}
