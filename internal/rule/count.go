package rule

import (
	"cmp"
	"errors"
	"time"

	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/internal/policy"
	"replicaguard.io/replicaguard/pkg/ownership"
	"replicaguard.io/replicaguard/pkg/rewrite"
)

// keepAutoscaledCount keeps the count that an autoscaler set, unless the zero rule lets the write pass.
func keepAutoscaledCount(w *Write, reads Reads, d *draft) error {
	// Preserve pins the write by itself. A write that leaves the count alone cannot undo a scale,
	// and one that the zero rule passes is meant to.
	d.anyVersion = true
	path, live := w.CountPath(), reads[w.Live()].Object
	switch {
	case !w.Body.Reaches(path):
		d.Decision.Outcome = finding.LeftAlone
		return nil
	case live == nil && w.Resource.Scale && w.Claim.BuiltIn:
		// Older servers answer 404 for a scale whatever kept them from reading it.
		return errors.New("its scale was not found, though it exists")
	}
	c, err := examineCount(w, live, d)
	if err != nil || c == nil {
		return err
	}
	if !c.touches {
		d.Decision.Outcome = finding.LeftAlone
		return nil
	}
	d.Decision.Asked, d.Decision.Live = c.asked, c.live
	d.Decision.Outcome = w.Decide(c.asked, c.live)
	if d.Decision.Outcome.Holds() {
		c.hold(w, d)
	}
	return nil
}

// countWrite is what a write would do to a live count.
type countWrite struct {
	effect  rewrite.Effect
	touches bool
	asked   finding.Asked
	live    int64
	// mustState says that leaving the count out of the write would change it too.
	mustState bool
}

// examineCount returns nil if there is no live object, or that has no count.
func examineCount(w *Write, live *rewrite.Object, d *draft) (*countWrite, error) {
	liveCount, exists := live.Count(w.CountPath())
	if !exists {
		return nil, nil
	}
	effect, stated, err := d.edit.Count(w.CountPath())
	if err != nil {
		return nil, err
	}
	applier, err := applierOf(w, live)
	d.warning = err
	replacesParent := applier.Atomic != nil && d.edit.States(applier.Atomic)

	c := &countWrite{
		effect: effect, touches: true, asked: finding.Asked{Value: defaultCount(w)}, live: liveCount,
		mustState: applier.Holds || replacesParent,
	}
	switch {
	case effect == rewrite.Untouched, effect == rewrite.Unstated && !c.mustState:
		c.touches = false
	case effect == rewrite.Stated, effect == rewrite.Unknown:
		c.asked = finding.Asked{Value: stated, Stated: effect == rewrite.Stated}
	case effect == rewrite.Unstated && applier.Shared && !replacesParent:
		c.asked.Value = liveCount
	}
	return c, nil
}

// hold makes the write leave the live count in place.
func (c *countWrite) hold(w *Write, d *draft) {
	if c.mustState || !d.edit.Strip(w.CountPath()) {
		d.edit.Preserve(w.CountPath(), c.live)
	}
	d.KeptPaths = append(d.KeptPaths, rewrite.FieldPath(w.CountPath()).String())
	// A custom resource may bound or require its count.
	d.DryRunFirst = d.DryRunFirst || !ownership.BuiltIn(w.Resource.GroupResource())
}

// applierOf tells whether an apply may be stripped, which is only where leaving the count out changes nothing.
// Where managedFields cannot tell, as in a Scale, the manager is taken to hold the count.
func applierOf(w *Write, live *rewrite.Object) (ownership.Applier, error) {
	if !w.is(rewrite.Apply) {
		return ownership.Applier{}, nil
	}
	fields, err := ownership.ParseFields(live.Value("metadata", "managedFields"))
	if err != nil || w.Resource.Scale {
		return ownership.Applier{Holds: true}, err
	}
	return fields.Applier(w.Manager, cmp.Or(w.Claim, &ownership.Claim{Path: w.ReplicasPath})), nil
}

// defaultCount is what the server stores for a count that is dropped, or -1 if that is not known.
func defaultCount(w *Write) int64 {
	switch {
	case w.Resource.Scale:
		return 0
	case ownership.BuiltIn(w.Resource.GroupResource()):
		return 1
	}
	return -1
}

// ScaledToZeroWait is how long an HPA gets to say that a 0 is its own.
const ScaledToZeroWait = 2 * time.Second

// Decide keeps the live count, unless the zero rule lets the write scale to or from 0. There must be a Claim.
func (w *Write) Decide(asked finding.Asked, live int64) finding.Outcome {
	autoscaler, zero := w.Claim.Autoscaler, w.Route.Zero
	switch {
	case zero == policy.ZeroAutoscaler:
	case asked.Value == 0 && (zero == policy.ZeroOperator || !autoscaler.UndoesZero):
		return finding.ToZero
	case asked.Value != 0 && live == 0 && (zero == policy.ZeroOperator || !autoscaler.ClaimsZero):
		return finding.FromZero
	}
	if asked.Value == live {
		return finding.Same
	}
	return finding.Kept
}

// ZeroMayBeAutoscalers reports whether a live count of 0 may be the autoscaler's, though that has not said so yet.
// An HPA scales first and sets ScaledToZero afterwards, and a scale to 0 leaves no field manager.
func (w *Write) ZeroMayBeAutoscalers() bool {
	return w.Claim != nil && w.Route.Zero == policy.ZeroAuto &&
		w.Claim.Autoscaler.MayScaleToZero && !w.Claim.Autoscaler.ClaimsZero
}
