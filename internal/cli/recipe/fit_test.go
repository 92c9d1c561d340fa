package recipe

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"replicaguard.io/replicaguard/internal/cli/inject"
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
		pod := "{apiVersion: v1, kind: Pod, metadata: {namespace: ops, name: " + test.workload + "}, spec: {containers: [{name: manager}]}}"
		result, err := inject.Run([]byte(pod), inject.Options{Settings: inject.Settings{Image: "guard"}})
		require.NoError(t, err)

		notes, err := FitNotes(test.used, result.Injected)

		require.NoError(t, err)
		require.Len(t, notes, len(test.want), "%+v", test)
		for i, want := range test.want {
			assert.Contains(t, notes[i], want)
		}
	}
}
