package guard

import (
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"

	"replicaguard.io/replicaguard/internal/finding"
)

// admit has the server ask allowed about each update of a Deployment in the scene's namespace.
func (s *scene) admit(t *testing.T, allowed func(count int) bool) {
	webhook := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if assert.NoError(t, json.NewDecoder(r.Body).Decode(&review)) {
			count := deployment.countIn(reply{body: string(review.Request.Object.Raw)})
			review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: allowed(count)}
			assert.NoError(t, json.NewEncoder(w).Encode(review))
		}
	}))
	t.Cleanup(webhook.Close)
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: webhook.Certificate().Raw})
	s.admin.must(t, "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations", post(fmt.Sprintf(`{"metadata":{"name":%q},"webhooks":[{
		"name":"count.example.com","sideEffects":"None","admissionReviewVersions":["v1"],"timeoutSeconds":30,"clientConfig":{"url":%q,"caBundle":%q},
		"namespaceSelector":{"matchLabels":{"kubernetes.io/metadata.name":%[1]q}},
		"rules":[{"apiGroups":["apps"],"apiVersions":["v1"],"resources":["deployments"],"operations":["UPDATE"]}]}]}`,
		s.namespace, webhook.URL, base64.StdEncoding.EncodeToString(ca))))
}

func TestARefusalOfTheKeptCountIsNotTheOperators(t *testing.T) {
	s := newScene(t)
	s.autoscale(t, deployment)
	s.start(t)
	s.reset(t, deployment, scaled)
	s.admit(t, func(count int) bool { return count < scaled })
	eventually(t, func(t *assert.CollectT) {
		assert.False(t, s.direct.send(t, s.path(deployment), put(asJSON, deployment.manifest("5")).with("dryRun=All")).ok())
	})

	for _, write := range []request{
		put(asJSON, deployment.manifest("2")),
		patch(asMerge, `{"spec":{"replicas":2,"paused":true}}`),
		patch(asJSONPatch, `[{"op":"replace","path":"/spec/replicas","value":2},{"op":"add","path":"/spec/paused","value":true}]`),
		apply(deployment.original("2")),
	} {
		answer := s.guarded.send(t, s.path(deployment), write)
		assert.Equal(t, http.StatusServiceUnavailable, answer.code, answer.body)
		assert.Equal(t, "1", answer.header.Get("Retry-After"))
	}
	assert.Equal(t, scaled, s.count(t, deployment))
	s.awaitProblem(t, finding.WriteRefused, "look for an admission rule")
}

func TestAResetThatCannotBeCorrectedIsHeldUp(t *testing.T) {
	s := scaledScene(t, newScene(t))
	s.start(t)
	write := patch(asStrategic, `{"spec":{"$deleteFromPrimitiveList/replicas":1}}`)
	assert.Equal(t, http.StatusServiceUnavailable, s.guarded.send(t, s.path(deployment), write).code)
	assert.Equal(t, scaled, s.count(t, deployment))
	s.awaitProblem(t, finding.WriteRefused, "list directive")
	assert.Equal(t, 1, deployment.countIn(s.direct.must(t, s.path(deployment), write)), "the control")
}

func TestARefusalOfTheOperatorsWriteComesInTheServersWords(t *testing.T) {
	s := newScene(t)
	widget := s.define(t, s.widget(), widgetSchema)
	s.autoscale(t, deployment)
	s.autoscale(t, widget)
	s.start(t)
	s.reset(t, deployment, scaled)
	s.reset(t, widget, scaled)
	strict := func(r request) request { return r.with("fieldValidation=Strict") }
	type refused struct {
		kind  kind
		write request
	}
	cases := map[string]refused{
		"a stale version":             {deployment, put(asJSON, withVersion(deployment.manifest("2"), "1"))},
		"a stale version in a patch":  {deployment, patch(asJSONPatch, `[{"op":"remove","path":"/spec/replicas"},{"op":"replace","path":"/metadata/resourceVersion","value":"1"}]`)},
		"another UID":                 {deployment, put(asJSON, withMetadata(deployment.manifest("2"), `"uid":"x"`))},
		"a failed test":               {deployment, patch(asJSONPatch, `[{"op":"test","path":"/spec/replicas","value":2},{"op":"remove","path":"/spec/replicas"}]`)},
		"bad JSON":                    {deployment, put(asJSON, `{"spec":{"replicas":2}`)},
		"no body":                     {deployment, put(asJSON, "")},
		"no body, as YAML":            {deployment, put(asYAML, "")},
		"a spec that is a number":     {deployment, patch(asMerge, `{"spec":3}`)},
		"an unknown content type":     {deployment, put("text/plain", deployment.manifest("2"))},
		"a count of -1":               {deployment, put(asJSON, deployment.manifest("-1"))},
		"a count of -1 in protobuf":   {deployment, putAs(t, asProtobuf, deployment.manifest("-1"))},
		"a count of -1 in a patch":    {deployment, patch(asMerge, `{"spec":{"replicas":-1}}`)},
		"a count as text":             {deployment, put(asJSON, deployment.manifest(`"2"`))},
		"an unknown directive":        {deployment, patch(asStrategic, `{"spec":{"$patch":"x","replicas":2}}`)},
		"retainKeys without its key":  {deployment, patch(asStrategic, `{"spec":{"$retainKeys":["selector"],"replicas":2}}`)},
		"a custom PUT, no version":    {widget, put(asJSON, widget.manifest("2"))},
		"an equal count, no version":  {widget, put(asJSON, widget.manifest("5"))},
		"a count beyond the schema's": {widget, patch(asMerge, `{"spec":{"size":{"count":200000}}}`)},
	}
	if s.cluster.AtLeast(25) {
		cases["an unknown field"] = refused{deployment, strict(put(asJSON, deployment.manifest(`2,"x":1`)))}
		cases["a repeated key"] = refused{deployment, strict(put(asJSON, deployment.manifest(`2,"replicas":2`)))}
		cases["a repeated key in YAML"] = refused{deployment, strict(put(asYAML, deployment.manifest(`2,"replicas":2`)))}
		cases["a repeated key in a patch"] = refused{deployment, strict(patch(asStrategic, `{"spec":{"replicas":2,"replicas":2}}`))}
	}
	for name, c := range cases {
		want, got := s.direct.send(t, s.path(c.kind), c.write), s.guarded.send(t, s.path(c.kind), c.write)
		require.False(t, want.ok(), name)
		assert.Equal(t, want.code, got.code, name)
		assert.JSONEq(t, want.body, got.body, name)
	}
	assert.Equal(t, scaled, s.count(t, deployment))
	assert.NotContains(t, s.proxy.Log(), "corrected write")
}
