package guard

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/strategicpatch"

	"replicaguard.io/replicaguard/internal/manifest"
)

// PatchFrom returns a strategic merge patch that turns an earlier result of JSON into the template as it stands.
// The patch names its target, as Kustomize needs and kubectl allows.
func (t *Template) PatchFrom(earlier json.RawMessage) ([]byte, error) {
	if t.Kind == "Pod" || t.Kind == "Job" {
		return nil, errors.New("the containers of a Pod or a Job cannot be patched: " +
			"use -o manifests and create it anew")
	}
	var before, after fields
	if err := errors.Join(json.Unmarshal(earlier, &before), t.Decode(t.path, &after)); err != nil {
		return nil, err
	}
	alignCollections(before, after)
	patch, err := strategicpatch.CreateTwoWayMergeMapPatch(before, after, corev1.PodTemplateSpec{})
	if err != nil {
		return nil, err
	}
	body := fields(patch)
	dropOrderDirectives(body)
	for _, key := range slices.Backward(t.path[1:]) {
		body = fields{key: body}
	}

	target := Object{APIVersion: t.APIVersion, Kind: t.Kind}
	target.Name, target.Namespace = t.Metadata.Name, t.Metadata.Namespace
	return manifest.Marshal(struct {
		Object
		Spec fields `json:"spec"`
	}{target, body})
}

// alignCollections gives after an empty collection where a removal took a whole
// one away. The patch then deletes our items by name, not what others have added since.
func alignCollections(before, after fields) {
	for key, value := range before {
		switch value := value.(type) {
		case nil:
			delete(before, key)
			if after[key] == nil {
				delete(after, key)
			}
		case fields:
			if after[key] == nil && (key == "metadata" || key == "annotations") {
				after[key] = fields{}
			}
			if next, ok := after[key].(fields); ok {
				alignCollections(value, next)
			}
		case []any:
			isEdited := slices.Contains([]string{"initContainers", "volumes", "env", "volumeMounts"}, key)
			if after[key] == nil && isEdited {
				after[key] = []any{}
			}
			if next, ok := after[key].([]any); ok && key == "containers" {
				alignContainers(value, next)
			}
		}
	}
}

func alignContainers(before, after []any) {
	for _, old := range before {
		for _, current := range after {
			old, _ := old.(fields)
			if current, ok := current.(fields); ok && old["name"] == current["name"] {
				alignCollections(old, current)
			}
		}
	}
}

// dropOrderDirectives removes what Kustomize would copy into the result as
// fields. Without them new items go first, which is where a legacy sidecar belongs.
func dropOrderDirectives(value any) {
	switch value := value.(type) {
	case fields:
		maps.DeleteFunc(value, func(key string, _ any) bool {
			return strings.HasPrefix(key, "$setElementOrder/") || key == "$retainKeys"
		})
		for _, field := range value {
			dropOrderDirectives(field)
		}
	case []any:
		for _, item := range value {
			dropOrderDirectives(item)
		}
	}
}
