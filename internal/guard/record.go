// Package guard defines the ConfigMap that holds what must outlive a guard's pod: that the guard
// exists, the evidence for its verdicts, and a mode that was set for a time. It does no I/O.
//
// Each writer has keys of its own and changes them by merge patch. A key that cannot be read is
// ignored and left alone, since a later release may have written it. Only a corrupt one, such as
// one over the size limit, is deleted.
package guard

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"replicaguard.io/replicaguard/internal/kube"
	"replicaguard.io/replicaguard/internal/policy"
	"replicaguard.io/replicaguard/internal/status"
)

// ConfigMaps is the resource of records.
var ConfigMaps = kube.Resource("", "v1", "configmaps")

// RecordLabel marks a record.
const RecordLabel = "replicaguard.io/record"

// InstallingKey is there from the start of a first install until the guard has been seen to work.
const InstallingKey = "installing"

const (
	switchKey  = "mode"
	removedKey = "removed."
)

// Record is a ConfigMap that is one.
type Record struct{ corev1.ConfigMap }

// NewRecord returns an empty record, which goes when the workload with this UID does.
func NewRecord(w Workload, uid types.UID) *Record {
	return &Record{corev1.ConfigMap{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"},
		ObjectMeta: metav1.ObjectMeta{
			Namespace: w.Namespace, Name: w.Record().Name,
			Labels:          map[string]string{"app.kubernetes.io/part-of": "replicaguard", RecordLabel: "true"},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: w.Kind, Name: w.Name, UID: uid}},
		},
	}}
}

// RecordPatch is a merge patch of a record, which fails on one that is gone.
type RecordPatch struct {
	Metadata struct {
		// ResourceVersion, if set, makes the patch fail on any other.
		ResourceVersion string `json:"resourceVersion,omitempty"`
	} `json:"metadata,omitzero"`
	// Data has nil for a key that is to go.
	Data map[string]*string `json:"data"`
}

// Unfinished reports whether a first install was cut off, and its guard has never worked since.
func (r *Record) Unfinished() bool {
	return r.Data[InstallingKey] != "" && !slices.ContainsFunc(r.Memories(), func(m Memory) bool {
		return slices.ContainsFunc(m.Status.Processes, func(p status.Process) bool { return p.Answered > 0 })
	})
}

// Switches returns those that have not ended at a time of the API server's.
func (r *Record) Switches(now time.Time) (switches []policy.Switch) {
	for _, key := range slices.Sorted(maps.Keys(r.Data)) {
		if s, ok := r.switchAt(key); ok && s.Until.After(now) {
			switches = append(switches, s)
		}
	}
	return switches
}

func (r *Record) switchAt(key string) (s policy.Switch, ok bool) {
	if !strings.HasPrefix(key, switchKey) || r.isCorrupt(key) {
		return s, false
	}
	ok = json.Unmarshal([]byte(r.Data[key]), &s) == nil && key == keyOf(s) && slices.Contains(policy.Modes, s.Mode)
	return s, ok
}

func keyOf(s policy.Switch) string {
	return strings.TrimSuffix(switchKey+"."+keyPart(s.Caller), ".")
}

// Switch returns the patch that puts s in force. It drops the switches that have ended, and one for all callers drops every other.
func (r *Record) Switch(s policy.Switch, now time.Time) RecordPatch {
	patch := RecordPatch{Data: map[string]*string{}}
	for key := range r.Data {
		if old, ok := r.switchAt(key); ok && (s.Caller == "" || !old.Until.After(now)) {
			patch.Data[key] = nil
		}
	}
	text, _ := json.Marshal(s) // It holds only texts and a time.
	patch.Data[keyOf(s)] = new(string(text))
	return patch
}

// Resume returns the patch that ends a caller's switch, or with an empty caller every switch.
func (r *Record) Resume(caller string) RecordPatch {
	patch := RecordPatch{Data: map[string]*string{}}
	for key := range r.Data {
		s, isSwitch := r.switchAt(key)
		if isSwitch && (caller == "" || s.Caller == caller) {
			patch.Data[key] = nil
		}
	}
	return patch
}

// Removed returns when a caller was taken off a gateway on purpose, or the zero time.
func (r *Record) Removed(caller string) time.Time {
	removed, _ := time.Parse(time.RFC3339, r.Data[removedKey+keyPart(caller)])
	return removed
}

// MarkRemoved returns the patch that notes this.
func MarkRemoved(caller string, now time.Time) RecordPatch {
	return RecordPatch{Data: map[string]*string{removedKey + keyPart(caller): new(now.UTC().Format(time.RFC3339))}}
}

// keyPart is unambiguous, since a namespace's name has no dot.
func keyPart(caller string) string { return strings.Replace(caller, "/", ".", 1) }
