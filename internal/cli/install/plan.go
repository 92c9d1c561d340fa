package install

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"replicaguard.io/replicaguard/internal/guard"
)

// plan is what one install is to change.
type plan struct {
	Request
	live     *guard.LiveWorkload
	existing existing
	// record is nil if there is none yet.
	record *guard.Record
	// first says that the workload has never had a guard that worked.
	first bool

	settings guard.Settings
	// injected is the new pod template, and template is the same with the server's defaults.
	injected *guard.Template
	template corev1.PodTemplateSpec
	// editsTemplate says that the pod template changes, and restarts that pods are replaced for any reason.
	editsTemplate, restarts bool
	// hasOldGuard says that a pod has a guard with other settings, as during the rollout of an earlier run.
	hasOldGuard bool
	// wanted are the guard's objects, and writes are for those that differ.
	wanted guard.Objects
	writes []write
	// kept is the ConfigMap that the pod goes on mounting as it is, or nil.
	kept *guard.Object
	// stale are the objects of earlier settings.
	stale guard.Objects
}

// write is an object as it should be, and as it is. That is nil if it does not exist.
type write struct{ wanted, present *guard.Object }

func (w write) verb() string {
	if w.present == nil {
		return "created"
	}
	return "configured"
}

func (p *plan) hasSidecar() bool { return !p.settings.UsesGateway() }

func (p *plan) intoPods() bool { return p.settings.Into == guard.IntoPods }

func (p *plan) needsRecord() bool { return p.hasSidecar() && p.record == nil }

// unfinished reports whether an earlier first install was cut off.
func (p *plan) unfinished() bool { return p.record != nil && p.record.Unfinished() }

// isOutdated reports whether admission would now make another pod than this one.
func (p *plan) isOutdated(pod *corev1.Pod) bool { return guard.RevisionOf(pod) != p.wanted.Revision() }

// hasOtherGuard reports whether a pod has a guard that differs from the planned one.
func (p *plan) hasOtherGuard(pod *corev1.Pod) bool {
	return isGuarded(pod) && (p.isOutdated(pod) || !p.intoPods() && !guard.SameGuard(pod.Spec, p.template.Spec))
}

// plan changes nothing. It has the server try each change, so that a refusal comes before the first of them.
func (r *Runner) plan(ctx context.Context, live *guard.LiveWorkload, request Request) (*plan, error) {
	found, err := r.findExisting(ctx, live.ID, live)
	if err != nil {
		return nil, err
	}
	p := &plan{Request: request, live: live, existing: found}
	if err := r.Client.Get(ctx, live.ID.Record(), &p.record); err != nil && !apierrors.IsNotFound(err) {
		return nil, err
	}
	if err := r.completeOverrides(ctx, p); err != nil {
		return nil, err
	}
	injected, err := live.Inject(p.Overrides)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", live.ID.Title(), err)
	}
	for _, note := range injected.Notes {
		r.note("%s", note)
	}
	p.injected, p.settings, p.wanted = injected.Template, injected.Settings, injected.Objects
	if p.intoPods() {
		admission, err := injected.AdmissionObjects(p.settings, found.AdmissionVersion)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", live.ID.Title(), err)
		}
		// These go last, since the pods that they edit need all the others.
		p.wanted = append(p.wanted, admission...)
	}
	if err := r.planObjects(ctx, p); err != nil {
		return nil, err
	}
	return p, r.planPods(ctx, p)
}

func (r *Runner) planObjects(ctx context.Context, p *plan) error {
	if err := p.wanted.SaveSettings(p.live.ID, p.settings); err != nil {
		return err
	}
	// An owner reference has a UID, so it does not belong in objects that go into Git or came from there.
	fromManifests := sourceOfGuard(p.live) != ""
	owned := p.wanted.Where(func(o *guard.Object) bool {
		return r.Manifests == nil && (o.IsAdmission() || !fromManifests)
	})
	if err := r.ownByNamespace(ctx, p.live.Namespace, owned); err != nil {
		return err
	}
	for _, o := range p.wanted {
		if err := r.planWrite(ctx, p, o); err != nil {
			return err
		}
	}
	if err := r.planKept(ctx, p); err != nil {
		return err
	}
	p.stale = p.existing.Objects.Where(func(o *guard.Object) bool {
		isKept := p.kept != nil && o.Ref() == p.kept.Ref()
		return !p.wanted.Has(o) && !isKept && (!o.IsRecord() || !p.hasSidecar())
	})
	return nil
}

func (r *Runner) planWrite(ctx context.Context, p *plan, wanted *guard.Object) error {
	present, err := r.fetch(ctx, wanted.Ref())
	if err != nil {
		return err
	}
	if present != nil && !present.BelongsTo(p.live.ID) {
		return fmt.Errorf("%s exists and did not come from replicaguard, which needs that name; rename it", present)
	}
	if isCurrent(present, wanted) {
		return nil
	}
	p.writes = append(p.writes, write{wanted, present})
	err = apply(ctx, r.Client.DryRun(), wanted)
	// The server looks up a binding's role, which a dry run has not stored.
	if apierrors.IsNotFound(err) && wanted.RoleRef.Name != "" {
		return nil
	}
	return err
}

// planKept finds the ConfigMap that stays mounted, where no new file replaces it.
func (r *Runner) planKept(ctx context.Context, p *plan) error {
	name := p.settings.ConfigMap()
	if name == "" || p.Overrides.HasFile() {
		return nil
	}
	kept, err := r.fetch(ctx, guard.ConfigMaps.In(p.live.Namespace).Named(name))
	if err == nil && kept == nil && p.hasSidecar() {
		return fmt.Errorf("the guard's policy was in the ConfigMap %s, which is gone; "+
			"give --policy with its file, or with an empty value to do without, or --reset", name)
	}
	p.kept = kept
	return err
}

func (r *Runner) planPods(ctx context.Context, p *plan) error {
	before, after, err := editTemplate(ctx, r.Client.DryRun(), p.live.ID, injection(p.Overrides))
	if err != nil {
		return err
	}
	p.template = after.Spec.Template
	p.editsTemplate = !sameButForOrder(before.Spec.Template, after.Spec.Template)
	pods, err := r.pods(ctx, p.live)
	p.hasOldGuard = slices.ContainsFunc(pods, p.hasOtherGuard)
	p.restarts = p.editsTemplate || slices.ContainsFunc(pods, func(pod *corev1.Pod) bool {
		return p.isOutdated(pod) && p.live.WouldKeep(pod)
	})
	return err
}
