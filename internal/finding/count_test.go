package finding

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"replicaguard.io/replicaguard/internal/policy"
)

func TestDecide(t *testing.T) {
	for _, c := range []struct {
		asked, live                int64
		claimsZero, undoesZero     bool
		auto, operator, autoscaler Outcome
	}{
		{2, 5, false, false, Kept, Kept, Kept},
		{9, 5, false, false, Kept, Kept, Kept},
		{-1, 5, false, false, Kept, Kept, Kept},
		{5, 5, false, false, Same, Same, Same},
		{0, 5, false, false, ToZero, ToZero, Kept},
		{0, 5, true, false, ToZero, ToZero, Kept},
		{0, 0, false, false, ToZero, ToZero, Same},
		{2, 0, false, false, FromZero, FromZero, Kept},
		{-1, 0, false, false, FromZero, FromZero, Kept},
		{2, 0, true, false, Kept, FromZero, Kept},
		{0, 5, false, true, Kept, ToZero, Kept},
		{0, 0, false, true, Same, ToZero, Same},
		{2, 0, false, true, FromZero, FromZero, Kept},
	} {
		for zero, want := range map[policy.Zero]Outcome{policy.ZeroAuto: c.auto, policy.ZeroOperator: c.operator, policy.ZeroAutoscaler: c.autoscaler} {
			facts := Facts{Asked: Asked{Value: c.asked}, Live: c.live, Zero: zero, ClaimsZero: c.claimsZero, UndoesZero: c.undoesZero}
			assert.Equal(t, want, Decide(facts), "%+v", facts)
		}
	}
}
