package check

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"replicaguard.io/replicaguard/internal/guard"
	"replicaguard.io/replicaguard/internal/kube"
	"replicaguard.io/replicaguard/internal/policy"
)

func TestClientsAreLookedUpOnlyOnceTheirPodsAreListed(t *testing.T) {
	const pod = `{"metadata": {"namespace": "shop", "name": "%s"}, "spec": {
		"volumes": [{"name": "ca", "configMap": {"name": "ca"}}],
		"containers": [{"env": [{"name": "KUBERNETES_SERVICE_HOST", "value": "%s"}],
			"volumeMounts": [{"name": "ca", "mountPath": "` + guard.ServiceAccountDir + `"}]}]}}`
	var paths []string
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		paths = append(paths, path.Base(r.URL.Path))
		switch {
		case !strings.HasSuffix(r.URL.Path, "/pods"):
			fmt.Fprint(w, `{"data": {"ca.crt": "the CA"}}`)
		case r.FormValue("continue") == "":
			fmt.Fprintf(w, `{"metadata": {"continue": "next"}, "items": [`+pod+`]}`, "a", "guard.ops.svc.cluster.local")
		default:
			fmt.Fprintf(w, `{"items": [`+pod+`,`+pod+`]}`, "b", "guard.ops", "c", "other.ops.svc")
		}
	}))
	defer server.Close()
	client, err := kube.New(&rest.Config{Host: server.URL})
	require.NoError(t, err)

	c := &checker{Options: Options{Namespace: "shop"}, client: client}
	trusts := c.clientsOf(t.Context(), []string{"guard.ops.svc"}, &policy.Policy{}, nil)

	// A lookup in the middle of a page would use up that page's time limit.
	assert.Equal(t, []string{"pods", "pods", "ca", "ca"}, paths)
	require.Len(t, trusts, 2)
	assert.Equal(t, "pod/b in shop trusts the CA at guard.ops",
		fmt.Sprintf("%s trusts %s at %s", trusts[1].who, trusts[1].ca, trusts[1].host))
	assert.Empty(t, c.result.Findings)
}
