package install

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"replicaguard.io/replicaguard/internal/cli/inject"
	"replicaguard.io/replicaguard/internal/cli/installed"
	"replicaguard.io/replicaguard/internal/cli/workload"
	"replicaguard.io/replicaguard/internal/guard"
)

// plan is what one install is to change.
type plan struct {
	Request
	live     *workload.Live
	existing existing
	// record is nil if there is none yet.
	record *guard.Record
	// first says that the workload has never had a guard that worked.
	first bool

	settings inject.Settings
	// template is the new one, with the server's defaults.
	template corev1.PodTemplateSpec
	// editsTemplate says that the pod template changes, and restarts that pods are replaced for any reason.
	editsTemplate, restarts bool
	// hasOldGuard says that a pod has a guard with other settings, as during the rollout of an earlier run.
	hasOldGuard bool
	// wanted are the guard's objects, and writes are for those that differ.
	wanted installed.Objects
	writes []write
	// kept is the ConfigMap that the pod goes on mounting as it is, or nil.
	kept *installed.Object
	// stale are the objects of earlier settings.
	stale installed.Objects
}

// write is an object as it should be, and as it is. That is nil if it does not exist.
type write struct{ wanted, present *installed.Object }

func (w write) verb() string {
	if w.present == nil {
		return "created"
	}
	return "configured"
}

func (p *plan) hasSidecar() bool { return !p.settings.UsesGateway() }

func (p *plan) intoPods() bool { return p.settings.Into == inject.IntoPods }

func (p *plan) needsRecord() bool { return p.hasSidecar() && p.record == nil }

// unfinished reports whether an earlier first install was cut off.
func (p *plan) unfinished() bool { return p.record != nil && p.record.Unfinished() }

// revision is that of the admission policy, or "" if there is to be none.
func (p *plan) revision() string {
	if policy := p.wanted.OfKind(inject.AdmissionPolicyKind); policy != nil {
		return policy.Annotations[inject.RevisionAnnotation]
	}
	return ""
}

// isOutdated reports whether admission would now make another pod than this one.
func (p *plan) isOutdated(pod *corev1.Pod) bool { return revisionOf(pod) != p.revision() }

func (p *plan) hasOtherGuard(pod *corev1.Pod) bool {
	return isGuarded(pod) && (p.isOutdated(pod) || !p.intoPods() && !inject.SameGuard(pod.Spec, p.template.Spec))
}

func revisionOf(pod *corev1.Pod) string { return pod.Annotations[inject.RevisionAnnotation] }

// plan changes nothing. It has the server try each change, so that a refusal comes before the first of them.
func (r *Runner) plan(ctx context.Context, live *workload.Live, request Request) (*plan, error) {
	found, err := r.findExisting(ctx, live.ID, live)
	if err != nil {
		return nil, err
	}
	p := &plan{Request: request, live: live, existing: found}
	if err := r.Client.Get(ctx, live.ID.Record(), &p.record); err != nil && !apierrors.IsNotFound(err) {
		return nil, err
	}
	if err := r.chooseOptions(ctx, p); err != nil {
		return nil, err
	}
	change, err := inject.Live(live.JSON, p.Options)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", title(live.ID), err)
	}
	for _, note := range change.Notes {
		r.note("%s", note)
	}
	p.settings = change.Settings
	p.wanted, err = decodeObjects(change.Objects)
	if err != nil {
		return nil, err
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
	// What is kept in Git must not name a UID, and what came from there has its owner.
	fromManifests := sourceOfGuard(p.live) != ""
	owned := p.wanted.Where(func(o *installed.Object) bool {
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
	p.stale = p.existing.Objects.Where(func(o *installed.Object) bool {
		isKept := p.kept != nil && o.Ref() == p.kept.Ref()
		return !p.wanted.Has(o) && !isKept && (!o.IsRecord() || !p.hasSidecar())
	})
	return nil
}

func (r *Runner) planWrite(ctx context.Context, p *plan, wanted *installed.Object) error {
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

func (r *Runner) planKept(ctx context.Context, p *plan) error {
	name := p.settings.ConfigMap()
	if name == "" || p.Options.Policy != nil || p.Options.GatewayCA != nil {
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
	before, after, err := editTemplate(ctx, r.Client.DryRun(), p.live.ID, injection(p.Options))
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
