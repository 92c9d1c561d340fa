package guard

import (
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"

	"replicaguard.io/replicaguard/internal/finding"
)

// installWebhook sets the count of each Deployment that is updated in the scene to 2, while the result is true.
func (s *scene) installWebhook(t *testing.T) *atomic.Bool {
	var mutates atomic.Bool
	webhook := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		assert.NoError(t, json.NewDecoder(r.Body).Decode(&review))
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
		if mutates.Load() {
			review.Response.PatchType = new(admissionv1.PatchTypeJSONPatch)
			review.Response.Patch = []byte(`[{"op":"add","path":"/spec/replicas","value":2}]`)
		}
		assert.NoError(t, json.NewEncoder(w).Encode(review))
	}))
	certPEM, keyPEM, err := s.cluster.CA.Issue(time.Now().Add(time.Hour))
	require.NoError(t, err)
	pair, err := tls.X509KeyPair(certPEM, keyPEM)
	require.NoError(t, err)
	webhook.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	webhook.StartTLS()
	t.Cleanup(webhook.Close)
	s.admin.must(t, "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations", post(fmt.Sprintf(
		`{"metadata":{"name":%[1]q},"webhooks":[{"name":"count.example.com","sideEffects":"None","admissionReviewVersions":["v1"],
		"clientConfig":{"url":%q,"caBundle":%q},"namespaceSelector":{"matchLabels":{"kubernetes.io/metadata.name":%[1]q}},
		"rules":[{"apiGroups":["apps"],"apiVersions":["v1"],"resources":["deployments"],"operations":["UPDATE"]}]}]}`,
		s.namespace, webhook.URL, base64.StdEncoding.EncodeToString(s.cluster.CA.PEM))))
	return &mutates
}

func TestAdmissionThatChangesTheKeptCountIsReported(t *testing.T) {
	s := scaledScene(t, newScene(t))
	mutates := s.installWebhook(t)
	s.start(t, "--view", "live")
	mutates.Store(true)
	s.awaitStores(t, deployment, 2)

	for _, write := range []request{
		put(asJSON, deployment.manifest("3")), putAs(t, asProtobuf, deployment.manifest("5")),
		patch(asMerge, `{"spec":{"replicas":3}}`), apply(deployment.manifest("3")).forced(),
	} {
		mutates.Store(true)
		s.scale(t, deployment, scaled)
		assert.Equal(t, 2, deployment.countIn(s.guarded.must(t, s.path(deployment), write)))
		assert.Contains(t, s.problems(t, finding.AdmissionChanged), "kept 5 replicas, and admission then changed the count to 2", write.contentType)

		mutates.Store(false)
		s.scale(t, deployment, 6)
		assert.Equal(t, 6, deployment.countIn(s.guarded.must(t, s.path(deployment), write)))
		assert.Empty(t, s.problems(t, finding.AdmissionChanged))
	}
}

func TestAScaleThatRacesWithAPatchIsNotBlamedOnAdmission(t *testing.T) {
	s := scaledScene(t, newScene(t))
	var raced atomic.Bool
	s.startBehind(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Method == http.MethodPatch && !raced.Swap(true) {
			s.scale(t, deployment, 2)
		}
		server.ServeHTTP(w, r)
	})
	require.NoError(t, s.proxy.WaitReady(t.Context()))
	assert.Equal(t, 2, deployment.countIn(s.guarded.must(t, s.path(deployment), patch(asMerge, `{"spec":{"replicas":2}}`))))
	assert.Empty(t, s.status(t).Problems)
}
