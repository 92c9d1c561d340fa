package guard

import (
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"replicaguard.io/replicaguard/internal/kube"
)

// objectKinds are those that come with a guard, in the order in which they are deleted.
var objectKinds = []string{
	AdmissionBindingKind, AdmissionPolicyKind,
	"RoleBinding", "Role", "ClusterRoleBinding", "ClusterRole", "ConfigMap",
}

// Object is one of the objects that come with a guard, of any of the objectKinds.
type Object struct {
	APIVersion        string `json:"apiVersion"`
	Kind              string `json:"kind"`
	metav1.ObjectMeta `json:"metadata"`
	Content
}

// Content has the fields of all those kinds.
type Content struct {
	Rules    []Rule            `json:"rules,omitempty"`
	RoleRef  rbacv1.RoleRef    `json:"roleRef,omitzero"`
	Subjects []rbacv1.Subject  `json:"subjects,omitempty"`
	Data     map[string]string `json:"data,omitempty"`
	Spec     *AdmissionSpec    `json:"spec,omitempty"`
}

// AdmissionSpec is that of an admission policy, or of its binding.
type AdmissionSpec struct {
	admissionv1.MutatingAdmissionPolicySpec
	PolicyName string `json:"policyName,omitempty"`
}

// RecordObject is enough of a workload's record to name it and to delete it.
func RecordObject(w Workload) *Object {
	return &Object{APIVersion: "v1", Kind: "ConfigMap", ObjectMeta: NewRecord(w, "").ObjectMeta}
}

// Ref leads to the object.
func (o *Object) Ref() kube.Ref {
	resource, _ := meta.UnsafeGuessKindToResource(schema.FromAPIVersionAndKind(o.APIVersion, o.Kind))
	return kube.Ref{GroupVersionResource: resource, Namespace: o.Namespace, Name: o.Name}
}

func (o *Object) String() string { return strings.ToLower(o.Kind) + "/" + o.Name }

// IsRecord reports whether o is a guard's record.
func (o *Object) IsRecord() bool { return o.Labels[RecordLabel] != "" }

// IsAdmission reports whether o is an admission policy or the binding of one.
func (o *Object) IsAdmission() bool {
	return o.Kind == AdmissionPolicyKind || o.Kind == AdmissionBindingKind
}

// ComesWithSidecar is false for a gateway's CA and kubeconfig.
func (o *Object) ComesWithSidecar() bool {
	return o.Kind != "ConfigMap" || o.IsRecord() || o.HoldsPolicy()
}

// HoldsPolicy reports whether o is the ConfigMap with a sidecar's policy.
func (o *Object) HoldsPolicy() bool { return o.Data[PolicyKey] != "" }

// Workload returns the one that o belongs to.
func (o *Object) Workload() (Workload, bool) {
	if o.IsRecord() {
		return WorkloadOfRecord(o.Namespace, o.Name)
	}
	return AddedFor(o)
}

// BelongsTo reports whether o came with a workload's guard.
func (o *Object) BelongsTo(id Workload) bool {
	owner, ok := o.Workload()
	return ok && owner == id
}

// Objects are those of one guard, or of several.
type Objects []*Object

// Where returns those that a filter accepts.
func (all Objects) Where(accepts func(*Object) bool) Objects { return filter(all, accepts) }

// Except returns those that a filter does not accept.
func (all Objects) Except(accepts func(*Object) bool) Objects {
	return slices.DeleteFunc(slices.Clone(all), accepts)
}

// Find returns the first that a filter accepts, or nil.
func (all Objects) Find(accepts func(*Object) bool) *Object { return find(all, accepts) }

// InDeletionOrder puts the record last: a sidecar that starts late would create it again while it still has its Role.
func (all Objects) InDeletionOrder() Objects {
	rank := func(o *Object) int {
		if o.IsRecord() {
			return len(objectKinds)
		}
		return slices.Index(objectKinds, o.Kind)
	}
	return slices.SortedStableFunc(slices.Values(all), func(a, b *Object) int { return rank(a) - rank(b) })
}

// AdmissionPolicy returns nil if there is none.
func (all Objects) AdmissionPolicy() *Object { return all.OfKind(AdmissionPolicyKind) }

// Revision returns the admission policy's, or "" if there is none.
func (all Objects) Revision() string {
	if policy := all.AdmissionPolicy(); policy != nil {
		return RevisionOf(policy)
	}
	return ""
}

// OfKind returns the first of a kind, or nil.
func (all Objects) OfKind(kind string) *Object {
	return all.Find(func(o *Object) bool { return o.Kind == kind })
}

// Has reports whether one of them has o's kind, namespace and name.
func (all Objects) Has(o *Object) bool {
	return slices.ContainsFunc(all, func(other *Object) bool { return other.Ref() == o.Ref() })
}

// Documents returns the objects as package manifest takes them.
func (all Objects) Documents() []any {
	var documents []any
	for _, o := range all {
		documents = append(documents, o)
	}
	return documents
}

func (all Objects) String() string {
	var names []string
	for _, o := range all {
		names = append(names, o.String())
	}
	return strings.Join(names, ", ")
}
