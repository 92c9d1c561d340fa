package install

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"replicaguard.io/replicaguard/internal/asked"
	"replicaguard.io/replicaguard/internal/cli/deployer"
	"replicaguard.io/replicaguard/internal/cli/guards"
	"replicaguard.io/replicaguard/internal/cli/inject"
	"replicaguard.io/replicaguard/internal/cli/terminal"
	"replicaguard.io/replicaguard/internal/cli/workload"
	"replicaguard.io/replicaguard/internal/record"
	"replicaguard.io/replicaguard/internal/status"
)

// Uninstall takes a guard out, or whatever is left of one.
func (r *Runner) Uninstall(ctx context.Context, id record.Workload) error {
	live, err := r.read(ctx, id)
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	objects, err := r.addedFor(ctx, id, live)
	if err != nil {
		return err
	}
	if live == nil && len(objects) == 0 {
		return noSuchWorkload(id)
	}
	had := len(objects) > 0
	if live != nil {
		injected := inject.IsInjected(live.Spec.Template.Spec)
		if err := r.checkRollsOut(live); err != nil && injected {
			return err
		}
		reports := r.reportsOn(ctx, live, objects)
		had = had || injected || len(reports) > 0
		if injected {
			r.warnBeforeRemoval(ctx, live, reports, objects)
		}
		if err := r.takeOut(ctx, live); err != nil {
			return err
		}
		r.tellGateways(ctx, live, reports)
		if held, err := r.holdsGuardedPods(ctx, live); held || err != nil {
			return err
		}
	}
	if err := r.delete(ctx, objects); err != nil {
		return err
	}
	switch {
	case !had:
		r.Out.Line("%s has no guard, so there is nothing to remove.", title(id))
	case !r.DryRun:
		r.Out.Colored(terminal.Good, "The guard of %s is removed.", title(id))
	}
	return nil
}

// reportsOn asks the guards that know of the operator. It does without those that cannot be found.
func (r *Runner) reportsOn(ctx context.Context, live *workload.Live, objects []*object) map[*guards.Guard]guards.Report {
	var found []*guards.Guard
	if pod := live.Spec.Template.Spec; inject.HasSidecar(pod) {
		found, _ = guards.Find(ctx, r.Client, live.Namespace, live.ID.String())
	} else if !slices.ContainsFunc(objects, (*object).isRecord) {
		found, _ = guards.Gateways(ctx, r.Client, workload.ServerHost(pod))
	}
	reports := map[*guards.Guard]guards.Report{}
	for _, g := range found {
		report := g.Status(ctx, r.Client, status.DefaultPeriod)
		if slices.ContainsFunc(report.Rows, func(row guards.Row) bool { return row.Caller == live.Account() }) {
			reports[g] = report
		}
	}
	return reports
}

func (r *Runner) warnBeforeRemoval(ctx context.Context, live *workload.Live, reports map[*guards.Guard]guards.Report, objects []*object) {
	notes := slices.ContainsFunc(objects, func(o *object) bool { return strings.Contains(o.Data[inject.PolicyKey], "managers") })
	var shown []status.Workload
	for _, report := range reports {
		operator := operatorIn(report, live.Account())
		shown = append(shown, report.ShownTo(operator.Caller)...)
		notes = notes || operator.Viewed || !operator.LastViewed.IsZero()
		switch operator.Verdict {
		case status.StillNeeded:
			r.warn("the guard is still needed (%s); without it the operator's next write resets what it kept", operator.Evidence)
		case status.CannotTell:
			r.warn("the guard may still be needed: %s", operator.Evidence)
		}
	}
	if notes || len(shown) > 0 {
		r.note("the annotation %s stays on the operator's workloads, with no effect; to remove it: %s", asked.Key, status.RemoveAnnotation(shown))
	}
	if source := sourceOfGuard(live); source != "" {
		r.warn("the guard came from %s, which will put it back; take it out there too", source)
	} else if tool := deployer.Of(live); tool != nil {
		r.note("if you have added the guard to %s, take it out there too", tool)
	}
	r.warnOfOutage(ctx, live)
}

// takeOut also waits for an earlier removal, whose pods may still need the guard's objects.
func (r *Runner) takeOut(ctx context.Context, live *workload.Live) error {
	guarded, err := r.restoreTemplate(ctx, live, removal, isGuarded)
	if err != nil || len(guarded) == 0 || !r.Wait || r.DryRun {
		return err
	}
	putBack := finalError{errors.New("something has put the guard back in the pod template; take it out where the workload comes from")}
	err = r.awaitRollout(ctx, live.ID, guarded, func(_ context.Context, now *workload.Live) (string, error) {
		if inject.IsInjected(now.Spec.Template.Spec) {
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
		return fmt.Errorf("%w\nthe guard is out of the pod template, and its objects stay for its old pods; to finish: %s", err, r.command("uninstall", live.ID))
	}
	return nil
}

func isGuarded(pod *corev1.Pod) bool { return inject.IsInjected(pod.Spec) }

// holdsGuardedPods is for a rollout that does not go on by itself. It would recreate such a pod, which cannot start without its policy.
func (r *Runner) holdsGuardedPods(ctx context.Context, live *workload.Live) (bool, error) {
	if r.Wait || live.Held() == "" {
		return false, nil
	}
	guarded, err := r.podSet(ctx, live, isGuarded)
	if len(guarded) > 0 {
		r.Out.Line("The guard's objects stay for its pods, since %s. Once those are replaced: %s", live.Held(), r.command("uninstall", live.ID))
	}
	return len(guarded) > 0, err
}

// restoreTemplate returns the pods that are to go.
func (r *Runner) restoreTemplate(ctx context.Context, live *workload.Live, restore edit, goes func(*corev1.Pod) bool) (leaving podSet, err error) {
	before, after, err := editTemplate(ctx, r.writer(), live.ID, restore)
	if err != nil {
		return nil, err
	}
	if after.Generation != before.Generation {
		r.did(live.ID, "restored")
	}
	if err := disown(ctx, r.writer(), live.ID); err != nil || !r.Wait {
		return nil, err
	}
	return r.podSet(ctx, live, goes)
}

// tellGateways keeps them from reporting the operator as one that bypasses them.
func (r *Runner) tellGateways(ctx context.Context, live *workload.Live, reports map[*guards.Guard]guards.Report) {
	for g := range reports {
		if !g.Gateway || g.Record == nil {
			continue
		}
		if err := r.writer().Patch(ctx, record.ConfigMaps.In(g.Namespace).Named(g.Record.Name), record.Remove(live.Account(), time.Now())); err != nil {
			r.warn("the %s will report %s as bypassing it: %v", g, live.Account(), err)
		}
	}
}
