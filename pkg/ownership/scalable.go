package ownership

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"replicaguard.io/replicaguard/internal/kube"
)

// How long an answer about a resource is trusted. "It has no scale" leaves writes unguarded, so that is soon asked again.
const (
	scalableLifetime   = 10 * time.Second
	unscalableLifetime = time.Second
)

// refreshWait is how long a write waits for a newer answer where there is an older one.
const refreshWait = 2 * time.Second

const crdResource = "customresourcedefinitions.apiextensions.k8s.io"

var defaultCountPath = []string{"spec", "replicas"}

// scalable says where a resource keeps its count. The zero value is a resource with no scale subresource.
type scalable struct {
	kind string
	path []string
	// atomic is the ancestor of path that an apply replaces as a whole, if schemaKnown.
	atomic      []string
	schemaKnown bool
	expires     time.Time
}

var builtInWorkloads = map[schema.GroupResource]string{
	{Group: "apps", Resource: "deployments"}:  "Deployment",
	{Group: "apps", Resource: "statefulsets"}: "StatefulSet",
	{Group: "apps", Resource: "replicasets"}:  "ReplicaSet",
	{Resource: "replicationcontrollers"}:      "ReplicationController",
}

// builtInGroups are those under k8s.io that no CRD can add to. Others there, such as the Gateway API's, are custom.
var builtInGroups = []string{
	"admissionregistration", "apiextensions", "apiregistration", "authentication", "authorization", "certificates",
	"coordination", "discovery", "events", "flowcontrol.apiserver", "internal.apiserver", "networking", "node",
	"rbac.authorization", "resource", "scheduling", "storage", "storagemigration",
}

// mayScale needs no cache, so that Leases and the like flow before there is one.
func mayScale(resource schema.GroupResource) bool {
	name, underKubernetes := strings.CutSuffix(resource.Group, ".k8s.io")
	builtIn := !strings.Contains(resource.Group, ".") || underKubernetes && slices.Contains(builtInGroups, name)
	return !builtIn || builtInWorkloads[resource] != ""
}

// scalables looks custom resources up when an autoscaled one is written. It remembers only those that exist.
type scalables struct {
	client *kube.Client
	fault  func(subject string, err error)
	mu     sync.Mutex
	known  map[schema.GroupVersionResource]scalable
	// refused is the resource whose CRD could not be read, while that is reported.
	refused atomic.Pointer[schema.GroupVersionResource]
}

// recheck lets the fault of a missing right end once that is granted, though no further write comes.
func (s *scalables) recheck(ctx context.Context) {
	if resource := s.refused.Load(); resource != nil {
		if _, _, err := s.client.Read(ctx, crdOf(*resource)); err == nil || kube.Refused(err, http.StatusNotFound) {
			s.refused.Store(nil)
			s.fault(crdResource, nil)
		}
	}
}

func crdOf(resource schema.GroupVersionResource) kube.Call {
	return kube.Call{Path: "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/" + resource.GroupResource().String()}
}

// recall is get for a caller that no autoscaler waits on, so "it has no scale" lasts as long as any other answer.
func (s *scalables) recall(ctx context.Context, resource schema.GroupVersionResource) (scalable, error) {
	s.mu.Lock()
	last := s.known[resource]
	s.mu.Unlock()
	if last.path == nil && time.Since(last.expires) < scalableLifetime {
		return last, nil
	}
	return s.get(ctx, resource)
}

func (s *scalables) get(ctx context.Context, resource schema.GroupVersionResource) (scalable, error) {
	if kind := builtInWorkloads[resource.GroupResource()]; kind != "" {
		return scalable{kind: kind, path: defaultCountPath, schemaKnown: true}, nil
	}
	s.mu.Lock()
	last := s.known[resource]
	s.mu.Unlock()
	if time.Now().Before(last.expires) {
		return last, nil
	}
	if last.path != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, refreshWait)
		defer cancel()
	}
	found, err := s.read(ctx, resource, last)
	// A path hardly ever changes, so the last one serves for another lifetime.
	if err != nil && last.path != nil {
		found, err = last, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if found.expires = time.Now().Add(scalableLifetime); found.path == nil {
		found.expires = time.Now().Add(unscalableLifetime)
	}
	if s.known[resource] = found; found.kind == "" {
		delete(s.known, resource)
	}
	return found, err
}

// read returns last where the server refuses to say better.
func (s *scalables) read(ctx context.Context, resource schema.GroupVersionResource, last scalable) (found scalable, err error) {
	var definition crd
	crdErr := s.client.Confirm(ctx, func() error { return s.client.Decode(ctx, crdOf(resource), &definition) }, http.StatusForbidden)
	if crdErr == nil {
		s.fault(crdResource, nil)
		return definition.scalable(resource.Version), nil
	}
	if !kube.Refused(crdErr, http.StatusForbidden, http.StatusNotFound) {
		return found, crdErr
	}
	// Discovery also knows the resources of aggregated servers, which have no CRD.
	err = s.client.Confirm(ctx, func() error {
		resources, err := s.client.Resources(ctx, resource.GroupVersion())
		for _, r := range resources {
			switch r.Name {
			case resource.Resource:
				found.kind = r.Kind
			case resource.Resource + "/scale":
				found.path = defaultCountPath
			}
		}
		return err
	}, http.StatusForbidden, http.StatusNotFound)
	forbidden := kube.Refused(crdErr, http.StatusForbidden)
	if kube.Refused(err, http.StatusForbidden) || forbidden && last.schemaKnown && found.kind == last.kind {
		found = last
	}
	if forbidden && (found.path != nil || kube.Refused(err, http.StatusForbidden)) {
		s.refused.Store(&resource)
		s.fault(crdResource, fmt.Errorf(`%w: replicaguard may not read CRDs, so it assumes that custom resources keep their count where it last saw it, or else at .spec.replicas; if one does not, add to a ClusterRole of its account: {apiGroups: ["apiextensions.k8s.io"], resources: ["customresourcedefinitions"], verbs: ["get"]}`, ErrMissingRight))
	}
	if kube.Refused(err, http.StatusForbidden, http.StatusNotFound) {
		err = nil
	}
	return found, err
}

type crd struct {
	Spec struct {
		Names    struct{ Kind string }
		Versions []struct {
			Name         string
			Schema       struct{ OpenAPIV3Schema json.RawMessage }
			Subresources struct {
				Scale *struct{ SpecReplicasPath string }
			}
		}
	}
}

// CountPath returns where the objects of one version keep their count, given their CustomResourceDefinition in JSON.
// It returns nil if the version does not exist, or if no version has a scale subresource.
func CountPath(definition []byte, version string) ([]string, error) {
	var d crd
	if err := json.Unmarshal(definition, &d); err != nil {
		return nil, err
	}
	return d.scalable(version).path, nil
}

// AtomicAncestor returns the path of the atomic value around the count at CountPath, or nil if there is none.
func AtomicAncestor(definition []byte, version string) ([]string, error) {
	var d crd
	if err := json.Unmarshal(definition, &d); err != nil {
		return nil, err
	}
	return d.scalable(version).atomic, nil
}

// scalable borrows the path of another version where this one has no scale: the autoscaler may use that one.
func (d crd) scalable(version string) scalable {
	found := scalable{schemaKnown: true}
	var openAPI json.RawMessage
	for _, v := range d.Spec.Versions {
		if scale := v.Subresources.Scale; scale != nil && (found.path == nil || v.Name == version) {
			found.path = strings.Split(strings.TrimPrefix(scale.SpecReplicasPath, "."), ".")
		}
		if v.Name == version {
			found.kind, openAPI = d.Spec.Names.Kind, v.Schema.OpenAPIV3Schema
		}
	}
	if found.kind == "" {
		return scalable{}
	}
	for depth, key := range found.path {
		var level struct {
			MapType    string `json:"x-kubernetes-map-type"`
			Properties map[string]json.RawMessage
		}
		if json.Unmarshal(openAPI, &level) != nil {
			break
		}
		if level.MapType == "atomic" && depth > 0 {
			found.atomic = found.path[:depth]
			break
		}
		openAPI = level.Properties[key]
	}
	return found
}
