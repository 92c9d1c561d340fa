package kube

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/version"
)

func TestCheckNamespacePassesOneThatMayNotBeRead(t *testing.T) {
	s := serve(t, forbidden, notFound)
	require.NoError(t, s.CheckNamespace(t.Context(), "shop"))
	require.ErrorContains(t, s.CheckNamespace(t.Context(), "shop"), "there is no namespace")
	assert.ErrorContains(t, s.CheckNamespace(t.Context(), "Shop"), "there is no namespace")
}

func TestTheClockFollowsAServerWhoseTimeDiffers(t *testing.T) {
	then := time.Now().Add(time.Hour)
	s := serve(t, reply{header: http.Header{"Date": {then.UTC().Format(http.TimeFormat)}}})

	clock, err := s.Clock(t.Context())

	require.NoError(t, err)
	assert.WithinDuration(t, then, clock.Now(), time.Minute)
}

func TestLacksNativeSidecars(t *testing.T) {
	for stated, lacks := range map[string]bool{"v1.28.9-eks-1": true, "v1.29.0": false, "unknown": false} {
		assert.Equal(t, lacks, LacksNativeSidecars(version.Info{GitVersion: stated}), stated)
	}
}
