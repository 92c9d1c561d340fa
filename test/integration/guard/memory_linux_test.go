package guard

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"replicaguard.io/replicaguard/internal/guard"
)

// assertFitsItsPod holds the proxy to the promise that keeps it under the sidecar's limit of 256 MiB.
func (s *scene) assertFitsItsPod(t *testing.T) {
	t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.proxy.PID()))
	require.NoError(t, err)
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes int
	_, err = fmt.Sscan(peak, &kibibytes)
	require.NoError(t, err)
	t.Logf("peak: %d MiB", kibibytes>>10)
	// The race detector multiplies all memory.
	if !strings.Contains(os.Getenv("GOFLAGS"), "-race") {
		assert.Less(t, kibibytes>>10, 200)
	}
}

// newConnection returns a transport whose connection no other client shares.
func (s *scene) newConnection(t *testing.T, http2 bool) *http.Transport {
	config, err := rest.TLSConfigFor(s.proxy.Route(s.account.Config))
	require.NoError(t, err)
	config.CurvePreferences = []tls.CurveID{tls.X25519}
	transport := &http.Transport{TLSClientConfig: config, Protocols: new(http.Protocols), HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: 64 << 10}}
	transport.Protocols.SetHTTP1(!http2)
	transport.Protocols.SetHTTP2(http2)
	t.Cleanup(transport.CloseIdleConnections)
	return transport
}

func TestABrokenBodyIsNotCalledATimeout(t *testing.T) {
	s := scaledScene(t, newScene(t))
	s.start(t)
	conn, err := (&tls.Dialer{Config: s.newConnection(t, false).TLSClientConfig}).DialContext(t.Context(), "tcp", s.proxy.Listen)
	require.NoError(t, err)
	defer conn.Close()
	_, err = fmt.Fprintf(conn, "PUT %s HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer %s\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n", s.path(deployment), s.account.Token)
	require.NoError(t, err)

	resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
	require.NoError(t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	require.NoError(t, err)
	assert.Contains(t, string(body), "chunk")
	assert.NotContains(t, string(body), "30s")
}

func TestACorruptRecordIsNotDecodedAndGoes(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ entries, rows int }{
		"one entry over the limit":    {1, 300_000},
		"many entries just within it": {7, 43_000},
	} {
		t.Run(name, func(t *testing.T) {
			s := sceneOn(t, shared(t))
			s.reset(t, deployment, 1)
			corrupt := guard.NewRecord(guard.Workload{Namespace: s.namespace, Kind: "Deployment", Name: "web"}, "uid")
			corrupt.Data = map[string]string{}
			for i := range c.entries {
				const memory = `{"format":1,"status":{"processes":[{"id":"%d"}],"workloads":[%s{}]}}`
				corrupt.Data[fmt.Sprint("memory.", i)] = fmt.Sprintf(memory, i, strings.Repeat("{},", c.rows))
			}
			configMaps := s.cluster.Client.CoreV1().ConfigMaps(s.namespace)
			_, err := configMaps.Create(t.Context(), &corrupt.ConfigMap, metav1.CreateOptions{})
			require.NoError(t, err)

			s.start(t, "--mode", "enforce", "--record", s.namespace+"/deployment/web")

			eventually(t, func(collect *assert.CollectT) {
				stored, err := configMaps.Get(t.Context(), corrupt.Name, metav1.GetOptions{})
				require.NoError(collect, err)
				keys := slices.Collect(maps.Keys(stored.Data))
				assert.Len(collect, keys, 1, "only the guard's own entry is left")
				assert.NotContains(collect, keys, "memory.0")
			})
			s.assertFitsItsPod(t)
		})
	}
}
