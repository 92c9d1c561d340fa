package view

import (
	"encoding/json"

	"replicaguard.io/replicaguard/internal/asked"
	"replicaguard.io/replicaguard/pkg/ownership"
	"replicaguard.io/replicaguard/pkg/rewrite"
)

// maxRememberedAnnotation keeps all of lastRead under 4 MiB.
const maxRememberedAnnotation = 1 << 10

// lastRead is as much of a built-in workload as brief rules need. What an object held at one version never
// changes, so a PUT that states that version needs no read.
type lastRead struct {
	Metadata struct {
		UID             string            `json:"uid"`
		ResourceVersion string            `json:"resourceVersion"`
		GenerateName    string            `json:"generateName,omitempty"`
		Annotations     map[string]string `json:"annotations,omitempty"`
	} `json:"metadata"`
	Spec   replicas `json:"spec"`
	Status replicas `json:"status"`
}

type replicas struct {
	Replicas int64 `json:"replicas"`
}

// rememberVersion is given the text of the workload's annotation.
func (v *View) rememberVersion(k key, workload *rewrite.Object, annotation string) {
	if len(annotation) > maxRememberedAnnotation || !ownership.BuiltIn(k.viewer.Value().resource.GroupResource()) {
		return
	}
	count, exists := workload.Count(specReplicas)
	if !exists {
		return
	}
	read := lastRead{Spec: replicas{count}}
	read.Metadata.UID, read.Metadata.ResourceVersion = workload.Text("metadata", "uid"), workload.Version()
	if annotation != "" {
		read.Metadata.Annotations = map[string]string{asked.Key: annotation}
		read.Metadata.GenerateName = workload.Text("metadata", "generateName")
		read.Status.Replicas, _ = workload.Count([]string{"status", "replicas"})
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	slot, _ := v.lastRead.Touch(k)
	*slot = read
}

// recallVersion returns nil if the caller has not been seen to read the workload.
func (v *View) recallVersion(k key) *rewrite.Object {
	v.mu.Lock()
	defer v.mu.Unlock()
	read := v.lastRead.Peek(k)
	if read == nil {
		return nil
	}
	body, _ := json.Marshal(read) // texts and numbers
	workload, _ := rewrite.ParseObject("", k.write().Resource, body)
	return workload
}
