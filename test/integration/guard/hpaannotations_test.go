package guard

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"replicaguard.io/replicaguard/internal/finding"
)

func TestADerivedHPAGetsItsSourcesAnnotations(t *testing.T) {
	s := newScene(t)
	s.startRoute(t, `{hpaAnnotations: [{suffix: -primary, keys: ["metric.*"], retarget: ['workload="{target}"']}]}`)
	collection, path := hpaKind.collection(s.namespace), s.hpaPath("web-primary")
	derived := withMetadata(hpa("web-primary", "apps/v1", "Deployment", "shop-primary"), `"annotations":{"own":"1"}`)
	stale := withMetadata(hpa("web-primary", "apps/v1", "Deployment", "shop-primary"), `"annotations":{"own":"1","metric.query":"old"}`)
	create := func(contentType, manifest string) request {
		return request{method: http.MethodPost, contentType: contentType, body: encode(t, contentType, manifest)}
	}
	annotations := func(r reply) any { return r.value("metadata", "annotations") }
	want := map[string]any{"own": "1", "metric.query": `sum(x{workload="shop-primary",app="shop"})`}

	assert.Equal(t, map[string]any{"own": "1"}, annotations(s.guarded.must(t, collection, post(derived))), "there is no source yet")
	s.awaitProblem(t, finding.RuleFailed, `there is no HPA "web"`)
	s.guarded.must(t, collection, post(withMetadata(hpa("web", "apps/v1", "Deployment", "shop"),
		`"annotations":{"metric.query":"sum(x{workload=\"shop\",app=\"shop\"})","other":"1"}`)))
	require.Equal(t, map[string]any{"own": "1"}, annotations(s.direct.must(t, path, put(asJSON, derived))), "the control")

	for _, encoding := range s.encodings() {
		s.admin.must(t, path, remove)
		assert.Equal(t, want, annotations(s.guarded.must(t, collection, create(encoding, derived))), encoding)
		assert.Equal(t, want, annotations(s.guarded.must(t, path, putAs(t, encoding, derived))), encoding)
		assert.Equal(t, want, annotations(s.guarded.must(t, path, putAs(t, encoding, stale))), encoding)
	}
	for _, write := range []request{
		patch(asMerge, `{"metadata":{"annotations":{"metric.query":null}}}`),
		patch(asStrategic, `{"metadata":{"annotations":{"$patch":"replace","own":"1"}}}`),
		patch(asJSONPatch, `[{"op":"replace","path":"/metadata/annotations","value":{"own":"1"}}]`),
		apply(stale).forced(),
		apply(derived),
	} {
		assert.Equal(t, want, annotations(s.guarded.must(t, path, write)), write.body)
	}
	s.admin.must(t, path, remove)
	assert.Equal(t, want, annotations(s.guarded.must(t, path, apply(derived))), "an apply that creates")
	assert.Nil(t, annotations(s.guarded.must(t, collection, post(hpa("web-canary", "apps/v1", "Deployment", "shop")))), "another suffix")
	assert.Empty(t, s.problems(t, finding.RuleFailed))
}
