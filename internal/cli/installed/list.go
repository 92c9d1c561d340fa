package installed

import (
	"context"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"replicaguard.io/replicaguard/internal/cli/inject"
	"replicaguard.io/replicaguard/internal/guard"
	"replicaguard.io/replicaguard/internal/kube"
)

// Inventory is what came with any guard, as far as the user may see it.
type Inventory struct {
	Objects Objects
	// AdmissionVersion is the server's version of MutatingAdmissionPolicy. It is empty if the server has none.
	AdmissionVersion string
	// HidesClusterRoles and HidesAdmission say that the user may not list those kinds.
	HidesClusterRoles, HidesAdmission bool
}

// List looks in the whole cluster. For a user who may not, it looks in one namespace.
func List(ctx context.Context, client *kube.Client, namespace string) (Inventory, error) {
	var inventory Inventory
	policyKind := schema.GroupKind{Group: admissionv1.GroupName, Kind: inject.AdmissionPolicyKind}
	served, err := client.Discover(ctx, policyKind)
	if err != nil {
		return inventory, err
	}
	if served != nil && !strings.Contains(served.Version, "alpha") {
		inventory.AdmissionVersion = served.Version
	}
	for _, kind := range Kinds {
		if err := inventory.listKind(ctx, client, kind, namespace); err != nil && !apierrors.IsForbidden(err) {
			return inventory, err
		}
	}
	return inventory, nil
}

func (inv *Inventory) listKind(ctx context.Context, client *kube.Client, kind, namespace string) error {
	example := Object{TypeMeta: metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: kind}}
	switch {
	case kind == "ConfigMap":
		example.APIVersion = "v1"
	case example.IsAdmission() && inv.AdmissionVersion == "":
		return nil
	case example.IsAdmission():
		example.APIVersion = admissionv1.GroupName + "/" + inv.AdmissionVersion
	}
	add := func(o *Object) {
		o.TypeMeta = example.TypeMeta
		inv.Objects = append(inv.Objects, o)
	}
	_, err := kube.List(ctx, client, example.Ref(), inject.AddedSelector, add)
	switch {
	case !apierrors.IsForbidden(err):
	case example.IsAdmission():
		inv.HidesAdmission = true
	case strings.HasPrefix(kind, "Cluster"):
		inv.HidesClusterRoles = true
	default:
		_, err = kube.List(ctx, client, example.Ref().In(namespace), inject.AddedSelector, add)
	}
	return err
}

// For narrows the inventory to one workload's guard.
func (inv *Inventory) For(id guard.Workload) Inventory {
	narrowed := *inv
	narrowed.Objects = inv.Objects.Where(func(o *Object) bool { return o.BelongsTo(id) })
	return narrowed
}
