package rule

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/internal/policy"
	"replicaguard.io/replicaguard/pkg/ownership"
)

func TestDecide(t *testing.T) {
	for _, c := range []struct {
		asked, live                int64
		claimsZero, undoesZero     bool
		auto, operator, autoscaler finding.Outcome
	}{
		{2, 5, false, false, finding.Kept, finding.Kept, finding.Kept},
		{9, 5, false, false, finding.Kept, finding.Kept, finding.Kept},
		{-1, 5, false, false, finding.Kept, finding.Kept, finding.Kept},
		{5, 5, false, false, finding.Same, finding.Same, finding.Same},
		{0, 5, false, false, finding.ToZero, finding.ToZero, finding.Kept},
		{0, 5, true, false, finding.ToZero, finding.ToZero, finding.Kept},
		{0, 0, false, false, finding.ToZero, finding.ToZero, finding.Same},
		{2, 0, false, false, finding.FromZero, finding.FromZero, finding.Kept},
		{-1, 0, false, false, finding.FromZero, finding.FromZero, finding.Kept},
		{2, 0, true, false, finding.Kept, finding.FromZero, finding.Kept},
		{0, 5, false, true, finding.Kept, finding.ToZero, finding.Kept},
		{0, 0, false, true, finding.Same, finding.ToZero, finding.Same},
		{2, 0, false, true, finding.FromZero, finding.FromZero, finding.Kept},
	} {
		for zero, want := range map[policy.Zero]finding.Outcome{policy.ZeroAuto: c.auto, policy.ZeroOperator: c.operator, policy.ZeroAutoscaler: c.autoscaler} {
			autoscaler := ownership.Autoscaler{ClaimsZero: c.claimsZero, UndoesZero: c.undoesZero}
			w := Write{Route: policy.Route{Zero: zero}, Claim: &ownership.Claim{Autoscaler: autoscaler}}
			assert.Equal(t, want, w.Decide(finding.Asked{Value: c.asked}, c.live), "%s %+v", zero, c)
		}
	}
}
