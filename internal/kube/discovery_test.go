package kube

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

var (
	groups    = reply{body: `{"groups":[{"name":"example.com","versions":[{"version":"v2"},{"version":"v1"}]}]}`}
	resources = reply{body: `{"resources":[
		{"name":"pools/status","kind":"Pool"},{"name":"pools","kind":"Pool"},{"name":"pools/scale","kind":"Scale"},
		{"name":"queues","kind":"Queue"}]}`}
)

func TestDiscoverTakesTheFirstVersionThatHasTheKind(t *testing.T) {
	s := serve(t, groups, notFound, resources)

	served, err := s.Discover(t.Context(), schema.GroupKind{Group: "example.com", Kind: "pool"})

	require.NoError(t, err)
	assert.Equal(t, Resource("example.com", "v1", "pools"), served.Ref)
	assert.Equal(t, "Pool", served.Kind)
	assert.True(t, served.Scalable)
}

func TestDiscoverAsksForNoGroupThatTheServerDoesNotList(t *testing.T) {
	served, err := serve(t, groups).Discover(t.Context(), schema.GroupKind{Group: "other.com", Kind: "Pool"})
	require.NoError(t, err)
	assert.Nil(t, served)
}

func TestDiscoverAllGoesOnAfterAGroupThatFails(t *testing.T) {
	s := serve(t, groups, reply{body: `{}`}, reply{code: http.StatusServiceUnavailable}, resources)

	all, failed, err := s.DiscoverAll(t.Context())

	require.NoError(t, err)
	assert.Equal(t, []string{"example.com/v2"}, failed)
	require.Len(t, all, 2)
	assert.False(t, all[1].Scalable)
}

func TestDiscoverDoesNotListTheGroupsForACoreKind(t *testing.T) {
	served, err := serve(t, resources).Discover(t.Context(), schema.GroupKind{Kind: "Pool"})
	require.NoError(t, err)
	require.NotNil(t, served)
	assert.Equal(t, Resource("", "v1", "pools"), served.Ref)
}
