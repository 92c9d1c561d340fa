package guards

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"replicaguard.io/replicaguard/internal/guard"
	"replicaguard.io/replicaguard/internal/kube"
)

func TestARunningGuardWhoseTemplateCannotBeReadIsNotReportedAsGuarding(t *testing.T) {
	// No real server sends invalid UTF-8, but that is a template which only the manifest parser refuses.
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "`+"\xff"+`"}}`)
	}))
	t.Cleanup(server.Close)
	client, err := kube.New(&rest.Config{Host: server.URL})
	require.NoError(t, err)
	g := &Guard{
		ID:       guard.Workload{Namespace: "ops", Kind: "Deployment", Name: "shop"},
		Replicas: []Replica{{Pod: &corev1.Pod{}}}, client: client,
	}

	require.True(t, g.examine(t.Context()))

	require.NotNil(t, g.Fault)
	assert.Equal(t, Unknown, g.Fault.State)
	assert.Contains(t, g.Fault.Cause, "read the pod template of deployment/shop")
}
