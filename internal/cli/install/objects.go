package install

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"replicaguard.io/replicaguard/internal/cli/inject"
	"replicaguard.io/replicaguard/internal/cli/installed"
	"replicaguard.io/replicaguard/internal/cli/workload"
	"replicaguard.io/replicaguard/internal/guard"
	"replicaguard.io/replicaguard/internal/kube"
)

// existing is what there is of a workload's guard.
type existing struct {
	installed.Inventory
	// settings is nil if there is no guard, or nothing is left that tells them.
	settings *inject.Settings
}

// findExisting takes a nil live for a workload that has gone.
func (r *Runner) findExisting(ctx context.Context, id guard.Workload, live *workload.Live) (existing, error) {
	all, err := installed.List(ctx, r.Client, id.Namespace)
	found := existing{Inventory: all.For(id)}
	if err != nil {
		return found, err
	}
	if live == nil {
		return found, found.checkAdmissionIsSeen(id, found.Objects.Copy(id))
	}
	found.settings, err = found.Objects.Settings(live)
	if err != nil || found.settings == nil {
		return found, err
	}
	if err := found.checkAdmissionIsSeen(id, found.settings); err != nil {
		return found, err
	}
	unlisted, err := r.fetchUnlisted(ctx, live, found)
	found.Objects = append(found.Objects, unlisted...)
	return found, err
}

// checkAdmissionIsSeen keeps a policy from outliving the objects that the pods it edits will need.
func (e existing) checkAdmissionIsSeen(id guard.Workload, settings *inject.Settings) error {
	if settings == nil || settings.Into != inject.IntoPods || !e.HidesAdmission {
		return nil
	}
	return fmt.Errorf("an admission policy adds the guard of %s, and you may not list those; "+
		"see docs/install.md#permissions", title(id))
}

// fetchUnlisted gets by name what the settings call for. A tool may have relabelled it, or the user may not list it.
func (r *Runner) fetchUnlisted(ctx context.Context, live *workload.Live, found existing) (installed.Objects, error) {
	options := inject.Options{Reverse: true, Output: inject.OutputResources, Current: found.settings}
	change, err := inject.Live(live.JSON, options)
	if err != nil {
		return nil, err
	}
	expected, err := decodeObjects(change.Objects)
	if err != nil {
		return nil, err
	}
	var unlisted installed.Objects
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

func decodeObjects(encoded []json.RawMessage) (installed.Objects, error) {
	objects := make(installed.Objects, len(encoded))
	for i := range encoded {
		if err := json.Unmarshal(encoded[i], &objects[i]); err != nil {
			return nil, err
		}
	}
	return objects, nil
}

// fetch returns nil for an object that does not exist.
func (r *Runner) fetch(ctx context.Context, ref kube.Ref) (*installed.Object, error) {
	var present *installed.Object
	err := r.Client.Get(ctx, ref, &present)
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return present, err
}

func (r *Runner) delete(ctx context.Context, objects installed.Objects) error {
	rank := func(o *installed.Object) int {
		if o.IsRecord() {
			return len(installed.Kinds)
		}
		return slices.Index(installed.Kinds, o.Kind)
	}
	byRank := func(a, b *installed.Object) int { return cmp.Compare(rank(a), rank(b)) }
	for _, o := range slices.SortedStableFunc(slices.Values(objects), byRank) {
		if err := r.writer().Delete(ctx, o.Ref()); err != nil {
			return inFull(o, err)
		}
		r.did(o, "deleted")
	}
	return nil
}

// ownByNamespace has the garbage collector delete what lies outside the operator's namespace along with it.
// A user who may not get the Namespace does without.
func (r *Runner) ownByNamespace(ctx context.Context, name string, objects installed.Objects) error {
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
func isCurrent(present, wanted *installed.Object) bool {
	return present != nil && equality.Semantic.DeepEqual(wanted.Content, present.Content) &&
		equality.Semantic.DeepDerivative(wanted.Annotations, present.Annotations) &&
		equality.Semantic.DeepDerivative(wanted.OwnerReferences, present.OwnerReferences)
}

// stated is an object without what the server has added to it.
func stated(o *installed.Object) *installed.Object {
	plain := *o
	plain.ObjectMeta = metav1.ObjectMeta{
		Namespace: o.Namespace, Name: o.Name, Labels: o.Labels, Annotations: o.Annotations,
		OwnerReferences: o.OwnerReferences,
	}
	return &plain
}

func apply(ctx context.Context, client *kube.Client, o *installed.Object) error {
	return inFull(o, client.Apply(ctx, o.Ref(), kube.FieldManager, stated(o)))
}
