// Package asked reads and writes the annotation that holds what callers last asked for. That is kept
// on the object, so that restarts and further replicas need no state. It does no I/O.
package asked

import (
	"encoding/json"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"replicaguard.io/replicaguard/pkg/rewrite"
)

// Key is that of the annotation.
const Key = "replicaguard.io/asked"

// Path leads to the note in an object.
var Path = []string{"metadata", "annotations", Key}

// maxOthers is how much of a note other callers may have, of the 256 KiB that annotations may have. Past it, they start afresh.
const maxOthers = 96 << 10

// Entry is what a note says of one caller.
type Entry struct {
	// Replicas is the count that the view shows.
	Replicas *int64 `json:"replicas,omitempty"`
	// Values holds a digest for each JSON Pointer under a keep rule with managers. The map must not be changed.
	Values map[string]string `json:"values,omitempty"`
}

// stored is a format that later releases must read. They may add members.
type stored struct {
	// For names the object, since operators and the Deployment controller copy annotations.
	For string `json:"for"`
	// By holds the Entry of each caller, so that two which write one object do not keep replacing each other's.
	By map[string]json.RawMessage `json:"by"`
}

func parse(text string) (n stored) {
	if json.Unmarshal([]byte(text), &n) != nil {
		return stored{}
	}
	return n
}

func (n stored) wishesOf(caller string) (wishes Entry) {
	if json.Unmarshal(n.By[caller], &wishes) != nil {
		return Entry{}
	}
	return wishes
}

// ShowsCountTo reports whether a note may have had the caller shown another count than the true one.
func ShowsCountTo(text, caller string) bool { return parse(text).wishesOf(caller).Replicas != nil }

// Subject is one caller and one object.
type Subject struct {
	Caller          string
	Resource        schema.GroupResource
	Namespace, Name string
}

func (s Subject) identity(name, generateName string) string {
	if name == "" {
		name = generateName + "*"
	}
	return s.Resource.String() + "/" + s.Namespace + "/" + name
}

// own returns the object's note. It is empty if the object is nil, or the note is of another.
func (s Subject) own(object *rewrite.Object) stored {
	if object == nil {
		return stored{}
	}
	n := parse(object.Text(Path...))
	if n.For != s.identity(s.Name, "") && n.For != s.identity("", object.Text("metadata", "generateName")) {
		return stored{}
	}
	return n
}

// Read returns the caller's wishes in the note of an object, which may be nil.
func (s Subject) Read(object *rewrite.Object) Entry { return s.own(object).wishesOf(s.Caller) }

// Text returns the note of an object, which may be nil, with these wishes for the caller.
// An object whose name the server is yet to generate goes by the prefix of that.
func (s Subject) Text(object *rewrite.Object, wishes Entry, generateName string) string {
	n, others := s.own(object), 0
	for caller, theirs := range n.By {
		if caller != s.Caller {
			others += len(caller) + len(theirs)
		}
	}
	if n.For = s.identity(s.Name, generateName); n.By == nil || others > maxOthers {
		n.By = map[string]json.RawMessage{}
	}
	// Texts, numbers and what was JSON before always marshal.
	n.By[s.Caller], _ = json.Marshal(wishes)
	text, _ := json.Marshal(n)
	return string(text)
}

// Patch returns the merge patch that gives this very version of an object these wishes for the caller.
func (s Subject) Patch(object *rewrite.Object, wishes Entry) []byte {
	type metadata struct {
		ResourceVersion string            `json:"resourceVersion"`
		Annotations     map[string]string `json:"annotations"`
	}
	patch, _ := json.Marshal(map[string]metadata{"metadata": {object.Version(), map[string]string{Key: s.Text(object, wishes, "")}}}) // only texts
	return patch
}
