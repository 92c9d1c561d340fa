package install

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"replicaguard.io/replicaguard/internal/guard"
)

// rollBack returns the error for the user: the cause, and where things stand.
func (a *attempt) rollBack(ctx context.Context, cause error) error {
	if ctx.Err() != nil {
		cause = errors.New("the install was interrupted")
	}
	id := a.plan.live.ID
	if !a.patched && len(a.created)+len(a.replaced) == 0 && !a.plan.unfinished() {
		return fmt.Errorf("%w\nnothing was changed; to take the guard out: %s", cause, a.command("uninstall", id))
	}
	a.Progress.Note("Putting everything back, since %s", firstLine(cause))
	if err := a.undo(context.WithoutCancel(ctx)); err != nil {
		return fmt.Errorf("%w\nthe rollback did not finish either: %w\nto take the guard out: %s",
			cause, err, a.command("uninstall", id))
	}
	if a.plan.unfinished() {
		return fmt.Errorf("%w\n%s is back as it was before an earlier install was cut off, with no guard",
			cause, id.Title())
	}
	return fmt.Errorf("%w\n%s is back as it was", cause, id.Title())
}

// undo restores the objects that were replaced, then the pods, and then deletes the objects that were created.
func (a *attempt) undo(ctx context.Context) error {
	p := a.plan
	for _, o := range a.replaced {
		if err := apply(ctx, a.Client, o); err != nil {
			return err
		}
		a.printAction(o, "restored")
	}
	unwanted, restore := a.created, removal(&p.settings)
	hadTemplateGuard := guard.IsInjected(p.live.Spec.Template.Spec) && !p.unfinished()
	switch {
	case p.unfinished():
		// What was there is half of an install that never worked.
		unwanted = slices.Concat(p.existing.Objects, a.created)
	case hadTemplateGuard:
		restore = a.previousTemplate
	}

	// The admission policy goes before its pods do, unless the template is about to get its own guard back.
	isOutdated := a.editedByUndonePolicy(unwanted)
	if !hadTemplateGuard {
		if err := a.delete(ctx, unwanted.Where((*guard.Object).IsAdmission)); err != nil {
			return err
		}
		unwanted = unwanted.Except((*guard.Object).IsAdmission)
		if p.intoPods() || p.unfinished() && p.existing.AdmissionVersion != "" {
			if err := a.awaitPolicyRemoval(ctx, p.live, isOutdated); err != nil {
				return err
			}
		}
	}
	if a.patched || p.unfinished() {
		if err := a.restorePods(ctx, restore, isOutdated); err != nil {
			return err
		}
	}
	return a.delete(ctx, unwanted)
}

// editedByUndonePolicy recognizes the pods that an admission policy has edited in a way that the rollback takes back.
func (a *attempt) editedByUndonePolicy(unwanted guard.Objects) podFilter {
	var restored string
	if unwanted.Find((*guard.Object).IsAdmission) == nil {
		restored = a.plan.existing.Objects.Revision()
	}
	return func(pod *corev1.Pod) bool {
		revision := guard.RevisionOf(pod)
		isOurs := revision == a.plan.wanted.Revision() && !a.oldPods[pod.UID] || a.plan.unfinished()
		return revision != "" && revision != restored && isOurs
	}
}

func (a *attempt) restorePods(ctx context.Context, restore edit, isOutdated podFilter) error {
	p := a.plan
	// With the old annotation, the old pods are the current ones again, and keep running.
	restartedAt := p.live.Spec.Template.Annotations[guard.RestartedAt]
	if p.unfinished() && restartedByUs(p.live) {
		restartedAt = ""
	}
	outdated, err := a.replacePods(ctx, p.live, withRestartedAt(restore, restartedAt), "restored", isOutdated)
	if err != nil || !a.Wait {
		return err
	}
	pods, err := a.pods(ctx, p.live)
	if err != nil {
		return err
	}
	failed := setOf(pods, func(pod *corev1.Pod) bool { return p.unfinished() || !a.oldPods[pod.UID] })
	// The guard's objects must outlast this rollout, since a pod with the guard may be the only one that runs.
	return a.awaitRollout(ctx, rollout{id: p.live.ID, leaving: failed, outdated: outdated}, nil)
}

// previousTemplate undoes an upgrade, unless that would also undo someone else's change.
func (a *attempt) previousTemplate(live *guard.LiveWorkload) (json.RawMessage, error) {
	now, before := live.Spec.Template, a.plan.live
	if !equality.Semantic.DeepEqual(now, before.Spec.Template) && !equality.Semantic.DeepEqual(now, a.plan.template) {
		return nil, errors.New("something else has changed the pod template meanwhile, so it is left as it is")
	}
	return templateOf(before)
}
