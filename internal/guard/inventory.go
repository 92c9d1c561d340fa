package guard

import (
	"context"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"replicaguard.io/replicaguard/internal/kube"
)

// Inventory has the objects that came with any guard, as far as the user may list them.
type Inventory struct {
	Objects Objects
	// AdmissionVersion is the server's version of MutatingAdmissionPolicy. It is empty if the server has none.
	AdmissionVersion string
	// ClusterRolesForbidden and AdmissionForbidden say that the user may not list those kinds.
	ClusterRolesForbidden, AdmissionForbidden bool
}

// ListObjects looks in the whole cluster. For a user who may not, it looks in one namespace.
func ListObjects(ctx context.Context, client *kube.Client, namespace string) (Inventory, error) {
	var inventory Inventory
	policyKind := schema.GroupKind{Group: admissionv1.GroupName, Kind: AdmissionPolicyKind}
	served, err := client.Discover(ctx, policyKind)
	if err != nil {
		return inventory, err
	}
	if served != nil && !strings.Contains(served.Version, "alpha") {
		inventory.AdmissionVersion = served.Version
	}
	for _, kind := range objectKinds {
		if err := inventory.listKind(ctx, client, kind, namespace); err != nil && !apierrors.IsForbidden(err) {
			return inventory, err
		}
	}
	return inventory, nil
}

func (inv *Inventory) listKind(ctx context.Context, client *kube.Client, kind, namespace string) error {
	example := Object{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: kind}
	switch {
	case kind == "ConfigMap":
		example.APIVersion = "v1"
	case example.IsAdmission() && inv.AdmissionVersion == "":
		return nil
	case example.IsAdmission():
		example.APIVersion = admissionv1.GroupName + "/" + inv.AdmissionVersion
	}
	add := func(o *Object) {
		// The items of a list do not state their kind.
		o.APIVersion, o.Kind = example.APIVersion, kind
		inv.Objects = append(inv.Objects, o)
	}
	const selector = partOfLabel + "=" + partOf
	_, err := kube.List(ctx, client, example.Ref(), selector, add)
	switch {
	case !apierrors.IsForbidden(err):
	case example.IsAdmission():
		inv.AdmissionForbidden = true
	case strings.HasPrefix(kind, "Cluster"):
		inv.ClusterRolesForbidden = true
	default:
		_, err = kube.List(ctx, client, example.Ref().In(namespace), selector, add)
	}
	return err
}

// For narrows the inventory to one workload's guard.
func (inv *Inventory) For(id Workload) Inventory {
	narrowed := *inv
	narrowed.Objects = inv.Objects.Where(func(o *Object) bool { return o.BelongsTo(id) })
	return narrowed
}
