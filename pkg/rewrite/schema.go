package rewrite

import (
	"reflect"
	"strconv"
	"strings"
	"sync"

	"google.golang.org/protobuf/encoding/protowire"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
)

// schemas gives the field numbers of protobuf and the merge keys of strategic patches, by group version and resource.
var schemas = map[string]map[string]reflect.Type{
	"v1": {
		"configmaps":             reflect.TypeFor[corev1.ConfigMap](),
		"persistentvolumeclaims": reflect.TypeFor[corev1.PersistentVolumeClaim](),
		"pods":                   reflect.TypeFor[corev1.Pod](),
		"replicationcontrollers": reflect.TypeFor[corev1.ReplicationController](),
		"secrets":                reflect.TypeFor[corev1.Secret](),
		"serviceaccounts":        reflect.TypeFor[corev1.ServiceAccount](),
		"services":               reflect.TypeFor[corev1.Service](),
	},
	"apps/v1": {
		"daemonsets":   reflect.TypeFor[appsv1.DaemonSet](),
		"deployments":  reflect.TypeFor[appsv1.Deployment](),
		"replicasets":  reflect.TypeFor[appsv1.ReplicaSet](),
		"statefulsets": reflect.TypeFor[appsv1.StatefulSet](),
	},
	"batch/v1": {"cronjobs": reflect.TypeFor[batchv1.CronJob](), "jobs": reflect.TypeFor[batchv1.Job]()},

	"autoscaling/v1":      {"horizontalpodautoscalers": reflect.TypeFor[autoscalingv1.HorizontalPodAutoscaler]()},
	"autoscaling/v2":      {"horizontalpodautoscalers": reflect.TypeFor[autoscalingv2.HorizontalPodAutoscaler]()},
	"autoscaling/v2beta2": {"horizontalpodautoscalers": reflect.TypeFor[autoscalingv2.HorizontalPodAutoscaler]()},
	"admissionregistration.k8s.io/v1": {
		"mutatingwebhookconfigurations":   reflect.TypeFor[admissionv1.MutatingWebhookConfiguration](),
		"validatingwebhookconfigurations": reflect.TypeFor[admissionv1.ValidatingWebhookConfiguration](),
	},
	"apiextensions.k8s.io/v1": {
		"customresourcedefinitions": reflect.TypeFor[apiextensionsv1.CustomResourceDefinition](),
	},
	"apiregistration.k8s.io/v1": {"apiservices": reflect.TypeFor[apiregistrationv1.APIService]()},
	"networking.k8s.io/v1":      {"ingresses": reflect.TypeFor[networkingv1.Ingress]()},
}

// Resource names what a body holds.
type Resource struct {
	schema.GroupVersionResource
	// Scale says that it holds the resource's scale subresource.
	Scale bool
}

// schema returns the compiled-in type. Of any other built-in kind, the metadata is still known.
func (r Resource) schema() (t reflect.Type, known bool) {
	if r.Scale {
		return reflect.TypeFor[autoscalingv1.Scale](), true
	}
	if t, ok := schemas[r.GroupVersion().String()][r.Resource]; ok {
		return t, true
	}
	return reflect.TypeFor[metav1.PartialObjectMetadata](), false
}

type protobufField struct {
	number protowire.Number
	holds  reflect.Type // without its pointer
	// inline says that the name belongs to a message inside this field, which JSON does not show.
	inline bool
}

type fieldName struct {
	in   reflect.Type
	name string
}

// knownFields holds only those that exist, so the compiled-in types bound it.
var knownFields sync.Map

// fieldByName finds the field of a struct that carries a JSON name.
func fieldByName(t reflect.Type, name string) (protobufField, bool) {
	if f, known := knownFields.Load(fieldName{t, name}); known {
		return f.(protobufField), true
	}
	f, exists := searchFields(t, name)
	if exists {
		knownFields.Store(fieldName{t, strings.Clone(name)}, f)
	}
	return f, exists
}

func searchFields(t reflect.Type, name string) (protobufField, bool) {
	for field := range t.Fields() {
		jsonName, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		f := protobufField{holds: field.Type, inline: jsonName == "" && field.Anonymous}
		if f.holds.Kind() == reflect.Pointer {
			f.holds = f.holds.Elem()
		}
		if f.inline {
			if _, ok := fieldByName(f.holds, name); !ok {
				continue
			}
		} else if jsonName != name {
			continue
		}
		_, tag, _ := strings.Cut(field.Tag.Get("protobuf"), ",")
		tag, _, _ = strings.Cut(tag, ",")
		number, err := strconv.ParseInt(tag, 10, 32)
		f.number = protowire.Number(number)
		return f, err == nil
	}
	return protobufField{}, false
}
