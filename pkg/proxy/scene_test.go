package proxy

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
)

const (
	webPath  = "/apis/apps/v1/namespaces/shop/deployments/web"
	shopPath = "/apis/example.com/v1/namespaces/shop/shops/main"
	webJSON  = `{"kind":"Deployment","metadata":{"name":"web","namespace":"shop","resourceVersion":"%d",` +
		`"ownerReferences":[{"apiVersion":"example.com/v1","kind":"Shop","name":"main","uid":"u"}]},` +
		`"spec":{"replicas":5}}`
	hpasJSON = `{"metadata":{"resourceVersion":"1"},"items":[{"metadata":{"name":"web","namespace":"shop"},` +
		`"spec":{"maxReplicas":9,"scaleTargetRef":{"apiVersion":"apps/v1","kind":"Deployment","name":"web"}}}]}`
)

// scene is a proxy in front of a fake API server, on which an HPA has scaled the Deployment shop/web to 5.
type scene struct {
	*Proxy
	mu sync.Mutex
	// codes answer the next writes in turn, and 200 the rest. A 409 also gives the Deployment a new version.
	codes   []int
	version int
	owner   string
	// calls are those for the Deployment and its owner, as "METHOD?query body".
	calls    []string
	findings []Finding
}

// newScene takes a route in YAML's flow style.
func newScene(t testing.TB, route string, codes ...int) *scene {
	s := &scene{codes: codes, version: 7}
	server := httptest.NewServer(http.HandlerFunc(s.serve))
	text := "{apiVersion: replicaguard.io/v1alpha1, kind: Policy, routes: [{" + route + "}]}"
	parsed, err := ParsePolicy([]byte(text))
	require.NoError(t, err)
	s.Proxy, err = New(&rest.Config{Host: server.URL}, Options{Policy: func() *Policy { return parsed }, Reporter: s})
	require.NoError(t, err)
	var running sync.WaitGroup
	running.Go(func() { s.Run(t.Context()) })
	t.Cleanup(server.Close)
	t.Cleanup(running.Wait)
	require.Eventually(t, func() bool { return s.Ready() == nil }, time.Minute, time.Millisecond)
	return s
}

func (s *scene) serve(w http.ResponseWriter, req *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	switch path := req.URL.Path; {
	case req.URL.Query().Has("watch"):
		w.(http.Flusher).Flush()
		<-req.Context().Done()
	case strings.HasSuffix(path, "/horizontalpodautoscalers"):
		fmt.Fprint(w, hpasJSON)
	case path == "/apis/example.com/v1":
		fmt.Fprint(w, `{"resources":[{"name":"shops/status","kind":"Shop"},`+
			`{"name":"shops","kind":"Shop","namespaced":true}]}`)
	case path == webPath || path == shopPath:
		s.serveObject(w, req)
	case path != "/readyz":
		w.WriteHeader(http.StatusNotFound)
	}
}

func (s *scene) serveObject(w http.ResponseWriter, req *http.Request) {
	body, _ := io.ReadAll(req.Body)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls = append(s.calls, strings.TrimSpace(fmt.Sprintf("%s?%s %s", req.Method, req.URL.RawQuery, body)))
	code := http.StatusOK
	if req.Method != http.MethodGet && len(s.codes) > 0 {
		code, s.codes = s.codes[0], s.codes[1:]
	}
	if code == http.StatusConflict {
		s.version++
	}
	w.WriteHeader(code)
	switch {
	case req.URL.Path == webPath:
		fmt.Fprintf(w, webJSON, s.version)
	case req.Method == http.MethodGet:
		fmt.Fprint(w, s.owner)
	default:
		_, _ = w.Write(body)
	}
}

func (s *scene) Report(f Finding) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.findings = append(s.findings, f)
}

// send returns the status code of a request for the Deployment.
func (s *scene) send(method, body string) int {
	req := httptest.NewRequest(method, webPath, strings.NewReader(body))
	req.Header.Set("Authorization", "Bearer "+operatorToken)
	req.Header.Set("Content-Type", "application/json")
	recorder := httptest.NewRecorder()
	s.ServeHTTP(recorder, req)
	return recorder.Code
}

func reported[F Finding](s *scene) (found []F) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, f := range s.findings {
		if f, ok := f.(F); ok {
			found = append(found, f)
		}
	}
	return found
}
