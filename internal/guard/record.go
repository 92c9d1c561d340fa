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

	"replicaguard.io/replicaguard/internal/evidence"
	"replicaguard.io/replicaguard/internal/kube"
	"replicaguard.io/replicaguard/internal/policy"
)

// ConfigMaps is the resource of records.
var ConfigMaps = kube.Resource("", "v1", "configmaps")

// RecordLabel marks a record.
const RecordLabel = "replicaguard.io/record"

// InstallingKey is there from the start of a first install until the guard has been seen to work.
const InstallingKey = "installing"

const (
	overridePrefix = "mode"
	removedPrefix  = "removed."
)

// Record is the ConfigMap that holds what must outlive a guard's pod: that the guard exists, the evidence for its
// verdicts, and its mode overrides.
//
// Each writer has keys of its own and changes them by merge patch. A key that cannot be read is ignored and left
// alone, since a later release may have written it. Only a corrupt one, such as one over the size limit, is deleted.
type Record struct{ corev1.ConfigMap }

// NewRecord returns an empty record, which goes when the workload with this UID does.
func NewRecord(w Workload, uid types.UID) *Record {
	return &Record{corev1.ConfigMap{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"},
		ObjectMeta: metav1.ObjectMeta{
			Namespace: w.Namespace, Name: w.Record().Name,
			Labels:          map[string]string{partOfLabel: partOf, RecordLabel: "true"},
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
	return r.Data[InstallingKey] != "" && !slices.ContainsFunc(r.Snapshots(), func(m evidence.Snapshot) bool {
		return slices.ContainsFunc(m.Status.Processes, func(p evidence.Process) bool { return p.Answered > 0 })
	})
}

// Overrides returns the mode overrides that have not ended. now is the API server's time.
func (r *Record) Overrides(now time.Time) (overrides []policy.ModeOverride) {
	for _, key := range slices.Sorted(maps.Keys(r.Data)) {
		if s, ok := r.overrideAt(key); ok && s.Until.After(now) {
			overrides = append(overrides, s)
		}
	}
	return overrides
}

func (r *Record) overrideAt(key string) (s policy.ModeOverride, ok bool) {
	if !strings.HasPrefix(key, overridePrefix) || r.isCorrupt(key) {
		return s, false
	}
	err := json.Unmarshal([]byte(r.Data[key]), &s)
	return s, err == nil && key == overrideKey(s) && slices.Contains(policy.Modes, s.Mode)
}

func overrideKey(s policy.ModeOverride) string {
	return strings.TrimSuffix(overridePrefix+"."+callerInKey(s.Caller), ".")
}

// SetOverride returns the patch that puts s in force. It drops the overrides that have ended,
// and an override for all callers drops every other.
func (r *Record) SetOverride(s policy.ModeOverride, now time.Time) RecordPatch {
	patch := RecordPatch{Data: map[string]*string{}}
	for key := range r.Data {
		if old, ok := r.overrideAt(key); ok && (s.Caller == "" || !old.Until.After(now)) {
			patch.Data[key] = nil
		}
	}
	text, _ := json.Marshal(s) // It holds only strings and a time.
	patch.Data[overrideKey(s)] = new(string(text))
	return patch
}

// Resume returns the patch that ends a caller's override, or with an empty caller every override.
func (r *Record) Resume(caller string) RecordPatch {
	patch := RecordPatch{Data: map[string]*string{}}
	for key := range r.Data {
		if s, ok := r.overrideAt(key); ok && (caller == "" || s.Caller == caller) {
			patch.Data[key] = nil
		}
	}
	return patch
}

// Removed returns when a caller was taken off a gateway on purpose, or the zero time.
func (r *Record) Removed(caller string) time.Time {
	removed, _ := time.Parse(time.RFC3339, r.Data[removedPrefix+callerInKey(caller)])
	return removed
}

// MarkRemoved returns the patch that records such a removal.
func MarkRemoved(caller string, now time.Time) RecordPatch {
	key := removedPrefix + callerInKey(caller)
	return RecordPatch{Data: map[string]*string{key: new(now.UTC().Format(time.RFC3339))}}
}

// callerInKey is unambiguous, since a namespace's name has no dot.
func callerInKey(caller string) string { return strings.Replace(caller, "/", ".", 1) }
