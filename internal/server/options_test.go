package server

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestParseArgsReadsAContainersCommandLine(t *testing.T) {
	options, err := ParseArgs([]string{"/replicaguard", "serve", "--later=1", "-n", "a,b", "--mode", "audit"})

	require.NoError(t, err)
	assert.Equal(t, []string{"a", "b"}, options.Namespaces)
	assert.Equal(t, "audit", options.Mode)
	assert.Equal(t, "127.0.0.1:6444", options.Listen)
}

func TestParseArgsSkipsAValueThatTheKubeletHasYetToExpand(t *testing.T) {
	options, err := ParseArgs([]string{"serve", "--shutdown-delay=$(DELAY)", "--mode", "audit"})
	require.NoError(t, err)
	assert.Equal(t, "audit", options.Mode)
}
