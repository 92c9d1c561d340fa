package finding

import (
	"strconv"

	"replicaguard.io/replicaguard/internal/policy"
)

// Outcome is what became of the count in a write, and why.
type Outcome string

// The outcomes. The empty Outcome means that no autoscaler owns the count.
const (
	// Kept means that the write would have changed the count, and the live one stayed.
	Kept Outcome = "kept"
	// Same means that the write sets the count, to what it was already.
	Same Outcome = "same"
	// LeftAlone means that the write cannot change the count. The live count was not always read.
	LeftAlone Outcome = "left-alone"
	// ToZero means that the zero rule let the operator scale to 0.
	ToZero Outcome = "to-zero"
	// FromZero means that the zero rule let the operator scale up from 0.
	FromZero Outcome = "from-zero"
	// Unguarded means that the write went through unchecked: the object or its count did not exist,
	// the caller may not read it, or the body was not understood.
	Unguarded Outcome = "unguarded"
)

// Holds reports whether the write must be made to leave the live count in place.
// That goes for Same too, or a scale that races with the write would be undone.
func (o Outcome) Holds() bool { return o == Kept || o == Same }

// Asked is the count that a write would store if nothing guarded it.
type Asked struct {
	// Value is -1 where the write drops the count and the default of its kind is not known.
	Value int64
	// Stated is false where the write leaves the count out or removes it.
	Stated bool
}

func (a Asked) String() string {
	if !a.Stated {
		return "none"
	}
	return strconv.FormatInt(a.Value, 10)
}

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
