package proxy

import (
	"encoding/json"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"replicaguard.io/replicaguard/internal/asked"
	"replicaguard.io/replicaguard/internal/recent"
	"replicaguard.io/replicaguard/internal/rule"
	"replicaguard.io/replicaguard/pkg/ownership"
	"replicaguard.io/replicaguard/pkg/rewrite"
)

// Together these keep shownCounts under 2 MiB.
const (
	maxShown     = 1000
	maxShownNote = 1 << 10
)

// shownCounts remembers the last version that each caller was shown of a workload. What an object held
// at one version never changes, so a PUT that states that version needs no read.
type shownCounts struct {
	mu      sync.Mutex
	entries *recent.Map[shownKey, shownCount]
}

type shownKey struct {
	caller          string
	resource        schema.GroupVersionResource
	namespace, name string
}

// shownCount is as much of a built-in workload as the rules need for a PUT.
type shownCount struct {
	Metadata struct {
		UID             string            `json:"uid"`
		ResourceVersion string            `json:"resourceVersion"`
		GenerateName    string            `json:"generateName"`
		Annotations     map[string]string `json:"annotations"`
	} `json:"metadata"`
	Spec struct {
		Replicas int64 `json:"replicas"`
	} `json:"spec"`
}

func newShownCounts() *shownCounts {
	return &shownCounts{entries: recent.New[shownKey, shownCount](maxShown)}
}

func keyOf(w *rule.Write) shownKey {
	return shownKey{w.Caller, w.Resource.GroupVersionResource, w.Namespace, w.Name}
}

func (s *shownCounts) remember(w *rule.Write, workload *rewrite.Object) {
	var entry shownCount
	var exists bool
	text := workload.Text(asked.Path...)
	if entry.Spec.Replicas, exists = workload.Count(w.Path); !exists || len(text) > maxShownNote || !ownership.BuiltIn(w.Resource.GroupResource()) {
		return
	}
	meta := &entry.Metadata
	meta.UID, meta.ResourceVersion, meta.GenerateName = workload.Text("metadata", "uid"), workload.Version(), workload.Text("metadata", "generateName")
	meta.Annotations = map[string]string{asked.Key: text}
	key := keyOf(w)
	// These are parts of a request's path, which must not be kept alive.
	key.resource = schema.GroupVersionResource{Group: strings.Clone(key.resource.Group), Version: strings.Clone(key.resource.Version), Resource: strings.Clone(key.resource.Resource)}
	s.mu.Lock()
	defer s.mu.Unlock()
	slot, _ := s.entries.Touch(key)
	*slot = entry
}

// recall returns nil unless the write states the version that is remembered.
func (s *shownCounts) recall(w *rule.Write) *rewrite.Object {
	s.mu.Lock()
	var entry shownCount
	if slot := s.entries.Peek(keyOf(w)); slot != nil {
		entry = *slot
	}
	s.mu.Unlock()
	if entry.Metadata.ResourceVersion == "" || entry.Metadata.ResourceVersion != w.Body.Against(nil).Text("metadata", "resourceVersion") {
		return nil
	}
	body, _ := json.Marshal(entry) // texts and a number
	live, _ := rewrite.ParseObject("", w.Resource, body)
	return live
}
