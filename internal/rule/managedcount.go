package rule

import (
	"errors"

	"replicaguard.io/replicaguard/internal/policy"
	"replicaguard.io/replicaguard/pkg/ownership"
	"replicaguard.io/replicaguard/pkg/rewrite"
)

// keepManagedCount is keepFields for a count that no autoscaler owns. That differs from other values: it can be
// written through /scale, a scale to 0 leaves it with no manager, and dropping it means 1.
func keepManagedCount(w *Write, reads Reads, d *draft) error {
	live, workload := reads[w.Live()].Object, reads[w.Workload()].Object
	if live == nil || workload == nil {
		return nil
	}
	c, err := examineCount(w, live, d)
	if err != nil || c == nil {
		return err
	}
	if !c.touches || c.effect == rewrite.Unknown || c.asked.Stated && c.asked.Value < 0 {
		return nil
	}
	fields, err := fieldsOf(workload)
	dropped := !c.asked.Stated && !w.Resource.Scale
	if err != nil && !dropped {
		return err
	}
	holder, protected := countHolder(w, fields, c.live)
	// Nothing else would bring a workload back from 0.
	stays := c.asked.Value != c.live && (c.live != 0 || w.Route.Zero == policy.ZeroAutoscaler)
	if !dropped {
		stays = asksNothingNew(w, d, c, protected) && protected
	}
	if !stays {
		return nil
	}
	// Another manager owns it, so an apply can leave it out. It must, or that manager's next apply would conflict.
	hasOtherOwner := w.Resource.Scale || len(fields.Managers(rewrite.FieldPath(w.ReplicasPath))) > 1
	if protected && holder != "" && hasOtherOwner && d.edit.States(w.CountPath()) {
		c.mustState = false
	}
	c.hold(w, d)
	if c.asked.Value != c.live {
		d.keptFor(pointerTo(w.ReplicasPath), holder)
	}
	return nil
}

// countHolder returns another manager that holds the count, if any, and whether a rule protects it from a stated one.
func countHolder(w *Write, fields ownership.Fields, live int64) (holder string, protected bool) {
	rules, holders := w.countKeeps(), fields.Holders(w.ReplicasPath)
	for _, h := range holders {
		if h.Manager != w.Manager {
			holder = h.Manager
			if protects(rules, holder) {
				return holder, true
			}
		}
	}
	// A scale to 0 leaves no manager, so it may be that of one that a rule names.
	scaledToZero := live == 0 && len(holders) == 0
	return holder, scaledToZero && w.Route.Zero == policy.ZeroAutoscaler && namesManagers(rules)
}

// asksNothingNew reports whether the write states the live count, or the one that the caller last asked for. It also
// stores the count as the caller's desired one, unless the caller may only have read it from the live object.
func asksNothingNew(w *Write, d *draft, c *countWrite, protected bool) bool {
	pointer := pointerTo(w.ReplicasPath)
	earlier, wanted, unchanged := d.entry.Values[pointer], digest(c.asked.Value, nil), c.asked.Value == c.live
	requests := !unchanged || d.edit.StatesIntent() || earlier == "" && !protected
	if requests && namesManagers(w.countKeeps()) {
		d.warning = errors.Join(d.warning, d.storeDigests(map[string]string{pointer: wanted}, nil))
	}
	if unchanged {
		return true
	}
	// The rule names the count, so a 0 is a value like any other unless the route gives it to the operator.
	passes := w.Route.Zero == policy.ZeroOperator && c.asked.Value == 0
	return !passes && (earlier == "" || earlier == wanted)
}
