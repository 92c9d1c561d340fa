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

// How long an answer about a resource is cached. "It has no scale" leaves writes unguarded, so it expires soon.
const (
	scalableLifetime   = 10 * time.Second
	unscalableLifetime = time.Second
)

// refreshWait is how long a write waits for a newer answer where there is an expired one.
const refreshWait = 2 * time.Second

const crdResource = "customresourcedefinitions.apiextensions.k8s.io"

var defaultCountPath = []string{"spec", "replicas"}

var errCRDsForbidden = fmt.Errorf("%w: replicaguard may not read CRDs, so it assumes that custom resources keep "+
	"their count where it last saw it, or else at .spec.replicas; if one does not, add to a ClusterRole of its "+
	`account: {apiGroups: ["apiextensions.k8s.io"], resources: ["customresourcedefinitions"], verbs: ["get"]}`,
	ErrMissingRight)

// scalable is a cached answer about a resource. Its kind is empty if the resource does not exist.
type scalable struct {
	kind string
	CountField
	expires time.Time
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

// mayScale needs no I/O, so that writes to Leases and the like pass before the autoscalers are listed.
func mayScale(resource schema.GroupResource) bool {
	name, underKubernetes := strings.CutSuffix(resource.Group, ".k8s.io")
	builtIn := !strings.Contains(resource.Group, ".") || underKubernetes && slices.Contains(builtInGroups, name)
	return !builtIn || builtInWorkloads[resource] != ""
}

// scalables looks custom resources up when an autoscaled one is written. It caches only those that exist.
type scalables struct {
	client *kube.Client
	fault  func(subject string, err error)
	mu     sync.Mutex
	known  map[schema.GroupVersionResource]scalable
	// refused is the resource whose CRD could not be read, while that is reported.
	refused atomic.Pointer[schema.GroupVersionResource]
}

func newScalables(client *kube.Client, fault func(string, error)) *scalables {
	return &scalables{client: client, fault: fault, known: map[schema.GroupVersionResource]scalable{}}
}

// recheck clears the fault of a missing permission once that is granted, even if no further write comes.
func (s *scalables) recheck(ctx context.Context) {
	if resource := s.refused.Load(); resource != nil {
		if _, _, err := s.client.Read(ctx, crdOf(*resource)); err == nil || kube.Refused(err, http.StatusNotFound) {
			s.refused.Store(nil)
			s.fault(crdResource, nil)
		}
	}
}

func crdOf(resource schema.GroupVersionResource) kube.Call {
	const crds = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/"
	return kube.Call{Path: crds + resource.GroupResource().String()}
}

func (s *scalables) cached(resource schema.GroupVersionResource) scalable {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.known[resource]
}

// getLazily is get for a resource that may have no autoscaler, so "it has no scale" lasts as long as other answers.
func (s *scalables) getLazily(ctx context.Context, resource schema.GroupVersionResource) (scalable, error) {
	if last := s.cached(resource); last.Path == nil && time.Since(last.expires) < scalableLifetime {
		return last, nil
	}
	return s.get(ctx, resource)
}

func (s *scalables) get(ctx context.Context, resource schema.GroupVersionResource) (scalable, error) {
	if kind := builtInWorkloads[resource.GroupResource()]; kind != "" {
		return scalable{kind: kind, CountField: CountField{Path: defaultCountPath, schemaKnown: true}}, nil
	}
	last := s.cached(resource)
	if time.Now().Before(last.expires) {
		return last, nil
	}
	if last.Path != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, refreshWait)
		defer cancel()
	}
	found, err := s.read(ctx, resource, last)
	// A path hardly ever changes, so the last one serves for another lifetime.
	if err != nil && last.Path != nil {
		found, err = last, nil
	}
	found.expires = time.Now().Add(scalableLifetime)
	if found.Path == nil {
		found.expires = time.Now().Add(unscalableLifetime)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.known[resource] = found
	if found.kind == "" {
		delete(s.known, resource)
	}
	return found, err
}

// read asks the server. It returns last where the server forbids a better answer.
func (s *scalables) read(ctx context.Context, resource schema.GroupVersionResource, last scalable) (scalable, error) {
	var definition crd
	readCRD := func() error { return s.client.Decode(ctx, crdOf(resource), &definition) }
	err := s.client.Confirm(ctx, readCRD, http.StatusForbidden)
	if err == nil {
		s.fault(crdResource, nil)
		return definition.scalable(resource.Version), nil
	}
	if !kube.Refused(err, http.StatusForbidden, http.StatusNotFound) {
		return scalable{}, err
	}
	crdForbidden := kube.Refused(err, http.StatusForbidden)

	// Discovery also knows the resources of aggregated servers, which have no CRD.
	var found scalable
	err = s.client.Confirm(ctx, func() error {
		served, err := s.client.DiscoverResource(ctx, resource)
		if served != nil {
			found.kind = served.Kind
			if served.Scalable {
				found.Path = defaultCountPath
			}
		}
		return err
	}, http.StatusForbidden, http.StatusNotFound)
	discoveryForbidden := kube.Refused(err, http.StatusForbidden)
	if discoveryForbidden || crdForbidden && last.schemaKnown && found.kind == last.kind {
		found = last
	}
	if crdForbidden && (found.Path != nil || discoveryForbidden) {
		s.refused.Store(&resource)
		s.fault(crdResource, errCRDsForbidden)
	}
	if discoveryForbidden || kube.Refused(err, http.StatusNotFound) {
		return found, nil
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

// ParseCountField returns where one version keeps its count, given its CustomResourceDefinition in JSON.
// The Path is nil if the version does not exist, or if no version has a scale subresource.
func ParseCountField(definition []byte, version string) (CountField, error) {
	var d crd
	err := json.Unmarshal(definition, &d)
	return d.scalable(version).CountField, err
}

// scalable borrows the path of another version where this one has no scale: the autoscaler may use that one.
func (d crd) scalable(version string) scalable {
	found := scalable{CountField: CountField{schemaKnown: true}}
	var openAPI json.RawMessage
	for _, v := range d.Spec.Versions {
		if scale := v.Subresources.Scale; scale != nil && (found.Path == nil || v.Name == version) {
			found.Path = strings.Split(strings.TrimPrefix(scale.SpecReplicasPath, "."), ".")
		}
		if v.Name == version {
			found.kind, openAPI = d.Spec.Names.Kind, v.Schema.OpenAPIV3Schema
		}
	}
	if found.kind == "" {
		return scalable{}
	}
	for depth, key := range found.Path {
		var level struct {
			MapType    string `json:"x-kubernetes-map-type"`
			Properties map[string]json.RawMessage
		}
		if json.Unmarshal(openAPI, &level) != nil {
			break
		}
		if level.MapType == "atomic" && depth > 0 {
			found.atomic = found.Path[:depth]
			break
		}
		openAPI = level.Properties[key]
	}
	return found
}
