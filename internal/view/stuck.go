package view

import (
	"fmt"
	"strings"

	"replicaguard.io/replicaguard/internal/asked"
	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/internal/policy"
	"replicaguard.io/replicaguard/internal/rule"
)

// advice says how to get the caller unstuck, and names the setting that does so, if one does.
func (o observation) advice() (advice, setting string) {
	w, d := o.Write, o.Plan.Decision
	switch {
	case len(d.KeptFields) > 0 && (!o.keptCount() || w.MayShow()):
		return "Set the operator to ask for the kept value or to leave the field out, " +
			"or take the field out of the keep rule", ""
	case !o.keptCount():
		return "Take managers out of the keep rule, " +
			"or name the resource in viewResources, which hides the annotation", ""
	case !d.Asked.Stated:
		return "It states no count that it could be shown, so set the operator to state one", ""
	case d.Asked.Value == 0 && w.Route.Zero == policy.ZeroAutoscaler:
		return "Let it scale to 0", "zero: auto"
	case d.Asked.Value == 0:
		return "If it is to scale to 0 even though the autoscaler will undo that, let it", "zero: operator"
	case o.writesBack():
		return "Check that the path of the writeBack rule is the one from which it takes the count", ""
	case w.Route.View == policy.ViewLive && w.Route.NamesViewResource(w.Resource.GroupResource()):
		return "Show it its own count, and use writeBack if it counts pods itself", "view: auto"
	case w.MayShow() && o.Plan.ShownAfter == 0:
		return "It lists as if it had restarted, so the view does not start by itself", "view: asked"
	}
	owner := "KIND.GROUP"
	for _, kind := range rule.OwnersOf(o.stored) {
		owner = kind.String()
	}
	return "It may count pods itself, so have writeBack copy the count into its own resource, " +
		"at the path that has it there", fmt.Sprintf("writeBack: [{owner: %s, path: /spec/replicas}]", owner)
}

func (a *Accepted) notStuck() finding.Finding {
	return finding.Resolved{Kind: finding.Stuck, Subject: a.Write.StuckSubject()}
}

func (a *Accepted) stuck(advice, setting string) finding.Finding {
	w, d := a.Write, a.Plan.Decision
	var kept []string
	if d.Outcome == finding.Kept {
		kept = append(kept, fmt.Sprintf("spec.replicas, which %s has set to %d", d.Autoscaler, d.Live))
	}
	if len(d.KeptFields) > 0 {
		kept = append(kept, d.DescribeKept())
	}
	if len(kept) == 0 {
		kept = append(kept, "the annotation "+asked.Key)
	}
	return finding.Problem{
		Kind: finding.Stuck, Subject: w.StuckSubject(), Object: d.Object, Caller: new(w.Caller), Setting: setting,
		Message: fmt.Sprintf("%s: %s keeps sending writes that differ only in %s. "+
			"It is looping or stuck, and may not finish a release. %s",
			d.Object, rule.Who(w.Caller), strings.Join(kept, ", and in "), advice),
	}
}
