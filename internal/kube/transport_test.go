package kube

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
)

func TestAStaleTokenIsReadAgainAndTheWriteRepeated(t *testing.T) {
	s := serve(t, reply{code: http.StatusUnauthorized}, reply{})
	tokenFile := filepath.Join(t.TempDir(), "token")
	require.NoError(t, os.WriteFile(tokenFile, []byte("old"), 0o600))
	client, err := New(&rest.Config{Host: s.Config.Host, BearerTokenFile: tokenFile})
	require.NoError(t, err)
	client.Transport.current.Load().built = time.Now().Add(-reloadEvery)
	require.NoError(t, os.WriteFile(tokenFile, []byte("new"), 0o600))

	require.NoError(t, client.Patch(t.Context(), pods.Named("web"), struct{}{}))

	assert.Equal(t, "Bearer new", s.requests[1].Header.Get("Authorization"))
	assert.Equal(t, []string{"{}", "{}"}, s.bodies)
}
