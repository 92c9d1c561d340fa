package install

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"replicaguard.io/replicaguard/internal/cli/output"
	"replicaguard.io/replicaguard/internal/guard"
)

// Install adds a guard, upgrades it or changes its settings. If that fails or ctx ends, it puts back what was there.
func (r *Runner) Install(ctx context.Context, id guard.Workload, request Request) error {
	live, err := r.read(ctx, id)
	if apierrors.IsNotFound(err) {
		return noSuchWorkload(id)
	} else if err != nil {
		return err
	}
	p, err := r.plan(ctx, live, request)
	if err != nil {
		return err
	}
	if err := r.preflight(ctx, p); err != nil {
		return err
	}
	if r.Manifests != nil {
		return r.printManifests(p)
	}
	if p.restarts {
		r.warnOfOutage(ctx, live)
	}
	if p.restarts && !p.editsTemplate {
		r.warnOfEviction(live)
	}
	r.printSettings(p)
	if r.DryRun {
		return r.describe(p)
	}

	a := &attempt{Runner: r, plan: p}
	outcome, err := a.run(ctx)
	if err != nil {
		return a.rollBack(ctx, err)
	}
	a.markFinished(ctx)
	if len(p.stale) > 0 && (p.restarts || p.hasOldGuard) && !r.Wait {
		r.note("the old pods still need %s; run this again after the rollout, to delete what is left", p.stale)
	} else if err := r.delete(ctx, p.stale); err != nil {
		return fmt.Errorf("the guard is in, but objects of its old settings are left: %w", err)
	}
	r.Out.Colored(output.Good, "%s", outcome)
	r.Out.Line("To see what it does: %s", r.command("status", id))
	r.warnOfRevert(p)
	return nil
}

// attempt carries out a plan, and remembers what it would have to undo.
type attempt struct {
	*Runner
	plan *plan
	// Each change is remembered before it is sent, since one that was interrupted may have landed.
	created, replaced guard.Objects
	patched           bool
	// oldPods were there before the attempt.
	oldPods podSet
}

// run returns a sentence on where things stand.
func (a *attempt) run(ctx context.Context) (string, error) {
	p, id := a.plan, a.plan.live.ID
	pods, err := a.pods(ctx, p.live)
	if err != nil {
		return "", err
	}
	a.oldPods = setOf(pods, func(*corev1.Pod) bool { return true })
	if err := a.createRecord(ctx); err != nil {
		return "", err
	}
	if err := a.writeObjects(ctx); err != nil {
		return "", err
	}
	if err := a.proveAdmission(ctx); err != nil {
		return "", err
	}

	proof := a.newProof(ctx, p)
	var change edit
	if p.editsTemplate {
		change = injection(p.Overrides)
	}
	if !p.restarts {
		a.printAction(id, "unchanged")
	}
	a.patched = p.restarts
	outdated, err := a.replacePods(ctx, p.live, change, "patched", p.isOutdated)
	if err != nil {
		return "", err
	}
	if !a.Wait {
		return p.whereItIs() + ". It has not been seen to work.", nil
	}
	err = a.awaitRollout(ctx, rollout{id: id, leaving: a.oldPods, outdated: outdated}, proof.missing)
	return proof.outcome, err
}

func (p *plan) whereItIs() string {
	if p.intoPods() {
		return "The guard is added to new pods of " + p.live.ID.Title()
	}
	return "The guard is in the pod template of " + p.live.ID.Title()
}

func (a *attempt) createRecord(ctx context.Context) error {
	p := a.plan
	if !p.needsRecord() {
		return nil
	}
	created, o := guard.NewRecord(p.live.ID, p.live.UID), guard.RecordObject(p.live.ID)
	if p.first {
		created.Data = map[string]string{guard.InstallingKey: time.Now().UTC().Format(time.RFC3339)}
	}
	err := a.Client.Create(ctx, o.Ref().Named(""), created, nil)
	if !apierrors.IsAlreadyExists(err) {
		a.created = append(a.created, o)
	}
	if err != nil {
		return explainWrite(o, err)
	}
	a.printAction(o, "created")
	return nil
}

func (a *attempt) writeObjects(ctx context.Context) error {
	for _, w := range a.plan.writes {
		if w.present == nil {
			a.created = append(a.created, w.wanted)
		} else {
			a.replaced = append(a.replaced, w.present)
		}
		if err := apply(ctx, a.Client, w.wanted); err != nil {
			return err
		}
		a.printAction(w.wanted, w.verb())
		if w.wanted.Data != nil && !a.plan.restarts {
			a.note("the pod sees a changed ConfigMap once the kubelet has synced it, which takes about a minute")
		}
	}
	return nil
}

// proveAdmission comes before any restart, and before a sidecar leaves the template, so no pod starts unguarded.
func (a *attempt) proveAdmission(ctx context.Context) error {
	p := a.plan
	if !p.intoPods() {
		return nil
	}
	isEdited := func(pod *corev1.Pod) bool { return !p.isOutdated(pod) }
	works, refusal := a.awaitAdmission(ctx, p.live, p.template, isEdited)
	switch {
	case works:
		return nil
	case refusal != nil:
		return fmt.Errorf("the server refuses a dry-run pod; fix that, or give --into template: %w", refusal)
	}
	return errors.New("the admission policy does not add the sidecar to a dry-run pod; " +
		"check that the server runs the MutatingAdmissionPolicy plugin, or give --into template")
}

// markFinished only warns of a failure: the guard works, and its own first save shows that too.
func (a *attempt) markFinished(ctx context.Context) {
	p := a.plan
	marked := p.first && p.record == nil || p.record != nil && p.record.Data[guard.InstallingKey] != ""
	if !marked || !p.hasSidecar() {
		return
	}
	finished := guard.RecordPatch{Data: map[string]*string{guard.InstallingKey: nil}}
	if err := a.Client.Patch(ctx, p.live.ID.Record(), finished); err != nil {
		a.warn("the guard is in, but its record still says that it is being installed: %v; to clear that: %s",
			err, a.command("install", p.live.ID))
	}
}
