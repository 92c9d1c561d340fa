package status

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"replicaguard.io/replicaguard/internal/kube"
)

// maxGets is how many objects of one kind are read one by one. More are read with a list.
const maxGets = 20

// objectKey names an object as seen from a namespace. One that is cluster-scoped is found from any.
type objectKey struct {
	kind            schema.GroupKind
	namespace, name string
}

// object is what status reads of a workload or an owner.
type object struct {
	metav1.ObjectMeta `json:"metadata"`
	// Status stays raw, since a custom resource's may have any shape.
	Status json.RawMessage `json:"status"`
}

// observedGeneration reports false for an object whose controller states none, or states it as text.
func (o *object) observedGeneration() (int64, bool) {
	var status struct {
		ObservedGeneration *int64 `json:"observedGeneration"`
	}
	if err := json.Unmarshal(o.Status, &status); err != nil || status.ObservedGeneration == nil {
		return 0, false
	}
	return *status.ObservedGeneration, true
}

// objectReader reads objects of any kind, with a number of calls that does not grow with theirs.
type objectReader struct {
	client *kube.Client
	// failures holds the first reason why objects of a kind were left out.
	failures map[schema.GroupKind]error
}

// read leaves out the objects that do not exist, and those that it could not read.
func (r *objectReader) read(ctx context.Context, keys []objectKey) map[objectKey]*object {
	byKind := map[schema.GroupKind][]objectKey{}
	for _, key := range keys {
		byKind[key.kind] = append(byKind[key.kind], key)
	}
	objects := map[objectKey]*object{}
	for kind, wanted := range byKind {
		err := r.readKind(ctx, wanted, objects)
		r.failures[kind] = cmp.Or(r.failures[kind], err)
	}
	return objects
}

// readKind adds the objects of some keys, which are all of one kind.
func (r *objectReader) readKind(ctx context.Context, keys []objectKey, objects map[objectKey]*object) error {
	served, err := r.client.Discover(ctx, keys[0].kind)
	if err != nil || served == nil {
		return err
	}
	// A cluster-scoped object may be wanted from several namespaces.
	keysByRef := map[kube.Ref][]objectKey{}
	var refs []kube.Ref
	for _, key := range keys {
		ref := served.Named(key.name)
		if served.API.Namespaced {
			ref = ref.In(key.namespace)
		}
		if keysByRef[ref] == nil {
			refs = append(refs, ref)
		}
		keysByRef[ref] = append(keysByRef[ref], key)
	}
	return r.readRefs(ctx, refs, func(o *object) {
		for _, key := range keysByRef[served.In(o.Namespace).Named(o.Name)] {
			objects[key] = o
		}
	})
}

// readRefs visits the objects of one resource, and perhaps others of it. A user who may not list gets the first few.
func (r *objectReader) readRefs(ctx context.Context, refs []kube.Ref, visit func(*object)) (failure error) {
	if len(refs) > maxGets {
		all := refs[0].Named("")
		if slices.ContainsFunc(refs, func(ref kube.Ref) bool { return ref.Namespace != all.Namespace }) {
			all = all.In(metav1.NamespaceAll)
		}
		_, failure = kube.List(ctx, r.client, all, "", visit)
		if !apierrors.IsForbidden(failure) {
			return failure
		}
		refs = refs[:maxGets]
	}
	for _, ref := range refs {
		o := new(object)
		if err := r.client.Get(ctx, ref, o); err == nil {
			visit(o)
		} else if failure == nil && !apierrors.IsNotFound(err) {
			failure = err
		}
	}
	return failure
}

// title names the object as kubectl would.
func (k objectKey) title() string { return strings.ToLower(k.kind.Kind) + "/" + k.name }
