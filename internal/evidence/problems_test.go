package evidence

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"replicaguard.io/replicaguard/internal/finding"
)

func TestAFloodOfProblemsWithWorkloadsKeepsABrokenWatch(t *testing.T) {
	w := newWorld()
	w.AddProblem(finding.Problem{Kind: finding.BrokenWatch, Subject: "hpas"})
	for i := range 3 * maxProblems {
		w.name = fmt.Sprint("web-", i)
		w.AddProblem(finding.Problem{Kind: finding.Stuck, Subject: w.name, Object: w.decision("").Object})
	}

	assert.Len(t, w.Problems(), maxProblems+1)
	assert.True(t, w.RemoveProblem(finding.BrokenWatch, "hpas"))
	assert.True(t, w.RemoveProblem(finding.Stuck, w.name))
	assert.False(t, w.RemoveProblem(finding.Stuck, "web-0"))
}
