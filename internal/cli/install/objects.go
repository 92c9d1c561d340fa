package install

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"replicaguard.io/replicaguard/internal/guard"
	"replicaguard.io/replicaguard/internal/kube"
)

// existing is what there is of a workload's guard.
type existing struct {
	guard.Inventory
	// settings is nil if there is no guard, or nothing is left that tells them.
	settings *guard.Settings
}

// findExisting takes a nil live for a workload that has gone.
func (r *Runner) findExisting(ctx context.Context, id guard.Workload, live *guard.LiveWorkload) (existing, error) {
	all, err := guard.ListObjects(ctx, r.Client, id.Namespace)
	found := existing{Inventory: all.For(id)}
	if err != nil {
		return found, err
	}
	if live == nil {
		return found, found.checkAdmissionIsSeen(id, found.Objects.SavedSettings(id))
	}
	found.settings, err = found.Objects.Settings(live)
	if found.settings == nil {
		return found, err
	}
	if err := found.checkAdmissionIsSeen(id, found.settings); err != nil {
		return found, err
	}
	unlisted, err := r.fetchUnlisted(ctx, live, found)
	found.Objects = append(found.Objects, unlisted...)
	return found, err
}

// checkAdmissionIsSeen refuses a user who cannot see the guard's admission policy. The policy would stay, and go on
// adding a sidecar whose objects are gone.
func (e existing) checkAdmissionIsSeen(id guard.Workload, settings *guard.Settings) error {
	if settings == nil || settings.Into != guard.IntoPods || !e.AdmissionForbidden {
		return nil
	}
	return fmt.Errorf("an admission policy adds the guard of %s, and you may not list those; "+
		"see docs/install.md#permissions", id.Title())
}

// fetchUnlisted gets by name what the settings call for. A tool may have relabelled it, or the user may not list it.
func (r *Runner) fetchUnlisted(ctx context.Context, live *guard.LiveWorkload, found existing) (guard.Objects, error) {
	template, err := live.Template()
	if err != nil {
		return nil, err
	}
	expected, err := template.ObjectsToDelete(*found.settings)
	if err != nil {
		return nil, err
	}
	var unlisted guard.Objects
	for _, o := range expected {
		if found.Objects.Has(o) {
			continue
		}
		present, err := r.fetch(ctx, o.Ref())
		if err != nil && !apierrors.IsForbidden(err) {
			return nil, err
		}
		if present != nil && present.BelongsTo(live.ID) {
			unlisted = append(unlisted, present)
		}
	}
	return unlisted, nil
}

// fetch returns nil for an object that does not exist.
func (r *Runner) fetch(ctx context.Context, ref kube.Ref) (*guard.Object, error) {
	var present *guard.Object
	err := r.Client.Get(ctx, ref, &present)
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return present, err
}

func (r *Runner) delete(ctx context.Context, objects guard.Objects) error {
	for _, o := range objects.InDeletionOrder() {
		if err := r.writer().Delete(ctx, o.Ref()); err != nil {
			return explainWrite(o, err)
		}
		r.printAction(o, "deleted")
	}
	return nil
}

// ownByNamespace has the garbage collector delete what lies outside the operator's namespace along with it.
// A user who may not get the Namespace does without.
func (r *Runner) ownByNamespace(ctx context.Context, name string, objects guard.Objects) error {
	var namespace metav1.PartialObjectMetadata
	err := r.Client.Get(ctx, kube.Resource("", "v1", "namespaces").Named(name), &namespace)
	if apierrors.IsForbidden(err) {
		return nil
	}
	owner := metav1.OwnerReference{APIVersion: "v1", Kind: "Namespace", Name: name, UID: namespace.UID}
	for _, o := range objects {
		if o.Namespace != name {
			o.OwnerReferences = []metav1.OwnerReference{owner}
		}
	}
	return err
}

// isCurrent reports whether an object has all that is wanted of it. present is nil if it does not exist.
func isCurrent(present, wanted *guard.Object) bool {
	return present != nil && equality.Semantic.DeepEqual(wanted.Content, present.Content) &&
		equality.Semantic.DeepDerivative(wanted.Annotations, present.Annotations) &&
		equality.Semantic.DeepDerivative(wanted.OwnerReferences, present.OwnerReferences)
}

// withoutServerFields returns an object without its UID, version and the like, so that it can be applied.
func withoutServerFields(o *guard.Object) *guard.Object {
	plain := *o
	plain.ObjectMeta = metav1.ObjectMeta{
		Namespace: o.Namespace, Name: o.Name, Labels: o.Labels, Annotations: o.Annotations,
		OwnerReferences: o.OwnerReferences,
	}
	return &plain
}

func apply(ctx context.Context, client *kube.Client, o *guard.Object) error {
	return explainWrite(o, client.Apply(ctx, o.Ref(), kube.FieldManager, withoutServerFields(o)))
}
