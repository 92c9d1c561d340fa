package guard

import (
	"context"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"

	"replicaguard.io/replicaguard/internal/kube"
	"replicaguard.io/replicaguard/pkg/ownership"
)

// Rule is rbacv1.PolicyRule with its fields in the order in which people write them.
type Rule struct {
	APIGroups       []string `json:"apiGroups,omitempty"`
	Resources       []string `json:"resources,omitempty"`
	ResourceNames   []string `json:"resourceNames,omitempty"`
	NonResourceURLs []string `json:"nonResourceURLs,omitempty"`
	Verbs           []string `json:"verbs"`
}

// RequiredRule is one rule of a guard's own role, for one resource. inject and install grant it, and check verifies it.
type RequiredRule struct {
	Rule
	// IfServed is the kind that a cluster must have for the rule to matter. It is empty if the rule always does.
	IfServed string
	// Essential says that counts go unguarded without the rule.
	Essential bool
	// Otherwise says what happens without the rule.
	Otherwise string
}

func ruleFor(ref kube.Ref, verbs ...string) RequiredRule {
	rule := Rule{APIGroups: []string{ref.Group}, Resources: []string{ref.Resource}, Verbs: verbs}
	if ref.Name != "" {
		rule.ResourceNames = []string{ref.Name}
	}
	return RequiredRule{Rule: rule}
}

// RoleRules returns the rules that a guard needs in each namespace that it watches.
func RoleRules() []RequiredRule {
	var rules []RequiredRule
	for _, kind := range ownership.AutoscalerKinds() {
		rule := ruleFor(kube.Ref{GroupVersionResource: kind.Resource}, "list", "watch")
		rule.Essential, rule.Otherwise = true, "nothing is guarded"
		if kind.Optional {
			rule.IfServed = kind.Name
			rule.Otherwise = "a workload that a " + kind.Name + " has paused or idled is not guarded"
		}
		rules = append(rules, rule)
	}
	events := ruleFor(kube.Resource("", "v1", "events"), "create", "patch")
	events.Otherwise = "kubectl describe will not show what the guard did"
	return append(rules, events)
}

// ClusterRoleRules returns the rules of a guard that watches all namespaces.
func ClusterRoleRules() []RequiredRule {
	crds := ruleFor(kube.Resource("apiextensions.k8s.io", "v1", "customresourcedefinitions"), "get")
	crds.Otherwise = "a custom resource's replica field is taken to be .spec.replicas"
	return append(RoleRules(), crds)
}

// recordRules let a guard keep its record. It gets its workload to make that the record's owner.
func recordRules(w Workload) []RequiredRule {
	return []RequiredRule{ruleFor(w.Record(), "get", "watch", "create", "patch"), ruleFor(w.Ref(), "get")}
}

// Allowed asks the server whether an account, or with an empty one the present user, has a permission.
func Allowed(ctx context.Context, client *kube.Client, account string, permission kube.Permission) (bool, error) {
	resource, subresource, _ := strings.Cut(permission.Resource.Resource, "/")
	var review authorizationv1.SubjectAccessReview
	review.Spec.ResourceAttributes = &authorizationv1.ResourceAttributes{
		Verb: permission.Verb, Group: permission.Resource.Group, Resource: resource, Subresource: subresource,
		Namespace: permission.Namespace,
	}
	reviews := kube.Resource(authorizationv1.GroupName, "v1", "selfsubjectaccessreviews")
	if namespace, name, ok := strings.Cut(account, "/"); ok {
		reviews.Resource = "subjectaccessreviews"
		review.Spec.User = serviceaccount.MakeUsername(namespace, name)
		review.Spec.Groups = append(serviceaccount.MakeGroupNames(namespace), "system:authenticated")
	}
	err := client.Create(ctx, reviews, &review, &review)
	return review.Status.Allowed, err
}
