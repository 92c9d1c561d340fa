package recipe

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"replicaguard.io/replicaguard/internal/guard"
	"replicaguard.io/replicaguard/internal/manifest"
)

func TestFitNotes(t *testing.T) {
	queue, unnamed := mustParse(t, full), mustParse(t, head)
	const warning, hint = `recipe queue is for a workload named "*queue"`, "--recipe flagger is for"
	for _, test := range []struct {
		used     *Recipe
		workload string
		want     []string
	}{
		{&queue, "my-queue", nil},
		{&queue, "shop", []string{warning}},
		{&queue, "mesh-flagger", []string{warning, hint}},
		{&unnamed, "mesh-flagger", nil},
		{nil, "mesh-flagger", []string{hint}},
		{nil, "shop", nil},
	} {
		target := &guard.Template{Object: &manifest.Object{}}
		target.Workload = guard.Workload{Namespace: "ops", Kind: "Pod", Name: test.workload}

		notes, err := FitNotes(test.used, []*guard.Template{target})

		require.NoError(t, err)
		require.Len(t, notes, len(test.want), "%+v", test)
		for i, want := range test.want {
			assert.Contains(t, notes[i], want)
		}
	}
}
