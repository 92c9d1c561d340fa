package installed

import (
	"cmp"
	"encoding/json"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"replicaguard.io/replicaguard/internal/cli/inject"
	"replicaguard.io/replicaguard/internal/cli/workload"
	"replicaguard.io/replicaguard/internal/guard"
)

// settingsAnnotation holds a guard's settings as JSON. It is on the admission policy, and on the record's Role for
// a guard that gets lost. The record itself would not do, since the operator may edit that.
const settingsAnnotation = "replicaguard.io/settings"

// SaveSettings puts the settings on those of a guard's objects that keep them.
func (all Objects) SaveSettings(id guard.Workload, settings inject.Settings) error {
	encoded, err := json.Marshal(settings)
	for _, o := range []*Object{all.OfKind(inject.AdmissionPolicyKind), all.recordRole(id)} {
		if o != nil {
			o.Annotations[settingsAnnotation] = string(encoded)
		}
	}
	return err
}

func (all Objects) recordRole(id guard.Workload) *Object {
	return all.Find(func(o *Object) bool {
		return o.Kind == "Role" && o.Namespace == id.Namespace && o.Name == inject.RecordRoleName(id)
	})
}

func savedOn(o *Object) *inject.Settings {
	var saved *inject.Settings
	if o == nil || json.Unmarshal([]byte(o.Annotations[settingsAnnotation]), &saved) != nil {
		return nil
	}
	return saved
}

// Copy returns the settings on the record's Role, or nil. A gateway comes with no Role, so such a copy is forged.
func (all Objects) Copy(id guard.Workload) *inject.Settings {
	if saved := savedOn(all.recordRole(id)); saved != nil && !saved.UsesGateway() {
		return saved
	}
	return nil
}

// HasOnlyUnprovenCopy reports whether Settings rests on the copy, and nothing else shows that this workload had a
// guard. Its record would, which may be nil, and so would a cluster-scoped object.
func (all Objects) HasOnlyUnprovenCopy(live *workload.Live, its *guard.Record) bool {
	inTemplate, _ := inject.SettingsIn(live.JSON) // Settings reports the error.
	isLive := func(owner metav1.OwnerReference) bool { return owner.UID == live.UID }
	return inTemplate == nil && all.Copy(live.ID) != nil &&
		(its == nil || !slices.ContainsFunc(its.OwnerReferences, isLive)) &&
		all.Find(func(o *Object) bool { return o.Namespace == "" }) == nil
}

// Settings reads a guard's settings back from what adds it to pods, or else from the saved copy. It returns nil if
// both are gone. An operator may have edited the result, so check its scope with Scope before you bind anything.
func (all Objects) Settings(live *workload.Live) (*inject.Settings, error) {
	inTemplate, err := inject.SettingsIn(live.JSON)
	if err != nil {
		return nil, err
	}
	inPolicy, saved := savedOn(all.OfKind(inject.AdmissionPolicyKind)), all.Copy(live.ID)
	switch {
	case inTemplate == nil:
		return cmp.Or(inPolicy, saved), nil
	case inTemplate.UsesGateway():
		return inTemplate, nil
	case inPolicy != nil && (saved == nil || saved.Into == inject.IntoPods):
		// Both are there during a move, and the copy says in which direction.
		return inPolicy, nil
	case saved != nil:
		inTemplate.Container = cmp.Or(inTemplate.Container, saved.Container)
	}
	return inTemplate, nil
}

// Scope returns the namespaces that a guard may watch by its bindings, or none for all. Those are the claimed ones
// if each has its binding. bound is false if the guard has no binding at all.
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
func (all Objects) PartlyBound(id guard.Workload, claimed []string) []string {
	saved := cmp.Or(savedOn(all.OfKind(inject.AdmissionPolicyKind)), all.Copy(id), &inject.Settings{}).WatchNamespaces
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

func listsAutoscalers(rule rbacv1.PolicyRule) bool {
	return slices.Contains(rule.Resources, "horizontalpodautoscalers") && slices.Contains(rule.Verbs, "list") &&
		slices.Contains(rule.APIGroups, "autoscaling") && len(rule.ResourceNames) == 0
}
