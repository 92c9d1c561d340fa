package guard

import (
	"cmp"
	"encoding/json"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"

	"replicaguard.io/replicaguard/internal/manifest"
)

// templatePaths says where each kind of workload keeps its pod.
var templatePaths = map[string]manifest.Path{
	"apps/v1 Deployment":  {"spec", "template"},
	"apps/v1 StatefulSet": {"spec", "template"},
	"apps/v1 DaemonSet":   {"spec", "template"},
	"apps/v1 ReplicaSet":  {"spec", "template"},
	"batch/v1 Job":        {"spec", "template"},
	"batch/v1 CronJob":    {"spec", "jobTemplate", "spec", "template"},
	"v1 Pod":              {},
}

// Template is the pod template in a workload's manifest. Its methods edit the manifest in place.
type Template struct {
	*manifest.Object
	// Workload has the namespace in which it runs. The manifest may leave that out, and a caller may then set it.
	Workload Workload
	// Notes are what the user should know about the edits so far.
	Notes []string

	path manifest.Path
	// pod is as of the last call of Read.
	pod pod
}

// TemplateIn returns nil for an object that runs no pod. Call Read before any other method.
func TemplateIn(object *manifest.Object) *Template {
	path, isWorkload := templatePaths[object.APIVersion+" "+object.Kind]
	if !isWorkload {
		return nil
	}
	id := Workload{Namespace: object.Metadata.Namespace, Kind: object.Kind, Name: object.Metadata.Name}
	return &Template{Object: object, Workload: id, path: path}
}

// Read decodes the pod, and fails if it is not a valid one.
func (t *Template) Read() error {
	t.pod = pod{}
	return t.Decode(t.path, &t.pod)
}

// JSON returns the template as it stands, with the fields that this build does not know.
func (t *Template) JSON() (json.RawMessage, error) {
	var template json.RawMessage
	err := t.Decode(t.path, &template)
	return template, err
}

// fullName is how --workload names the workload in full.
func (t *Template) fullName() string {
	return strings.TrimPrefix(t.Metadata.Namespace+"/"+t.Kind+"/"+t.Metadata.Name, "/")
}

func (t *Template) String() string { return strconv.Quote(t.fullName()) }

// ServiceAccount returns the name of the pod's service account.
func (t *Template) ServiceAccount() string {
	return cmp.Or(t.pod.Spec.ServiceAccountName, t.pod.Spec.ServiceAccount, "default")
}

// Note adds to the Notes.
func (t *Template) Note(format string, args ...any) {
	t.Notes = append(t.Notes, fmt.Sprintf(format, args...))
}

func (t *Template) specPath(steps ...string) manifest.Path { return t.path.To("spec").To(steps...) }

func (t *Template) annotationPath(key string) manifest.Path {
	return t.path.To("metadata", "annotations", key)
}

// allContainers yields the init containers and the containers, each with its path.
func (t *Template) allContainers() iter.Seq2[manifest.Path, container] {
	return func(yield func(manifest.Path, container) bool) {
		for i, c := range t.pod.Spec.InitContainers {
			if !yield(t.specPath("initContainers").At(i), c) {
				return
			}
		}
		for i, c := range t.pod.Spec.Containers {
			if !yield(t.specPath("containers").At(i), c) {
				return
			}
		}
	}
}

// container returns the one with a name, which the caller knows to exist.
func (t *Template) container(name string) (manifest.Path, container) {
	index := slices.IndexFunc(t.pod.Spec.Containers, func(c container) bool { return c.Name == name })
	return t.specPath("containers").At(index), t.pod.Spec.Containers[index]
}

// volume returns the one with a name and its path. The path is nil if the pod has no such volume.
func (t *Template) volume(name string) (manifest.Path, volume) {
	for i, v := range t.pod.Spec.Volumes {
		if v.Name == name {
			return t.specPath("volumes").At(i), v
		}
	}
	return nil, volume{}
}

func (t *Template) hasVolume(name string) bool {
	at, _ := t.volume(name)
	return at != nil
}

func filter[T any](items []T, wanted func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !wanted(item) })
}

// find returns the first item that is wanted, or the zero value.
func find[T any](items []T, wanted func(T) bool) (found T) {
	if i := slices.IndexFunc(items, wanted); i >= 0 {
		return items[i]
	}
	return found
}

func distinct(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }
