package main

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestImportsRunOneWay(t *testing.T) {
	const module = "replicaguard.io/replicaguard/"
	for packages, forbidden := range map[string][]string{
		"internal/serve/...": {"internal/cli/"},
		"pkg/...":            {"internal/cli/"},
		"pkg/ownership":      {"pkg/proxy", "pkg/rewrite"},
		"pkg/rewrite":        {"pkg/proxy", "pkg/ownership"},
		"internal/view":      {"pkg/proxy", "internal/serve/"},
		"internal/rule":      {"pkg/proxy", "internal/serve/", "internal/view"},
	} {
		imported, err := exec.CommandContext(t.Context(), "go", "list", "-deps", module+packages).Output()
		require.NoError(t, err)
		require.Contains(t, string(imported), module)
		for _, path := range forbidden {
			assert.NotContains(t, string(imported), module+path, packages)
		}
	}
}
