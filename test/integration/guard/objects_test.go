package guard

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer/cbor/direct"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/yaml"
)

// kind is a kind of workload. Every workload in these tests is called web.
type kind struct {
	schema.GroupVersionResource
	name      string
	countPath []string
	// spec holds the members that the kind requires, with a %s where the count and others go.
	spec string
}

const podTemplate = `"template":{"metadata":{"labels":{"app":"web"}},"spec":{"containers":[{"name":"app","image":"app:1"}]}}`

var (
	specReplicas = []string{"spec", "replicas"}
	appsSpec     = `{%s"selector":{"matchLabels":{"app":"web"}},` + podTemplate + `}`
	apps         = schema.GroupVersion{Group: "apps", Version: "v1"}

	deployment  = kind{apps.WithResource("deployments"), "Deployment", specReplicas, appsSpec}
	statefulSet = kind{apps.WithResource("statefulsets"), "StatefulSet", specReplicas, appsSpec}
	replicaSet  = kind{apps.WithResource("replicasets"), "ReplicaSet", specReplicas, appsSpec}
	controller  = kind{schema.GroupVersionResource{Version: "v1", Resource: "replicationcontrollers"}, "ReplicationController", specReplicas, `{%s"selector":{"app":"web"},` + podTemplate + `}`}
	hpaKind     = kind{GroupVersionResource: schema.GroupVersionResource{Group: "autoscaling", Version: "v2", Resource: "horizontalpodautoscalers"}}
)

func (k kind) collection(namespace string) string {
	prefix := "/apis/"
	if k.Group == "" {
		prefix = "/api/"
	}
	return prefix + k.GroupVersion().String() + "/namespaces/" + namespace + "/" + k.Resource
}

// manifest states count, which is JSON, or leaves the count out if that is empty. It carries the label edit=landed.
func (k kind) manifest(count string) string {
	if count != "" {
		count = `"` + k.countPath[len(k.countPath)-1] + `":` + count + ","
	}
	return fmt.Sprintf(`{"apiVersion":%q,"kind":%q,"metadata":{"name":"web","labels":{"edit":"landed"}},"spec":`+k.spec+`}`, k.GroupVersion(), k.name, count)
}

// original is the manifest before any edit.
func (k kind) original(count string) string {
	return strings.Replace(k.manifest(count), `"landed"`, `"none"`, 1)
}

func scale(spec string) string {
	return `{"apiVersion":"autoscaling/v1","kind":"Scale","metadata":{"name":"web"},"spec":{` + spec + `}}`
}

// withMetadata adds members to the metadata of a manifest.
func withMetadata(manifest, members string) string {
	return strings.Replace(manifest, `"metadata":{`, `"metadata":{`+members+",", 1)
}

func withVersion(manifest, version string) string {
	return withMetadata(manifest, `"resourceVersion":"`+version+`"`)
}

func hpa(name, apiVersion, kindName, target string) string {
	return fmt.Sprintf(`{"apiVersion":"autoscaling/v2","kind":"HorizontalPodAutoscaler","metadata":{"name":%q},
		"spec":{"scaleTargetRef":{"apiVersion":%q,"kind":%q,"name":%q},"maxReplicas":100}}`, name, apiVersion, kindName, target)
}

// encode turns JSON into the body for a content type.
func encode(t require.TestingT, contentType, manifest string) string {
	var data []byte
	var err error
	switch contentType {
	case asYAML:
		data, err = yaml.JSONToYAML([]byte(manifest))
	case asCBOR, asApplyCBOR:
		var value any
		require.NoError(t, utiljson.Unmarshal([]byte(manifest), &value))
		data, err = direct.Marshal(value)
	case asProtobuf:
		object, _, decodeErr := scheme.Codecs.UniversalDeserializer().Decode([]byte(manifest), nil, nil)
		require.NoError(t, decodeErr)
		var out bytes.Buffer
		err = protobuf.NewSerializer(scheme.Scheme, scheme.Scheme).Encode(object, &out)
		data = out.Bytes()
	default:
		return manifest
	}
	require.NoError(t, err)
	return string(data)
}

func putAs(t require.TestingT, contentType, manifest string) request {
	return put(contentType, encode(t, contentType, manifest))
}

// encodings are those that the scene's server takes for built-in kinds.
func (s *scene) encodings() []string {
	if s.cluster.AtLeast(32) {
		return []string{asJSON, asYAML, asProtobuf, asCBOR}
	}
	return []string{asJSON, asYAML, asProtobuf}
}

const crdCollection = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"

// widget is a custom resource in a group of the scene's own, with its count at .spec.size.count.
func (s *scene) widget() kind {
	gvr := schema.GroupVersionResource{Group: s.namespace + ".example.com", Version: "v1", Resource: "widgets"}
	return kind{gvr, "Widget", []string{"spec", "size", "count"}, `{"size":{%s"unit":"pods"},"colour":"red"}`}
}

const widgetSchema = `{"type":"object","properties":{"colour":{"type":"string"},"big":{"type":"integer"},
	"size":{"type":"object","properties":{"unit":{"type":"string"},"count":{"type":"integer","maximum":100000}}}}}`

// define installs a kind with this schema for its spec, and with a scale subresource if it has a count.
func (s *scene) define(t *testing.T, k kind, specSchema string) kind {
	t.Helper()
	subresources := ""
	if k.countPath != nil {
		subresources = fmt.Sprintf(`"subresources":{"scale":{"specReplicasPath":".%s","statusReplicasPath":".status.replicas"}},`, strings.Join(k.countPath, "."))
	}
	s.admin.must(t, crdCollection, post(fmt.Sprintf(`{"apiVersion":"apiextensions.k8s.io/v1","kind":"CustomResourceDefinition","metadata":{"name":%q},
		"spec":{"group":%q,"scope":"Namespaced","names":{"plural":%q,"kind":%q},"versions":[{"name":%q,"served":true,"storage":true,%s
		"schema":{"openAPIV3Schema":{"type":"object","properties":{"spec":%s,"status":{"type":"object","x-kubernetes-preserve-unknown-fields":true}}}}}]}}`,
		k.GroupResource(), k.Group, k.Resource, k.name, k.Version, subresources, specSchema)))
	eventually(t, func(t *assert.CollectT) {
		s.admin.get(t, k.collection(s.namespace))
		s.admin.get(t, "/apis/"+k.GroupVersion().String())
	})
	return k
}

func withCommand(manifest string, size int) string {
	return strings.Replace(manifest, `"image"`, `"command":["`+strings.Repeat("x", size)+`"],"image"`, 1)
}
