package scan

import (
	"fmt"
	"slices"
	"strings"

	"replicaguard.io/replicaguard/internal/cli/guards"
	"replicaguard.io/replicaguard/internal/cli/output"
)

// shell spells commands as the user would.
type shell struct {
	program      string
	clusterFlags []string
}

func (s shell) command(args ...string) string {
	return output.Command(slices.Concat(strings.Fields(s.program), args, s.clusterFlags)...)
}

// respell takes a finished command of replicaguard or kubectl, which share the cluster flags.
func (s shell) respell(command string) string {
	if rest, own := strings.CutPrefix(command, "replicaguard "); own {
		command = output.Command(strings.Fields(s.program)...) + " " + rest
	}
	return strings.TrimSpace(command + " " + output.Command(s.clusterFlags...))
}

func (w *Workload) advise(s shell) {
	if w.troubled() {
		w.Fix = w.ownFix()
	}
	switch g := w.Guard; {
	case w.Fix != "":
	case broken(g):
		// A calm workload gets this too, since its next reset will go through.
		if w.Fix = fmt.Sprintf("The %s does not guard it: %s. To fix that, %s.", g.Guard, g.Cause, g.Fix); len(g.Commands) > 0 {
			w.Next = s.respell(g.Commands[0])
		}
	case !w.troubled():
	case g == nil:
		w.install(s)
	case g.State == guards.Audit || g.State == guards.Paused:
		w.Fix = fmt.Sprintf("The %s lets resets through (%s).", g.Guard, g.State)
		if g.Until.IsZero() {
			w.Fix += " Remove what sets that mode: --audit, the policy, or the autoscaler's annotation replicaguard.io/mode."
			w.Next = s.command("status", "-n", g.Namespace)
		} else {
			w.Fix += " Switch it back:"
			w.Next = s.command("mode", g.Name, "-n", g.Namespace, "resume")
		}
	default:
		w.Fix = fmt.Sprintf("The %s is installed already. Check that it gets the operator's requests:", g.Guard)
		w.Next = s.command("check", "-n", g.Namespace)
	}
}

func (f *FieldFight) advise(s shell) {
	switch f.Fix = f.ownFix(); {
	case f.Fix != "":
	case f.Guard == nil:
		f.install(s, "--policy", policyFile)
	case f.Guard.Kind == guards.KindGateway:
		f.Fix = fmt.Sprintf("Add the policy's rules to the route of %s in the %s.", f.Guard.Caller, f.Guard.Guard)
	default:
		f.install(s, "--policy", policyFile)
		f.Fix = "It has a guard already, so first add that guard's own rules to the policy. " + f.Fix
	}
}

func (r *Remedy) install(s shell, flags ...string) {
	name, namespace, fix := "NAME", "NAMESPACE", "Find the operator's own workload, and install the guard in it"
	if o := r.OperatorWorkload; o != nil {
		name, namespace, fix = o.id().Argument(), o.Namespace, "Install the guard in the operator"
	}
	r.Fix, r.sought = fix+", with replicaguard's image as IMAGE:", true
	r.Next = s.command(append([]string{"install", name, "-n", namespace, "--image", "IMAGE"}, flags...)...)
}
