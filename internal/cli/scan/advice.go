package scan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"replicaguard.io/replicaguard/internal/cli/guards"
	"replicaguard.io/replicaguard/internal/text"
)

// policyFile is where the printed commands expect the printed policy.
const policyFile = "policy.yaml"

// command spells a command of replicaguard as the user would.
func (o Options) command(args ...string) string {
	return text.Command(slices.Concat(strings.Fields(o.Program), args, o.ClusterFlags)...)
}

// respell does the same for a finished command of replicaguard or kubectl, which share the cluster flags.
func (o Options) respell(command string) string {
	if rest, own := strings.CutPrefix(command, "replicaguard "); own {
		command = text.Command(strings.Fields(o.Program)...) + " " + rest
	}
	return strings.TrimSpace(command + " " + text.Command(o.ClusterFlags...))
}

// rescan is the command that scans the same objects again, with a watch unless duration is empty.
func (o Options) rescan(duration string) string {
	args := []string{"scan", "-n", o.Namespace}
	if o.Namespace == "" {
		args = []string{"scan", "-A"}
	}
	if duration != "" {
		args = append(args, "--watch", duration)
	}
	for _, resource := range o.Resources {
		args = append(args, "--resource", resource)
	}
	return o.command(args...)
}

// advise sets the fixes, the summary and the next command.
func (r *Result) advise(o Options) {
	for _, w := range r.Workloads {
		w.advise(o)
	}
	for i := range r.Fields {
		r.Fields[i].advise(o)
	}
	r.Summary, r.Next = r.nextStep(o)
	if len(r.Fields) > 0 {
		r.Summary = text.Count(len(r.Fields), "field") + " in a fight. " + r.Summary
	}
	if len(r.Workloads) > 0 {
		r.Summary = fmt.Sprintf("%s: %d in a fight, %d suspect. %s",
			text.Count(len(r.Workloads), "autoscaled workload"), r.Count(Fight), r.Count(Suspect), r.Summary)
	}
}

// nextStep returns the most urgent command, and the sentence that introduces it.
func (r *Result) nextStep(o Options) (introduction, command string) {
	var fights, fields, unguarded []Remedy
	for _, w := range r.Workloads {
		if w.State == Fight {
			fights = append(fights, w.Remedy)
		} else if isBroken(w.Guard) {
			unguarded = append(unguarded, w.Remedy)
		}
	}
	for _, f := range r.Fields {
		fields = append(fields, f.Remedy)
	}
	again := o.rescan("")
	if o.Watch > 0 {
		again = o.rescan(o.Watch.String())
	}
	watched := text.Span(time.Duration(r.WatchedSeconds * float64(time.Second)))
	none, incomplete := len(r.Workloads) == 0, len(r.Gaps) > 0
	const (
		watchAfterFix = "Make the fix above, and then watch for resets:"
		scanAgain     = "Fix what is incomplete, and scan again:"
		watchLonger   = ". Some operators write only every ten hours:"
		noneFound     = "No autoscaled workloads found"
	)
	switch {
	case firstCommand(fields) != "":
		return "Save the policy as " + policyFile + ", and run this next:", firstCommand(fields)
	case len(fields) > 0:
		return watchAfterFix, again
	case firstCommand(fights) != "":
		return "Run this next:", firstCommand(fights)
	case len(fights) > 0:
		return watchAfterFix, o.rescan("10m")
	case firstCommand(unguarded) != "":
		return "A guard does not work. Run this next:", firstCommand(unguarded)
	case incomplete && none && len(r.WatchedResources) > 0:
		return "No fight was seen in what could be watched. " + scanAgain, again
	case incomplete && none && o.Namespace == "":
		return "Nothing could be scanned. Ask for what is missing, or scan one namespace:",
			o.command("scan", "-n", "NAMESPACE")
	case incomplete && none:
		return "Nothing could be scanned. " + scanAgain, again
	case incomplete:
		return scanAgain, again
	case none && len(r.WatchedResources) > 0:
		return noneFound + ", and no field went back and forth in " + watched + watchLonger, o.rescan("12h")
	case none && o.Namespace == "":
		return noneFound + ", so there is no spec.replicas to guard. Watch for fights over other fields:",
			o.rescan("10m")
	case none:
		return noneFound + " in namespace " + o.Namespace + ". Look in all namespaces:", o.command("scan", "-A")
	case r.WatchedSeconds > 0:
		return "No reset came in " + watched + watchLonger, o.rescan("12h")
	}
	return "A snapshot can miss a reset that the autoscaler has undone, so watch for resets:", o.rescan("10m")
}

// firstCommand prefers one that names its operator.
func firstCommand(remedies []Remedy) (command string) {
	for _, r := range remedies {
		if r.OperatorWorkload != nil && r.Next != "" {
			return r.Next
		}
		command = cmp.Or(command, r.Next)
	}
	return command
}

func (w *Workload) advise(o Options) {
	if w.needsFix() {
		w.Fix = w.toolFix()
	}
	g := w.Guard
	switch {
	case w.Fix != "":
	case isBroken(g):
		// A calm workload gets this too, since its next reset will go through.
		w.Fix = fmt.Sprintf("The %s does not guard it: %s. To fix that, %s.", g.Guard, g.Cause, g.Fix)
		if len(g.Commands) > 0 {
			w.Next = o.respell(g.Commands[0])
		}
	case !w.needsFix():
	case g == nil:
		w.install(o)
	case g.State == guards.Audit || g.State == guards.Paused:
		w.Fix = fmt.Sprintf("The %s lets resets through (%s).", g.Guard, g.State)
		if g.Until.IsZero() {
			w.Fix += " Remove what sets that mode: --audit, the policy, " +
				"or the autoscaler's annotation replicaguard.io/mode."
			w.Next = o.command("status", "-n", g.Namespace)
		} else {
			w.Fix += " Switch it back:"
			w.Next = o.command("mode", g.Name, "-n", g.Namespace, "resume")
		}
	default:
		w.Fix = fmt.Sprintf("The %s is installed already. Check that it gets the operator's requests:", g.Guard)
		w.Next = o.command("check", "-n", g.Namespace)
	}
}

func (f *FieldFight) advise(o Options) {
	f.Fix = f.toolFix()
	switch {
	case f.Fix != "":
	case f.Guard == nil:
		f.install(o, "--policy", policyFile)
	case f.Guard.Kind == guards.KindGateway:
		f.Fix = fmt.Sprintf("Add the policy's rules to the route of %s in the %s.", f.Guard.Caller, f.Guard.Guard)
	default:
		f.install(o, "--policy", policyFile)
		f.Fix = "It has a guard already, so first add that guard's own rules to the policy. " + f.Fix
	}
}

func (r *Remedy) install(o Options, flags ...string) {
	name, namespace, fix := "NAME", "NAMESPACE", "Find the operator's own workload, and install the guard in it"
	if operator := r.OperatorWorkload; operator != nil {
		name, namespace, fix = operator.id().Argument(), operator.Namespace, "Install the guard in the operator"
	}
	r.Fix, r.installs = fix+", with replicaguard's image as IMAGE:", true
	r.Next = o.command(append([]string{"install", name, "-n", namespace, "--image", "IMAGE"}, flags...)...)
}
