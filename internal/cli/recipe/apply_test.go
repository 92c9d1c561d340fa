package recipe

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"replicaguard.io/replicaguard/internal/cli/inject"
)

func TestApply(t *testing.T) {
	recipe := mustParse(t, full)
	flags := inject.Settings{Via: inject.ViaInCluster, Port: 8444, AdminPort: 8644, View: "live"}
	for _, tc := range []struct {
		name          string
		given         string
		options, want inject.Options
		notes         []string
	}{{
		name: "defaults",
		want: inject.Options{Policy: recipe.Policy(), Settings: inject.Settings{
			Via: inject.ViaKubeconfig, LegacySidecar: true, WatchNamespaces: []string{"010", "no"},
			Port: 7444, AdminPort: 7644, View: "asked",
		}},
		notes: []string{"Workers drop their jobs."},
	}, {
		name:    "flags win, also false and empty ones",
		given:   "via legacy-sidecar watch-namespace port admin-port view policy",
		options: inject.Options{Settings: flags, Policy: []byte("mine")},
		want:    inject.Options{Settings: flags, Policy: []byte("mine")},
		notes:   []string{"Workers", "asks for --via kubeconfig", "--policy replaces"},
	}, {
		name:    "a gateway takes no sidecar settings",
		given:   "gateway",
		options: inject.Options{Settings: inject.Settings{Gateway: "guard.ops.svc"}},
		want:    inject.Options{Settings: inject.Settings{Gateway: "guard.ops.svc"}},
		notes:   []string{"Workers", "a gateway has its own policy", "set view: asked on this operator's route"},
	}, {
		name:    "a reverse only finds the workload",
		given:   "reverse",
		options: inject.Options{Reverse: true},
		want:    inject.Options{Reverse: true},
	}} {
		t.Run(tc.name, func(t *testing.T) {
			tc.options.Named, tc.want.Named = strings.Fields(tc.given), strings.Fields(tc.given)

			got, notes := recipe.Apply(tc.options)

			tc.want.LikelyWorkload, tc.want.LikelyContainer = "*queue", "manager"
			assert.Equal(t, tc.want, got)
			if assert.Len(t, notes, len(tc.notes)) {
				for i, note := range tc.notes {
					assert.Contains(t, notes[i], note)
				}
			}
		})
	}
}
