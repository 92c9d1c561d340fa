package writeback

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/internal/kube"
	"replicaguard.io/replicaguard/internal/policy"
	"replicaguard.io/replicaguard/pkg/rewrite"
)

// maxTries is for an owner that keeps changing, as it does while its operator updates its status.
const maxTries = 8

var errUnwanted = errors.New("no autoscaler's replica count is being kept any more")

// Job copies one kept count into the workload's owner.
type Job struct {
	Rule policy.WriteBack
	Kept finding.Decision
	// Client has the identity of the caller whose write was corrected.
	Client       *kube.Client
	WorkloadPath string
	// Wanted is asked just before the owner is changed. It reports whether the count is still being kept.
	Wanted func(context.Context) bool
	Report func(finding.Finding)
}

func (j *Job) subject() string {
	return fmt.Sprintf("%s to .%s of its %s", j.Kept.Object, strings.Join(j.Rule.Path, "."), j.Rule.Owner.Kind)
}

// run returns the owner as KIND/NAME if it changed it.
func (j *Job) run(ctx context.Context) (changed string, err error) {
	var workload metav1.PartialObjectMetadata
	if err := j.Client.Decode(ctx, kube.Call{Path: j.WorkloadPath}, &workload); err != nil {
		return "", fmt.Errorf("reading the workload: %w", err)
	}
	i := slices.IndexFunc(workload.OwnerReferences, func(ref metav1.OwnerReference) bool {
		return schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind() == j.Rule.Owner
	})
	if i < 0 {
		return "", nil
	}
	ref := workload.OwnerReferences[i]
	resource, path, err := j.locate(ctx, ref)
	if err != nil {
		return "", err
	}
	for range maxTries {
		if changed, err = j.patch(ctx, ref, path); !kube.Refused(err, http.StatusConflict) {
			break
		}
	}
	if kube.Refused(err, http.StatusForbidden) {
		err = fmt.Errorf(`%w; unless an admission rule forbids it, add to a role of the operator's account: {apiGroups: [%q], resources: [%q], verbs: ["get", "patch"]}`, err, resource.Group, resource.Resource)
	} else if kube.Refused(err, http.StatusBadRequest, http.StatusUnprocessableEntity) {
		err = fmt.Errorf("%w; check that the rule's path is an integer field of %s, and that it may be %d", err, ref.Kind, j.Kept.Live)
	}
	return changed, err
}

func (j *Job) locate(ctx context.Context, ref metav1.OwnerReference) (resource schema.GroupVersionResource, path string, err error) {
	gv := schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupVersion()
	if len(content.IsPathSegmentName(ref.Name))+len(content.IsPathSegmentName(gv.Version)) > 0 {
		return resource, "", errors.New("the owner reference can name no object; correct it")
	}
	resources, err := j.Client.Resources(ctx, gv)
	if err != nil {
		return resource, "", fmt.Errorf("looking up %s: %w", gv, err)
	}
	i := slices.IndexFunc(resources, func(r metav1.APIResource) bool { return r.Kind == ref.Kind && !strings.Contains(r.Name, "/") })
	if i < 0 {
		return resource, "", fmt.Errorf("the API server has no kind %s in %s; correct the owner reference", ref.Kind, gv)
	}
	resource, namespace := gv.WithResource(resources[i].Name), ""
	if resources[i].Namespaced {
		namespace = j.Kept.Object.Namespace
	}
	return resource, kube.Ref{GroupVersionResource: resource, Namespace: namespace, Name: ref.Name}.Path(), nil
}

func (j *Job) patch(ctx context.Context, ref metav1.OwnerReference, path string) (changed string, err error) {
	owner, err := j.call(ctx, kube.Call{Path: path})
	if err != nil {
		return "", fmt.Errorf("reading %s %q: %w", ref.Kind, ref.Name, err)
	}
	if owner.Text("metadata", "uid") != string(ref.UID) {
		return "", fmt.Errorf("%s %q is not the one that owns the workload: its UID differs; wait for the operator to adopt or replace the workload", ref.Kind, ref.Name)
	}
	if j.landedIn(owner) {
		return "", nil
	}
	if !j.Wanted(ctx) {
		return "", errUnwanted
	}
	// A merge patch would replace a list on the way, or an object at the end.
	for depth := range j.Rule.Path {
		value := owner.Value(j.Rule.Path[:depth+1]...)
		if len(value) > 0 && (value[0] == '[' || value[0] == '{' && depth == len(j.Rule.Path)-1) {
			return "", errors.New("the rule's path must lead through objects alone to an integer; correct it")
		}
	}
	owner, err = j.call(ctx, kube.Call{
		Method: http.MethodPatch, Path: path, ContentType: string(types.MergePatchType), Body: j.mergePatch(owner.Version()),
		Query: url.Values{"fieldManager": {kube.FieldManager}, "fieldValidation": {metav1.FieldValidationStrict}},
	})
	if err != nil {
		return "", fmt.Errorf("patching %s %q: %w", ref.Kind, ref.Name, err)
	}
	// Before 1.25 the server ignores fieldValidation, and prunes a misspelled field in silence.
	if !j.landedIn(owner) {
		return "", fmt.Errorf("the API server did not store it; check that the rule's path is a field of %s", ref.Kind)
	}
	return ref.Kind + "/" + ref.Name, nil
}

// mergePatch names the version that was read, so that it cannot land on what someone has set since.
func (j *Job) mergePatch(version string) []byte {
	patch := map[string]any{"metadata": map[string]any{"resourceVersion": version}}
	last := len(j.Rule.Path) - 1
	parent := patch
	for _, key := range j.Rule.Path[:last] {
		child, exists := parent[key].(map[string]any)
		if !exists {
			child = map[string]any{}
			parent[key] = child
		}
		parent = child
	}
	parent[j.Rule.Path[last]] = j.Kept.Live
	body, _ := json.Marshal(patch) // strings and integers always marshal
	return body
}

func (j *Job) landedIn(owner *rewrite.Object) bool {
	count, exists := owner.Count(j.Rule.Path)
	return exists && count == j.Kept.Live
}

func (j *Job) call(ctx context.Context, call kube.Call) (*rewrite.Object, error) {
	body, contentType, err := j.Client.Read(ctx, call)
	if err != nil {
		return nil, err
	}
	return rewrite.ParseObject(contentType, rewrite.Resource{}, body)
}
