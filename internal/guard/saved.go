package guard

import (
	"cmp"
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// settingsAnnotation holds a guard's settings as JSON. It is on the admission policy, and on the record's Role, from
// which a lost guard is restored. The record itself would not do, since the operator may edit that.
const settingsAnnotation = "replicaguard.io/settings"

// SaveSettings puts the settings on those of a guard's objects that keep them.
func (all Objects) SaveSettings(id Workload, settings Settings) error {
	encoded, err := json.Marshal(settings)
	for _, o := range []*Object{all.AdmissionPolicy(), all.recordRole(id)} {
		if o != nil {
			o.Annotations[settingsAnnotation] = string(encoded)
		}
	}
	return err
}

func (all Objects) recordRole(id Workload) *Object {
	return all.Find(func(o *Object) bool {
		return o.Kind == "Role" && o.Namespace == id.Namespace && o.Name == id.recordRoleName()
	})
}

func savedOn(o *Object) *Settings {
	var saved *Settings
	if o == nil || json.Unmarshal([]byte(o.Annotations[settingsAnnotation]), &saved) != nil {
		return nil
	}
	return saved
}

// SavedSettings returns the settings on the record's Role, or nil. Settings for a gateway are ignored: a gateway comes
// with no Role, so they are forged.
func (all Objects) SavedSettings(id Workload) *Settings {
	if saved := savedOn(all.recordRole(id)); saved != nil && !saved.UsesGateway() {
		return saved
	}
	return nil
}

// HasOnlyUntrustedSettings reports whether the Role is the only sign that this workload had a guard. Anyone who may
// write Roles in its namespace could have made that up. The workload's record, which may be nil, would be another
// sign, and so would a cluster-scoped object.
func (all Objects) HasOnlyUntrustedSettings(live *LiveWorkload, record *Record) bool {
	isLive := func(owner metav1.OwnerReference) bool { return owner.UID == live.UID }
	inTemplate, _ := live.templateSettings() // A template that cannot be read is no sign.
	return inTemplate == nil && all.SavedSettings(live.ID) != nil &&
		(record == nil || !slices.ContainsFunc(record.OwnerReferences, isLive)) &&
		all.Find(func(o *Object) bool { return o.Namespace == "" }) == nil
}

// Settings reads a guard's settings back from what adds it to pods, or else from the saved copy. It returns nil if
// both are gone. An operator may have edited the result, so check its scope with Scope before you bind anything.
func (all Objects) Settings(live *LiveWorkload) (*Settings, error) {
	inTemplate, err := live.templateSettings()
	if err != nil {
		return nil, err
	}
	inPolicy, saved := savedOn(all.AdmissionPolicy()), all.SavedSettings(live.ID)
	switch {
	case inTemplate == nil:
		return cmp.Or(inPolicy, saved), nil
	case inTemplate.UsesGateway():
		return inTemplate, nil
	case inPolicy != nil && (saved == nil || saved.Into == IntoPods):
		// Both are there during a move, and the copy says in which direction.
		return inPolicy, nil
	case saved != nil:
		inTemplate.Container = cmp.Or(inTemplate.Container, saved.Container)
	}
	return inTemplate, nil
}
