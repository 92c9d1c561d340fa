package kube

import (
	"net/http"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPaths(t *testing.T) {
	for want, ref := range map[string]Ref{
		"/api/v1/namespaces/shop/pods":     pods,
		"/api/v1/namespaces/shop/pods/web": pods.Named("web"),
		"/api/v1/namespaces/shop":          Resource("", "v1", "namespaces").In("shop").Named("shop"),
		"/apis/apps/v1/deployments":        Resource("apps", "v1", "deployments"),
	} {
		assert.Equal(t, want, ref.Path())
	}
}

func TestANameThatIsNoPathSegmentIsNotSent(t *testing.T) {
	s := serve(t)
	require.ErrorContains(t, s.Get(t.Context(), pods.Named("a/b"), nil), "the name of no object")
	_, err := List(t.Context(), s.Client, pods.In(".."), "", func(*struct{}) {})
	assert.ErrorContains(t, err, "the name of no object")
}

func TestAForbiddenCallNamesTheMissingPermission(t *testing.T) {
	err := serve(t, forbidden).Get(t.Context(), pods.Named("web"), nil)
	assert.EqualError(t, err, "missing the permission to get pods in namespace shop")
}

func TestACallIsRepeatedOnlyWithRetryAfterAndNotForEver(t *testing.T) {
	for _, replies := range [][]reply{
		{{code: http.StatusTooManyRequests}},
		slices.Repeat([]reply{tooManyRequests}, maxTries),
	} {
		assert.Error(t, serve(t, replies...).Get(t.Context(), pods.Named("web"), nil))
	}
}

func TestADryRunClientMarksEveryWrite(t *testing.T) {
	s := serve(t, reply{}, notFound)

	require.NoError(t, s.DryRun().Apply(t.Context(), pods.Named("web"), "me", struct{}{}))
	require.NoError(t, s.DryRun().Delete(t.Context(), pods.Named("web")), "the object is gone already")

	assert.Equal(t, "dryRun=All&fieldManager=me&force=true", s.requests[0].URL.RawQuery)
	assert.JSONEq(t, `{"dryRun":["All"]}`, s.bodies[1], "the server reads a delete's options from its body")
}
