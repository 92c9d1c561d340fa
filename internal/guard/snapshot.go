package guard

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"replicaguard.io/replicaguard/internal/evidence"
)

const (
	snapshotPrefix = "memory."
	// snapshotFormat changes only if an earlier release would misread a snapshot. New fields need no new format.
	snapshotFormat = 1
	// These leave room in the 1 MiB that a ConfigMap holds.
	maxSnapshotSize  = 128 << 10
	maxSnapshotsSize = 768 << 10
	// minSnapshotRow is less than the size of any row that a guard has encoded.
	minSnapshotRow = 48
)

func snapshotKey(s evidence.Snapshot) string { return snapshotPrefix + s.Process().ID }

// Snapshots returns the snapshots that this release can read.
func (r *Record) Snapshots() (snapshots []evidence.Snapshot) {
	for _, key := range slices.Sorted(maps.Keys(r.Data)) {
		if !strings.HasPrefix(key, snapshotPrefix) || r.isCorrupt(key) || !hasSnapshotFormat(r.Data[key]) {
			continue
		}
		var s evidence.Snapshot
		if json.Unmarshal([]byte(r.Data[key]), &s) == nil && len(s.Status.Processes) > 0 && key == snapshotKey(s) {
			s.Status.Record = r.Name
			snapshots = append(snapshots, s)
		}
	}
	return snapshots
}

// isCorrupt reports whether an entry is larger, or has more rows for its size, than any that a guard writes.
// Decoded, a row of three bytes would take hundreds.
func (r *Record) isCorrupt(key string) bool {
	entry := r.Data[key]
	if len(entry) > maxSnapshotSize {
		return true
	}
	// A slice of empty structs counts rows, and takes no memory.
	var outline struct {
		Status struct{ Operators, Workloads, Problems, Processes, Switches []struct{} }
	}
	_ = json.Unmarshal([]byte(entry), &outline) // A row of the wrong type is counted all the same.
	s := outline.Status
	rows := len(s.Operators) + len(s.Workloads) + len(s.Problems) + len(s.Processes) + len(s.Switches)
	return rows*minSnapshotRow > len(entry) && hasSnapshotFormat(entry)
}

func hasSnapshotFormat(entry string) bool {
	var header struct{ Format int }
	return json.Unmarshal([]byte(entry), &header) == nil && header.Format == snapshotFormat
}

// Save returns the patch that stores s in place of the snapshots that it includes. It deletes corrupt entries.
func (r *Record) Save(s evidence.Snapshot, included ...evidence.Snapshot) RecordPatch {
	patch := RecordPatch{Data: map[string]*string{snapshotKey(s): nil}}
	for _, old := range included {
		patch.Data[snapshotKey(old)] = nil
	}
	processes, free := 1, maxSnapshotsSize
	for key, value := range r.Data {
		if r.isCorrupt(key) {
			patch.Data[key] = nil
		}
		if _, deleted := patch.Data[key]; !deleted && strings.HasPrefix(key, snapshotPrefix) {
			processes, free = processes+1, free-len(value)
		}
	}
	// One share stays free for the next process to start. The others shrink to theirs only at their next save.
	limit := max(0, min(maxSnapshotSize, maxSnapshotsSize/(processes+1), free/2))
	s.Format = snapshotFormat
	patch.Data[snapshotKey(s)] = new(s.Encode(limit))
	return patch
}
