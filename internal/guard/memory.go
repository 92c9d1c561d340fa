package guard

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"replicaguard.io/replicaguard/internal/status"
)

const (
	// SaveEvery is the longest that a running guard leaves its memory unsaved.
	SaveEvery = 10 * time.Minute

	memoryKey = "memory."
	// memoryFormat changes only if an earlier release would misread a memory. New members need no new format.
	memoryFormat = 1
	// maxMemory and maxMemories leave room in the 1 MiB that a ConfigMap holds.
	maxMemory   = 128 << 10
	maxMemories = 768 << 10
	// minRowSize is less than any row of a memory that a guard has encoded.
	minRowSize = 48
	// maxAge lets go of a workload that is no longer written, and may no longer exist.
	maxAge = 30 * 24 * time.Hour
)

// Memory is what one process of a guard has saved.
type Memory struct {
	Format int `json:"format"`
	// Address is the admin port's. No two processes on one host can have the same at once.
	Address string `json:"address"`
	// Ended says that the process saved this as it stopped.
	Ended  bool          `json:"ended,omitempty"`
	Status status.Status `json:"status"`
}

// Process is the one that saved m.
func (m Memory) Process() status.Process { return m.Status.Processes[0] }

// Key is where a record has m.
func (m Memory) Key() string { return memoryKey + m.Process().ID }

// Left returns the memory of a process that was gone by a given time. One that crashed saw more than it saved.
func (m Memory) Left(goneBy time.Time) status.Status {
	if !m.Ended {
		m.Status.Unseen = slices.MinFunc([]time.Time{goneBy, m.Status.Now.Add(SaveEvery)}, time.Time.Compare)
	}
	return m.Status
}

// Memories returns those that this release can read.
func (r *Record) Memories() (memories []Memory) {
	for _, key := range slices.Sorted(maps.Keys(r.Data)) {
		var m Memory
		if !strings.HasPrefix(key, memoryKey) || r.isCorrupt(key) || formatOf(r.Data[key]) != memoryFormat {
			continue
		}
		if json.Unmarshal([]byte(r.Data[key]), &m) == nil && len(m.Status.Processes) > 0 && key == m.Key() {
			m.Status.Record = r.Name
			memories = append(memories, m)
		}
	}
	return memories
}

// isCorrupt reports whether an entry is larger, or has more rows for its size, than any that a guard writes.
// Decoded, a row of three bytes would take hundreds.
func (r *Record) isCorrupt(key string) bool {
	entry := r.Data[key]
	if len(entry) > maxMemory {
		return true
	}
	// A slice of empty structs counts rows, and takes no memory.
	var outline struct {
		Status struct{ Operators, Workloads, Problems, Processes, Switches []struct{} }
	}
	_ = json.Unmarshal([]byte(entry), &outline) // A row of the wrong type is counted all the same.
	s := outline.Status
	rows := len(s.Operators) + len(s.Workloads) + len(s.Problems) + len(s.Processes) + len(s.Switches)
	return rows*minRowSize > len(entry) && formatOf(entry) == memoryFormat
}

// formatOf is 0 for an entry that is no memory.
func formatOf(entry string) int {
	var header struct{ Format int }
	_ = json.Unmarshal([]byte(entry), &header)
	return header.Format
}

// Save returns the patch that stores m in place of the memories that it includes. It deletes corrupt entries.
func (r *Record) Save(m Memory, included ...Memory) RecordPatch {
	patch := RecordPatch{Data: map[string]*string{m.Key(): nil}}
	for _, old := range included {
		patch.Data[old.Key()] = nil
	}
	processes, free := 1, maxMemories
	for key, value := range r.Data {
		if r.isCorrupt(key) {
			patch.Data[key] = nil
		}
		if _, goes := patch.Data[key]; !goes && strings.HasPrefix(key, memoryKey) {
			processes, free = processes+1, free-len(value)
		}
	}
	// One share stays free for the next process to start. The others shrink to theirs only at their next save.
	patch.Data[m.Key()] = new(m.encode(max(0, min(maxMemory, maxMemories/(processes+1), free/2))))
	return patch
}

// encode drops the rows that matter least until the rest fits.
func (m Memory) encode(limit int) string {
	m.Format = memoryFormat
	s := &m.Status
	s.Operators = slices.SortedFunc(slices.Values(s.Operators), func(a, b status.Operator) int { return b.LastRequest.Compare(a.LastRequest) })
	s.Workloads = slices.DeleteFunc(slices.Clone(s.Workloads), func(w status.Workload) bool { return s.Now.Sub(w.LastWrite) > maxAge })
	rank := func(w status.Workload) int {
		if w.InDoubt() {
			return 0
		}
		return 1
	}
	slices.SortFunc(s.Workloads, func(a, b status.Workload) int { return cmp.Or(rank(a)-rank(b), b.LastWrite.Compare(a.LastWrite)) })
	for {
		text, _ := json.Marshal(m) // It holds only texts, numbers and times.
		if len(text) <= limit || len(s.Workloads)+len(s.Operators) == 0 {
			return string(text)
		}
		if len(s.Workloads) == 0 {
			s.Operators = s.Operators[:len(s.Operators)*limit/len(text)]
			continue
		}
		fit := len(s.Workloads) * limit / len(text)
		for _, w := range s.Workloads[fit:] {
			if i := slices.IndexFunc(s.Operators, func(o status.Operator) bool { return o.Caller == w.Caller }); i >= 0 && w.InDoubt() {
				s.Operators[i].LastForgotten = s.Now
			}
		}
		s.Forgotten, s.Workloads = s.Forgotten+int64(len(s.Workloads)-fit), s.Workloads[:fit]
	}
}
