package guard

import (
	"cmp"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Scope returns the namespaces in which a guard's bindings let it watch autoscalers, or none for the whole cluster.
// claimed are the namespaces that its settings name, and they are returned if each has its binding. bound is false
// if the guard has no binding at all.
func (all Objects) Scope(claimed []string) (namespaces []string, bound bool) {
	var granted []string
	for _, binding := range all {
		// Nobody can create a Role with permissions that they lack, so an empty one does not count.
		role := all.Find(func(o *Object) bool {
			return o.Kind == binding.RoleRef.Kind && o.Name == binding.RoleRef.Name && o.Namespace == binding.Namespace
		})
		if role != nil && slices.ContainsFunc(role.Rules, listsAutoscalers) {
			granted = append(granted, binding.Namespace)
		}
	}
	isUnbound := func(namespace string) bool { return !slices.Contains(granted, namespace) }
	switch {
	case len(granted) == 0:
		return nil, false
	case len(claimed) > 0 && !slices.ContainsFunc(claimed, isUnbound):
		return claimed, true
	case slices.Contains(granted, metav1.NamespaceAll):
		return nil, true
	}
	return slices.Compact(slices.Sorted(slices.Values(granted))), true
}

// PartlyBound returns the saved namespaces if the guard has lost its binding in some of them, and else nil.
// A namespace that is only claimed does not count, since the operator may have added it to the sidecar's arguments.
func (all Objects) PartlyBound(id Workload, claimed []string) []string {
	saved := cmp.Or(savedOn(all.AdmissionPolicy()), all.SavedSettings(id), &Settings{}).WatchNamespaces
	scope, _ := all.Scope(claimed)
	isBound := func(namespace string) bool { return slices.Contains(scope, namespace) }
	isLost := func(namespace string) bool { return slices.Contains(claimed, namespace) && !isBound(namespace) }
	if slices.ContainsFunc(saved, isBound) && slices.ContainsFunc(saved, isLost) {
		return saved
	}
	return nil
}

// BoundTo leaves out the bindings that do not name a service account, given as NAMESPACE/NAME.
func (all Objects) BoundTo(account string) Objects {
	return all.Where(func(o *Object) bool {
		return o.RoleRef.Name == "" || slices.ContainsFunc(o.Subjects, func(s rbacv1.Subject) bool {
			return s.Kind == rbacv1.ServiceAccountKind && s.Namespace+"/"+s.Name == account
		})
	})
}

func listsAutoscalers(rule Rule) bool {
	return slices.Contains(rule.Resources, "horizontalpodautoscalers") && slices.Contains(rule.Verbs, "list") &&
		slices.Contains(rule.APIGroups, "autoscaling") && len(rule.ResourceNames) == 0
}
