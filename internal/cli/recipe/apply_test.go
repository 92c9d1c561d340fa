package recipe

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"replicaguard.io/replicaguard/internal/guard"
)

func TestApply(t *testing.T) {
	recipe := mustParse(t, full)
	flags := guard.Settings{Via: guard.ViaInCluster, Port: 8444, AdminPort: 8644, View: "live"}
	for _, tc := range []struct {
		name          string
		given         string
		options, want guard.Overrides
		notes         []string
	}{{
		name: "defaults",
		want: guard.Overrides{Policy: recipe.Policy(), Settings: guard.Settings{
			Via: guard.ViaKubeconfig, LegacySidecar: true, WatchNamespaces: []string{"010", "no"},
			Port: 7444, AdminPort: 7644, View: "asked",
		}},
		notes: []string{"Workers drop their jobs."},
	}, {
		name:    "flags win, also false and empty ones",
		given:   "via legacy-sidecar watch-namespace port admin-port view policy",
		options: guard.Overrides{Settings: flags, Policy: []byte("mine")},
		want:    guard.Overrides{Settings: flags, Policy: []byte("mine")},
		notes:   []string{"Workers", "asks for --via kubeconfig", "--policy replaces"},
	}, {
		name:    "a gateway takes no sidecar settings",
		given:   "gateway",
		options: guard.Overrides{Settings: guard.Settings{Gateway: "guard.ops.svc"}},
		want:    guard.Overrides{Settings: guard.Settings{Gateway: "guard.ops.svc"}},
		notes:   []string{"Workers", "a gateway has its own policy", "set view: asked on this operator's route"},
	}} {
		t.Run(tc.name, func(t *testing.T) {
			tc.options.Named, tc.want.Named = strings.Fields(tc.given), strings.Fields(tc.given)

			notes := recipe.Apply(&tc.options)

			tc.want.LikelyContainer = "manager"
			assert.Equal(t, tc.want, tc.options)
			if assert.Len(t, notes, len(tc.notes)) {
				for i, note := range tc.notes {
					assert.Contains(t, notes[i], note)
				}
			}
		})
	}
}
