package scan

import (
	"cmp"
	"context"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"replicaguard.io/replicaguard/internal/kube"
)

// grant is the rules of one binding. Its namespace is empty if they hold in all.
type grant struct {
	namespace string
	rules     []rbacv1.PolicyRule
}

// permissions are those of one service account, as far as they bear on the scanned workloads.
type permissions []grant

// bindings has the grants of each user and group. A service account goes by its user name.
type bindings map[rbacv1.Subject]permissions

func accountUser(namespace, name string) rbacv1.Subject {
	return rbacv1.Subject{Kind: rbacv1.UserKind, Name: "system:serviceaccount:" + namespace + ":" + name}
}

func (b bindings) of(namespace, account string) permissions {
	group := func(name string) permissions { return b[rbacv1.Subject{Kind: rbacv1.GroupKind, Name: name}] }
	return slices.Concat(b[accountUser(namespace, account)],
		group("system:serviceaccounts:"+namespace), group("system:serviceaccounts"), group("system:authenticated"))
}

func (b bindings) add(binding *rbacv1.RoleBinding, rules []rbacv1.PolicyRule) {
	for _, subject := range binding.Subjects {
		key := rbacv1.Subject{Kind: subject.Kind, Name: subject.Name}
		if subject.Kind == rbacv1.ServiceAccountKind {
			key = accountUser(cmp.Or(subject.Namespace, binding.Namespace), subject.Name)
		}
		if strings.HasPrefix(key.Name, "system:") {
			b[key] = append(b[key], grant{binding.Namespace, rules})
		}
	}
}

// readBindings keeps only the rules that write a scanned resource or name the group of an owner.
// With an error it returns what could be read.
func (s *scanner) readBindings(ctx context.Context, subjects []subject) (bindings, error) {
	resources, ownerGroups := map[schema.GroupResource]bool{}, map[string]bool{}
	for _, subject := range subjects {
		resources[subject.resource()], ownerGroups[subject.ownerKind.Group] = true, true
	}
	delete(ownerGroups, "")
	irrelevant := func(rule rbacv1.PolicyRule) bool {
		for resource := range resources {
			if writes(rule, resource) {
				return false
			}
		}
		return !slices.ContainsFunc(rule.APIGroups, func(group string) bool { return ownerGroups[group] })
	}
	// ClusterRoles and their bindings decode as Roles and RoleBindings with no namespace.
	roles, found := map[types.NamespacedName][]rbacv1.PolicyRule{}, bindings{}
	keepRole := kube.Decoding(func(role *rbacv1.Role) {
		if rules := slices.DeleteFunc(role.Rules, irrelevant); len(rules) > 0 {
			roles[nameOf(role)] = slices.Clone(rules)
		}
	})
	keepBinding := kube.Decoding(func(binding *rbacv1.RoleBinding) {
		role := types.NamespacedName{Name: binding.RoleRef.Name}
		if binding.RoleRef.Kind == "Role" {
			role.Namespace = binding.Namespace
		}
		if rules := roles[role]; rules != nil {
			found.add(binding, rules)
		}
	})
	list := func(resource, namespace string, visit func([]byte) error) error {
		_, err := s.list(ctx, kube.Resource(rbacv1.GroupName, "v1", resource).In(namespace), "", visit)
		return err
	}
	return found, cmp.Or(
		list("clusterroles", "", keepRole), list("roles", s.Namespace, keepRole),
		list("clusterrolebindings", "", keepBinding), list("rolebindings", s.Namespace, keepBinding))
}

func (p permissions) anyRule(namespace string, matches func(rbacv1.PolicyRule) bool) bool {
	return slices.ContainsFunc(p, func(g grant) bool {
		return (g.namespace == "" || g.namespace == namespace) && slices.ContainsFunc(g.rules, matches)
	})
}

func (p permissions) mayWrite(s subject) bool {
	return p.anyRule(s.Namespace, func(rule rbacv1.PolicyRule) bool {
		return writes(rule, s.resource()) &&
			(len(rule.ResourceNames) == 0 || slices.Contains(rule.ResourceNames, s.Name))
	})
}

// allowOnOwner reports whether a rule that names the group of a subject's owner allows a verb on a resource.
// A rule for all groups says nothing, since every cluster admin has one.
func (p permissions) allowOnOwner(s subject, resources []string, verbs ...string) bool {
	return s.ownerKind.Group != "" && p.anyRule(s.Namespace, func(rule rbacv1.PolicyRule) bool {
		return slices.Contains(rule.APIGroups, s.ownerKind.Group) &&
			covers(rule.Resources, resources...) && covers(rule.Verbs, verbs...)
	})
}

// resourceNames are what a kind's resource, and its status, may be called. Guessing saves a discovery for each kind.
func resourceNames(kind schema.GroupKind) (names, statuses []string) {
	plural, singular := meta.UnsafeGuessKindToResource(kind.WithVersion(""))
	names = []string{plural.Resource, singular.Resource, singular.Resource + "s", singular.Resource + "es"}
	for _, name := range names {
		statuses = append(statuses, name+"/status")
	}
	return names, statuses
}

func writes(rule rbacv1.PolicyRule, resource schema.GroupResource) bool {
	return covers(rule.APIGroups, resource.Group) && covers(rule.Verbs, "update", "patch") &&
		covers(rule.Resources, resource.Resource, resource.Resource+"/scale", "*/scale")
}

func covers(allowed []string, anyOf ...string) bool {
	return slices.ContainsFunc(allowed, func(s string) bool { return s == "*" || slices.Contains(anyOf, s) })
}
