package guards

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"replicaguard.io/replicaguard/internal/guard"
	"replicaguard.io/replicaguard/internal/kube"
)

// examine sets Fault and Settings. It is the one place that judges what is installed, so every command agrees.
// It reports false if what was found is no guard after all.
func (g *Guard) examine(ctx context.Context) (exists bool) {
	g.Fault = g.podFault()
	if !g.ID.HasRecord() {
		return true
	}
	live, err := guard.GetWorkload(ctx, g.client, g.ID)
	if err != nil {
		return g.examineWithoutWorkload(err)
	}
	template := live.Spec.Template
	g.Gateway, g.account = g.Gateway || guard.IsGateway(template.Labels), live.Account()
	if !g.Gateway {
		g.Settings, err = g.inventory.Objects.Settings(live)
	}
	if err != nil {
		g.Fault = cmp.Or(g.Fault, &Fault{State: Unknown, Cause: err.Error(), Fix: "correct the pod template"})
		return true
	}
	if g.Settings != nil && g.Settings.UsesGateway() {
		// The gateway reports on this operator. A sidecar's record and pods may be there until the move is done.
		return len(g.Replicas) > 0
	}

	if g.hadGateway() {
		g.Fault = &Fault{
			State: Lost, Cause: "the pod template no longer points at a gateway",
			Fix:      "point it at the gateway, or if you removed that on purpose, delete what is left",
			Commands: []string{g.ID.Command("install", "--gateway", "HOST"), g.ID.Command("uninstall")},
		}
		return true
	}

	cause := g.lossOfSidecar(ctx, live)
	if cause == "" && g.Settings != nil {
		cause = cmp.Or(g.lossOfPolicy(ctx), g.lossOfPermissions(ctx))
	}
	switch {
	case cause != "":
		g.Fault = g.lost(live, cause)
	case live.ReplicaFailure() != "":
		g.Fault = &Fault{
			State: CannotStart, Cause: "its pod is refused: " + live.ReplicaFailure(),
			Fix: "let the pod in, or take the guard out",
		}
	case len(g.Replicas) > 0:
	case live.Desired() == 0:
		g.Fault = &Fault{State: Stopped}
	default:
		reason := cmp.Or(live.RolloutBlocker(), live.RolloutStatus(), "none has been created")
		cause := "no pod has the guard yet, since " + reason
		g.Fault = &Fault{State: Unknown, Cause: cause, Fix: "let the rollout finish"}
	}
	return true
}

// hadGateway reports whether all that is left are the ConfigMaps that come with a gateway.
func (g *Guard) hadGateway() bool {
	return g.Settings == nil && g.Record == nil && len(g.Replicas) == 0 &&
		g.inventory.Objects.Find((*guard.Object).ComesWithSidecar) == nil
}

func (g *Guard) examineWithoutWorkload(err error) (exists bool) {
	left := g.inventory.Objects
	if g.Record != nil && len(g.Record.OwnerReferences) == 0 {
		// With an owner, the garbage collector is about to delete it.
		left = append(left, guard.RecordObject(g.ID))
	}
	switch {
	case len(g.Replicas) > 0:
	case !apierrors.IsNotFound(err):
		g.Fault = &Fault{
			State: Unknown, Cause: "it has objects and no pod: " + err.Error(),
			Fix: "ask as someone who may get the workload",
		}
	case len(left) == 0:
		return false
	default:
		g.Fault = &Fault{
			State: Lost, Cause: "its workload is gone, and these are left: " + left.String(),
			Fix: "delete what is left", Commands: []string{g.ID.Command("uninstall")},
		}
	}
	return true
}

// lost returns the Fault of a lost sidecar, with the command that restores it.
func (g *Guard) lost(live *guard.LiveWorkload, cause string) *Fault {
	objects := g.inventory.Objects
	var flags []string
	if g.Settings == nil || objects.HasOnlyUntrustedSettings(live, g.Record) {
		flags = append(flags, "--image", "IMAGE")
	}
	if g.Settings != nil {
		if whole := objects.PartlyBound(live.ID, g.Settings.WatchNamespaces); whole != nil {
			flags = append(flags, "--watch-namespace="+strings.Join(whole, ","))
		}
	}
	fault := &Fault{
		State: Lost, Cause: cause,
		Fix:      "put the guard back as it was, or if you removed it on purpose, delete what is left",
		Commands: []string{g.ID.Command("install", flags...), g.ID.Command("uninstall")},
	}
	if g.Settings == nil {
		fault.Fix = "put the guard back with the flags that it had, of which no copy is left, " +
			"or if you removed it on purpose, delete what is left"
	}
	if g.Record != nil && g.Record.Unfinished() && len(g.Replicas) == 0 {
		fault.Cause, fault.Fix = "an install has begun and not added the sidecar", "finish it or undo it"
	}
	return fault
}

// lossOfSidecar says why the workload's pods lack a whole sidecar or will come to, or returns "".
func (g *Guard) lossOfSidecar(ctx context.Context, live *guard.LiveWorkload) string {
	pod := live.Spec.Template.Spec
	_, _, runsGuard := guard.ServerContainer(pod)
	admitted := slices.ContainsFunc(g.Replicas, func(r Replica) bool {
		return guard.RevisionOf(r.Pod) != ""
	})
	missing := guard.MissingPart(pod)
	switch {
	case missing == "":
		return ""
	case g.Settings != nil && g.Settings.Into == guard.IntoPods, g.Settings == nil && admitted:
		return g.lossOfAdmission(ctx, live)
	case runsGuard && g.Settings == nil && !guard.UsesOwnCluster(pod), runsGuard && g.Gateway:
		// A gateway, or a sidecar that someone has wired up by hand.
		return ""
	}
	cause := missing + " is gone from the pod template"
	if tool := DeployerOf(live); tool != nil {
		cause += fmt.Sprintf("; %s may have removed it", tool)
	}
	return cause
}

func (g *Guard) lossOfAdmission(ctx context.Context, live *guard.LiveWorkload) string {
	objects := g.inventory.Objects
	policy := objects.AdmissionPolicy()
	switch {
	case g.inventory.AdmissionForbidden:
	case policy == nil:
		return "its admission policy is gone"
	case objects.OfKind(guard.AdmissionBindingKind) == nil:
		return "the binding of its admission policy is gone"
	case !policy.Spec.MatchesAccount(live.Spec.Template.Spec):
		return "its admission policy no longer matches, since the pods' service account is now " + live.Account()
	}

	// Only the server can tell what the policy does. A user who may not create pods does without that.
	next, err := live.DryRunPod(ctx, g.client, live.Spec.Template)
	if err == nil && guard.MissingPart(next.Spec) != "" {
		cause := "its admission policy no longer matches, so a new pod would get no sidecar"
		_, refusal := live.Inject(guard.Overrides{Current: g.Settings})
		if refusal != nil && g.Settings != nil {
			cause += ": " + refusal.Error()
		}
		return cause
	}
	if i := slices.IndexFunc(g.unguarded, live.WouldKeep); i >= 0 {
		return "pod " + g.unguarded[i].Name + " came up without the sidecar"
	}
	return ""
}

func (g *Guard) lossOfPolicy(ctx context.Context) string {
	name := g.Settings.PolicyConfigMap
	ref := guard.ConfigMaps.In(g.ID.Namespace).Named(name)
	if name == "" || !apierrors.IsNotFound(g.client.Get(ctx, ref, nil)) {
		return ""
	}
	return "the ConfigMap " + name + " with its policy is gone, so a new pod cannot start"
}

// lossOfPermissions asks the server only where a binding is missing, since the account may have another.
func (g *Guard) lossOfPermissions(ctx context.Context) string {
	watched := g.Settings.WatchNamespaces
	if scope, bound := g.inventory.Objects.BoundTo(g.account).Scope(watched); bound && slices.Equal(scope, watched) {
		return ""
	}
	if len(watched) == 0 {
		watched = []string{metav1.NamespaceAll}
	}
	for _, namespace := range watched {
		permission := kube.Resource("autoscaling", "v1", "horizontalpodautoscalers").In(namespace).Permission("list")
		allowed, err := guard.Allowed(ctx, g.client, g.account, permission)
		if err == nil && !allowed {
			return fmt.Sprintf("a binding is missing, so %s may not %s", g.account, permission)
		}
	}
	return ""
}
