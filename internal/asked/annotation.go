// Package asked has the format of the annotation that holds what callers last asked for, and what a caller
// is shown of an object that has it. It is kept on the object, so that restarts and further replicas need
// no state. The package does no I/O.
package asked

import (
	"encoding/json"
	"maps"
	"math"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"replicaguard.io/replicaguard/pkg/rewrite"
)

// Key is the annotation's key.
const Key = "replicaguard.io/asked"

// Path leads to the annotation in an object.
var Path = []string{"metadata", "annotations", Key}

// maxOthers is how much other callers may have of the 256 KiB for annotations. Past it, their entries are dropped.
const maxOthers = 96 << 10

// Entry is what the annotation says of one caller.
type Entry struct {
	// Replicas is the count that the caller is shown. With 0 it sees the live count.
	Replicas int64 `json:"replicas,omitempty"`
	// Image is the operator's at the time when Replicas was stored, if the guard knew it.
	Image string `json:"image,omitempty"`
	// Values holds a digest for each JSON Pointer under a keep rule with managers. The map must not be changed.
	Values map[string]string `json:"values,omitempty"`
}

// WithCount returns the entry with another count, or with none for 0.
func (e Entry) WithCount(count int64, image string) Entry {
	e.Replicas, e.Image = count, image
	if count == 0 {
		e.Image = ""
	}
	return e
}

// Equal reports whether both would be stored alike.
func (e Entry) Equal(other Entry) bool {
	return e.Replicas == other.Replicas && e.Image == other.Image && maps.Equal(e.Values, other.Values)
}

// stored is a format that later releases must read. They may add members.
type stored struct {
	// For names the object, since operators and the Deployment controller copy annotations.
	For string `json:"for"`
	// By holds the Entry of each caller, so that two which write one object do not keep replacing each other's.
	By map[string]json.RawMessage `json:"by"`
}

// parse returns the zero value for an object that is nil or has no valid annotation.
func parse(object *rewrite.Object) (annotation stored) {
	text := object.Text(Path...)
	if text == "" || json.Unmarshal([]byte(text), &annotation) != nil {
		return stored{}
	}
	return annotation
}

// EntryKey names one caller's entry in the annotation of one object.
type EntryKey struct {
	Caller          string
	Resource        schema.GroupResource
	Namespace, Name string
}

func (k EntryKey) identity(name, generateName string) string {
	if name == "" {
		name = generateName + "*"
	}
	return k.Resource.String() + "/" + k.Namespace + "/" + name
}

// entries returns none if the annotation was copied from another object.
func (k EntryKey) entries(object *rewrite.Object) map[string]json.RawMessage {
	annotation := parse(object)
	switch {
	case annotation.By == nil:
	case annotation.For == k.identity(k.Name, ""):
		return annotation.By
	case annotation.For == k.identity("", object.Text("metadata", "generateName")):
		return annotation.By
	}
	return map[string]json.RawMessage{}
}

// Read returns the caller's entry in the annotation of an object, which may be nil.
func (k EntryKey) Read(object *rewrite.Object) (entry Entry) {
	encoded := k.entries(object)[k.Caller]
	if encoded == nil || json.Unmarshal(encoded, &entry) != nil {
		return Entry{}
	}
	if entry.Replicas < 0 || entry.Replicas > math.MaxInt32 {
		return entry.WithCount(0, "")
	}
	return entry
}

// Text returns the annotation of an object, which may be nil, with this entry for the caller. It is empty if
// no caller has anything left. An object whose name the server is yet to generate goes by the prefix of that.
func (k EntryKey) Text(object *rewrite.Object, entry Entry, generateName string) string {
	entries := k.entries(object)
	delete(entries, k.Caller)
	others := 0
	for caller, theirs := range entries {
		others += len(caller) + len(theirs)
	}
	if others > maxOthers {
		clear(entries)
	}
	// Texts, numbers and what was JSON before always marshal.
	if entry.Replicas != 0 || len(entry.Values) > 0 {
		entries[k.Caller], _ = json.Marshal(entry)
	}
	if len(entries) == 0 {
		return ""
	}
	text, _ := json.Marshal(stored{For: k.identity(k.Name, generateName), By: entries})
	return string(text)
}
