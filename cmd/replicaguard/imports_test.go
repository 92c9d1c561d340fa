package main

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestImportsRunOneWay(t *testing.T) {
	const module = "replicaguard.io/replicaguard/"
	commands := []string{
		"internal/cli/check", "internal/cli/inject", "internal/cli/install", "internal/cli/scan", "internal/cli/status",
	}
	forbidden := map[string][]string{
		"internal/server":     {"internal/cli/"},
		"internal/guard":      {"internal/cli/", "internal/server", "pkg/proxy"},
		"internal/cli/guards": commands,
		"pkg/proxy":           {"internal/cli/", "internal/server", "internal/report", "internal/guard"},
		"pkg/ownership":       {"pkg/proxy", "pkg/rewrite"},
		"pkg/rewrite":         {"pkg/proxy", "pkg/ownership"},
		"internal/view":       {"pkg/proxy"},
		"internal/rule":       {"pkg/proxy", "internal/view"},
	}
	for i, command := range commands {
		forbidden[command] = slices.Concat(commands[:i], commands[i+1:])
	}
	for importer, prefixes := range forbidden {
		listed, err := exec.CommandContext(t.Context(), "go", "list", "-deps", module+importer).Output()
		require.NoError(t, err)
		imports := strings.Fields(string(listed))
		require.Contains(t, imports, module+importer)
		for _, imported := range imports {
			for _, prefix := range prefixes {
				assert.False(t, strings.HasPrefix(imported, module+prefix), "%s imports %s", importer, imported)
			}
		}
	}
}
