// Package installed finds the objects that come with guards in a cluster, and reads a guard's settings back.
package installed

import (
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"replicaguard.io/replicaguard/internal/cli/inject"
	"replicaguard.io/replicaguard/internal/guard"
	"replicaguard.io/replicaguard/internal/kube"
)

// Kinds are those that come with a guard, in the order of their deletion. A guard that starts late must have lost
// the permission to make its record before that goes.
var Kinds = []string{
	inject.AdmissionBindingKind, inject.AdmissionPolicyKind,
	"RoleBinding", "Role", "ClusterRoleBinding", "ClusterRole", "ConfigMap",
}

// Object is of one of the Kinds.
type Object struct {
	metav1.TypeMeta
	metav1.ObjectMeta `json:"metadata"`
	Content
}

// Content has the fields of all the Kinds.
type Content struct {
	Rules    []rbacv1.PolicyRule `json:"rules,omitempty"`
	RoleRef  rbacv1.RoleRef      `json:"roleRef,omitzero"`
	Subjects []rbacv1.Subject    `json:"subjects,omitempty"`
	Data     map[string]string   `json:"data,omitempty"`
	Spec     *AdmissionSpec      `json:"spec,omitempty"`
}

// AdmissionSpec is that of an admission policy, or of its binding.
type AdmissionSpec struct {
	admissionv1.MutatingAdmissionPolicySpec
	PolicyName string `json:"policyName,omitempty"`
}

// RecordOf is enough of a workload's record to name it and to delete it.
func RecordOf(id guard.Workload) *Object {
	empty := guard.NewRecord(id, "")
	return &Object{TypeMeta: empty.TypeMeta, ObjectMeta: empty.ObjectMeta}
}

func resourceOf(kind metav1.TypeMeta) kube.Ref {
	gvk := kind.GroupVersionKind()
	plural := strings.Replace(strings.ToLower(gvk.Kind)+"s", "policys", "policies", 1)
	return kube.Resource(gvk.Group, gvk.Version, plural)
}

// Ref leads to the object.
func (o *Object) Ref() kube.Ref { return resourceOf(o.TypeMeta).In(o.Namespace).Named(o.Name) }

func (o *Object) String() string { return strings.ToLower(o.Kind) + "/" + o.Name }

// IsRecord reports whether o is a guard's record.
func (o *Object) IsRecord() bool { return o.Labels[guard.RecordLabel] != "" }

// IsAdmission reports whether o is an admission policy or the binding of one.
func (o *Object) IsAdmission() bool {
	return o.Kind == inject.AdmissionPolicyKind || o.Kind == inject.AdmissionBindingKind
}

// ComesWithSidecar is false for a gateway's CA and kubeconfig.
func (o *Object) ComesWithSidecar() bool {
	return o.Kind != "ConfigMap" || o.IsRecord() || o.HoldsPolicy()
}

// HoldsPolicy reports whether o is the ConfigMap with a sidecar's policy.
func (o *Object) HoldsPolicy() bool { return o.Data[inject.PolicyKey] != "" }

// Workload returns the one that o belongs to.
func (o *Object) Workload() (guard.Workload, bool) {
	if o.IsRecord() {
		return guard.WorkloadOfRecord(o.Namespace, o.Name)
	}
	return inject.AddedFor(o)
}

// BelongsTo reports whether o came with a workload's guard.
func (o *Object) BelongsTo(id guard.Workload) bool {
	owner, ok := o.Workload()
	return ok && owner == id
}

// Objects are those of one guard, or of several.
type Objects []*Object

// Where returns those that a filter accepts.
func (all Objects) Where(accepts func(*Object) bool) Objects {
	return slices.DeleteFunc(slices.Clone(all), func(o *Object) bool { return !accepts(o) })
}

// Find returns the first that a filter accepts, or nil.
func (all Objects) Find(accepts func(*Object) bool) *Object {
	if i := slices.IndexFunc(all, accepts); i >= 0 {
		return all[i]
	}
	return nil
}

// OfKind returns the first of a kind, or nil.
func (all Objects) OfKind(kind string) *Object {
	return all.Find(func(o *Object) bool { return o.Kind == kind })
}

// Has reports whether one of them has o's kind, namespace and name.
func (all Objects) Has(o *Object) bool {
	return slices.ContainsFunc(all, func(other *Object) bool { return other.Ref() == o.Ref() })
}

func (all Objects) String() string {
	var names []string
	for _, o := range all {
		names = append(names, o.String())
	}
	return strings.Join(names, ", ")
}
