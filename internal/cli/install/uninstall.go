package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"replicaguard.io/replicaguard/internal/asked"
	"replicaguard.io/replicaguard/internal/cli/guards"
	"replicaguard.io/replicaguard/internal/cli/output"
	"replicaguard.io/replicaguard/internal/evidence"
	"replicaguard.io/replicaguard/internal/guard"
)

// Uninstall takes a guard out, or whatever is left of one.
func (r *Runner) Uninstall(ctx context.Context, id guard.Workload) error {
	live, err := r.read(ctx, id)
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	found, err := r.findExisting(ctx, id, live)
	if err != nil {
		return err
	}
	if live == nil && len(found.Objects) == 0 {
		return noSuchWorkload(id)
	}
	r.warnOfHiddenObjects(id, found)
	objects := found.Objects
	had := len(objects) > 0
	if live != nil {
		reports := r.reportsOn(ctx, live, objects)
		had = had || guard.IsInjected(live.Spec.Template.Spec) || len(reports) > 0
		if err := r.removeFromPods(ctx, live, found, reports); err != nil {
			return err
		}
		objects = objects.Except((*guard.Object).IsAdmission)
		r.markRemoved(ctx, live, reports)
		if held, err := r.holdsGuardedPods(ctx, live); held || err != nil {
			return err
		}
	}
	if err := r.delete(ctx, objects); err != nil {
		return err
	}
	switch {
	case !had:
		r.Out.Line("%s has no guard, so there is nothing to remove.", id.Title())
	case !r.DryRun:
		r.Out.Colored(output.Good, "The guard of %s is removed.", id.Title())
	}
	return nil
}

// warnOfHiddenObjects is for a user whose permissions end at the namespace.
func (r *Runner) warnOfHiddenObjects(id guard.Workload, found existing) {
	mayBeClusterWide := found.settings == nil ||
		!found.settings.UsesGateway() && len(found.settings.WatchNamespaces) == 0
	if found.ClusterRolesForbidden && mayBeClusterWide && len(found.Objects) > 0 {
		r.warn("you may not list ClusterRoles and their bindings, so any of this guard's stay; "+
			"someone who may can delete them: %s", r.command("uninstall", id))
	}
	wayIsUnknown := found.settings == nil && found.Objects.SavedSettings(id) == nil
	if found.AdmissionForbidden && wayIsUnknown && found.Objects.Find((*guard.Object).ComesWithSidecar) != nil {
		r.warn("you may not list admission policies, so if this guard has one, it stays and edits new pods; "+
			"someone who may can delete it: %s", r.command("uninstall", id))
	}
}

type reportsByGuard map[*guards.Guard]guards.Report

// reportsOn asks the guards that know of the operator. It does without those that cannot be found.
func (r *Runner) reportsOn(ctx context.Context, live *guard.LiveWorkload, objects guard.Objects) reportsByGuard {
	var found []*guards.Guard
	pod := live.Spec.Template.Spec
	if guard.HasSidecar(pod) || objects.AdmissionPolicy() != nil {
		found, _ = guards.Find(ctx, r.Client, live.Namespace, live.ID.String())
	} else if !slices.ContainsFunc(objects, (*guard.Object).IsRecord) {
		found, _ = guards.Gateways(ctx, r.Client, guard.ServerHost(pod))
	}
	reports := reportsByGuard{}
	for _, g := range found {
		report := g.Status(ctx, evidence.DefaultPeriod)
		if slices.ContainsFunc(report.Rows, func(row guards.Row) bool { return row.Caller == live.Account() }) {
			reports[g] = report
		}
	}
	return reports
}

func (r *Runner) warnBeforeRemoval(
	ctx context.Context, live *guard.LiveWorkload, reports reportsByGuard, objects guard.Objects,
) {
	annotated := slices.ContainsFunc(objects, func(o *guard.Object) bool {
		return strings.Contains(o.Data[guard.PolicyKey], "managers")
	})
	var shown []evidence.Workload
	for _, report := range reports {
		operator := report.Operator(live.Account())
		shown = append(shown, report.ShownTo(operator.Caller)...)
		annotated = annotated || operator.Viewed || !operator.LastViewed.IsZero()
		switch operator.Verdict {
		case evidence.StillNeeded:
			r.warn("the guard is still needed (%s); without it the operator's next write resets what it kept",
				operator.Evidence)
		case evidence.CannotTell:
			r.warn("the guard may still be needed: %s", operator.Evidence)
		}
	}
	if annotated || len(shown) > 0 {
		r.note("the annotation %s stays on the operator's workloads, with no effect; to remove it: %s",
			asked.Key, evidence.RemoveAnnotation(shown))
	}
	if source := sourceOfGuard(live); source != "" {
		r.warn("the guard came from %s, which will put it back; take it out there too", source)
	} else if tool := guards.DeployerOf(live); tool != nil {
		r.note("if you have added the guard to %s, take it out there too", tool)
	}
	r.warnOfOutage(ctx, live)
}

// removeFromPods stops pods from getting the guard, and replaces those that have it.
// It also waits for an earlier removal, whose pods may still need the guard's objects.
func (r *Runner) removeFromPods(
	ctx context.Context, live *guard.LiveWorkload, found existing, reports reportsByGuard,
) error {
	pods, err := r.pods(ctx, live)
	if err != nil {
		return err
	}
	admission := found.Objects.Where((*guard.Object).IsAdmission)
	if guard.IsInjected(live.Spec.Template.Spec) || len(admission) > 0 {
		if err := r.checkRollsOut(live); err != nil {
			return err
		}
		r.warnBeforeRemoval(ctx, live, reports, found.Objects)
	}
	wasEdited := func(pod *corev1.Pod) bool { return guard.RevisionOf(pod) != "" }
	if slices.ContainsFunc(pods, wasEdited) {
		r.warnOfEviction(live)
	}
	if err := r.delete(ctx, admission); err != nil {
		return err
	}
	if len(admission) > 0 && !r.DryRun {
		if err := r.awaitPolicyRemoval(ctx, live, wasEdited); err != nil {
			return err
		}
	}

	restore := removal(found.settings)
	if restartedByUs(live) && found.settings != nil {
		restore = withRestartedAt(restore, "")
	}
	outdated, err := r.replacePods(ctx, live, restore, "restored", wasEdited)
	if err != nil || !r.Wait || r.DryRun {
		return err
	}
	guarded := setOf(pods, isGuarded)
	maps.Copy(guarded, outdated)
	if len(guarded) == 0 {
		return nil
	}
	return r.awaitRemoval(ctx, live, rollout{id: live.ID, leaving: guarded, outdated: outdated})
}

func (r *Runner) awaitRemoval(ctx context.Context, live *guard.LiveWorkload, replacement rollout) error {
	putBack := finalErrorf("something has put the guard back in the pod template; " +
		"take it out where the workload comes from")
	err := r.awaitRollout(ctx, replacement, func(_ context.Context, now *guard.LiveWorkload) (string, error) {
		if guard.IsInjected(now.Spec.Template.Spec) {
			return "", putBack
		}
		return "", nil
	})
	if errors.Is(err, putBack) {
		return fmt.Errorf("%w, and then run: %s", putBack, r.command("uninstall", live.ID))
	} else if ctx.Err() != nil {
		err = errors.New("the uninstall was interrupted")
	}
	if err != nil {
		return fmt.Errorf("%w\nnew pods get no guard, and its objects stay for its old pods; to finish: %s", err,
			r.command("uninstall", live.ID))
	}
	return nil
}

func isGuarded(pod *corev1.Pod) bool { return guard.IsInjected(pod.Spec) }

// holdsGuardedPods reports, for a run that does not wait, whether pods still need the guard's objects. A running pod
// needs its permissions, and one that no rollout is about to replace cannot start without its policy.
func (r *Runner) holdsGuardedPods(ctx context.Context, live *guard.LiveWorkload) (bool, error) {
	if r.Wait {
		return false, nil
	}
	pods, err := r.pods(ctx, live)
	rollsOut := live.RolloutBlocker() == "" && controllerOf(live) == ""
	guarded := setOf(pods, func(pod *corev1.Pod) bool {
		return isGuarded(pod) && (!rollsOut || pod.Status.Phase == corev1.PodRunning)
	})
	if len(guarded) > 0 {
		r.Out.Line("The guard's objects stay for its pods, since %s. Once those are replaced: %s",
			cmp.Or(live.RolloutBlocker(), "they are still there"), r.command("uninstall", live.ID))
	}
	return len(guarded) > 0, err
}

// markRemoved keeps gateways from reporting the operator as one that bypasses them.
func (r *Runner) markRemoved(ctx context.Context, live *guard.LiveWorkload, reports reportsByGuard) {
	for g := range reports {
		if !g.Gateway || g.Record == nil {
			continue
		}
		if err := r.writer().Patch(ctx, g.ID.Record(), guard.MarkRemoved(live.Account(), time.Now())); err != nil {
			r.warn("the %s will report %s as bypassing it: %v", g, live.Account(), err)
		}
	}
}
