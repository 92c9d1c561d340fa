package view

import (
	"bytes"
	"encoding/json"
	"slices"

	"replicaguard.io/replicaguard/internal/asked"
	"replicaguard.io/replicaguard/pkg/ownership"
	"replicaguard.io/replicaguard/pkg/rewrite"
)

// summary holds the JSON at summaryPaths for a built-in workload. An object never changes within one
// resourceVersion, so a PUT that states the same version needs no read, where rule.SummarySuffices.
type summary [6]json.RawMessage

var summaryPaths = [][]string{
	specReplicas, {"metadata", "uid"}, {"metadata", "resourceVersion"},
	// The paths after the annotation matter only where there is one.
	asked.Path, {"metadata", "generateName"}, {"status", "replicas"},
}

// cacheSummary takes the annotation from its caller, since reading that from protobuf is slow.
func (v *View) cacheSummary(k key, workload *rewrite.Object, annotation json.RawMessage) {
	if len(annotation) > maxCachedAnnotation || !ownership.BuiltIn(k.viewer.Value().resource.GroupResource()) {
		return
	}
	var values summary
	for i, path := range summaryPaths {
		value := annotation
		if !slices.Equal(path, asked.Path) {
			value = workload.Value(path...)
		} else if annotation == nil {
			break
		}
		// The value is a part of the object's bytes, and would keep all of them alive.
		values[i] = bytes.Clone(value)
	}
	if count := values[0]; count == nil {
		return
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.lastRead.Add(k, values)
}

// summaryOf returns nil if the caller has not been seen to read the workload.
func (v *View) summaryOf(k key) *rewrite.Object {
	v.mu.Lock()
	defer v.mu.Unlock()
	if values, ok := v.lastRead.Peek(k); ok {
		return rewrite.PartialObject(summaryPaths, values[:])
	}
	return nil
}
