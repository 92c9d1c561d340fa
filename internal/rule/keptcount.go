package rule

import (
	"errors"
	"slices"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"replicaguard.io/replicaguard/internal/policy"
	"replicaguard.io/replicaguard/pkg/ownership"
	"replicaguard.io/replicaguard/pkg/rewrite"
)

// keptCount is keep for a count that no autoscaler owns. It differs from other values: it can be written
// through /scale, a scale to 0 leaves it with no manager, and dropping it means 1.
type keptCount struct{}

// countKeeps returns the keep rules that cover the count.
func countKeeps(w *Write) []policy.Keep {
	if w.Path == nil {
		return nil
	}
	return slices.DeleteFunc(w.keeps(), func(rule policy.Keep) bool { return !covers(rule.Paths, w.Path) })
}

func (keptCount) reaches(w *Write) bool {
	rules := countKeeps(w)
	return w.Claim == nil && !w.Creates && len(rules) > 0 && (!w.Resource.Scale || len(protectedPaths(rules)) > 0)
}

func (keptCount) needs(w *Write) []Read {
	if !w.Body.Reaches(w.CountPath()) {
		return nil
	}
	return []Read{w.Live(), w.Workload()}
}

func (keptCount) traits() traits { return traits{} }

func (keptCount) apply(w *Write, reads Reads, d *draft) error {
	live, workload := reads[w.Live()].Object, reads[w.Workload()].Object
	if live == nil || workload == nil {
		return nil
	}
	c, err := examineCount(w, &ownership.Claim{Path: w.Path}, live, d)
	if c == nil || !c.touches || c.effect == rewrite.Unknown || c.asked.Stated && c.asked.Value < 0 {
		return err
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
	// Another manager has it, so an apply can leave it out, and must: a share in it would make that manager's next apply conflict.
	if protected && holder != "" && d.edit.States(w.CountPath()) && (w.Resource.Scale || len(fields.Managers(pathOf(w.Path))) > 1) {
		c.mustState = false
	}
	if c.hold(w, d); c.asked.Value != c.live {
		d.keptFor([]string{rewrite.Pointer(pathOf(w.Path))}, []string{holder})
	}
	return nil
}

// countHolder returns another manager that holds the count, if any, and whether a rule protects it from a stated one.
func countHolder(w *Write, fields ownership.Fields, live int64) (holder string, protected bool) {
	rules, holders := countKeeps(w), fields.Holders(w.Path)
	for _, h := range holders {
		if h.Manager != w.Manager {
			if holder = h.Manager; protects(rules, holder) {
				return holder, true
			}
		}
	}
	return holder, live == 0 && len(holders) == 0 && w.Route.Zero == policy.ZeroAutoscaler && len(protectedPaths(rules)) > 0
}

// asksNothingNew also stores the count that the write asks for. Stating another manager's is
// a request only in a write that states the caller's intent.
func asksNothingNew(w *Write, d *draft, c *countWrite, protected bool) bool {
	pointer := rewrite.Pointer(pathOf(w.Path))
	earlier, wanted, echoes := d.entry.Values[pointer], digest(c.asked.Value, nil), c.asked.Value == c.live
	requests := !echoes || d.edit.StatesIntent() || earlier == "" && !protected
	if requests && len(protectedPaths(countKeeps(w))) > 0 {
		d.shortfall = errors.Join(d.shortfall, d.storeDigests(map[string]string{pointer: wanted}, nil))
	}
	if echoes {
		return true
	}
	// The rule names the count, so a 0 is a value like any other unless the route gives it to the operator.
	passes := w.Route.Zero == policy.ZeroOperator && c.asked.Value == 0
	return !passes && (earlier == "" || earlier == wanted)
}

func pathOf(keys []string) fieldpath.Path {
	path := make(fieldpath.Path, len(keys))
	for i := range keys {
		path[i].FieldName = &keys[i]
	}
	return path
}
