package finding

import "replicaguard.io/replicaguard/internal/policy"

// Facts is all that decides the fate of a write that sets an autoscaler's count.
type Facts struct {
	Asked      Asked
	Live       int64
	Zero       policy.Zero
	ClaimsZero bool // the autoscaler says that it put the workload at 0
	UndoesZero bool // the autoscaler would scale up again from 0
}

// Decide applies the zero rule, and otherwise keeps the live count.
func Decide(f Facts) Outcome {
	if f.Zero != policy.ZeroAutoscaler {
		if f.Asked.Value == 0 && (f.Zero == policy.ZeroOperator || !f.UndoesZero) {
			return ToZero
		}
		if f.Asked.Value != 0 && f.Live == 0 && (f.Zero == policy.ZeroOperator || !f.ClaimsZero) {
			return FromZero
		}
	}
	if f.Asked.Value == f.Live {
		return Same
	}
	return Kept
}
