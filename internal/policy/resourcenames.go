package policy

import (
	"cmp"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// builtInKinds lists every kind of the core group that can be updated, and the usual ones of other groups.
// kubectl's short name follows a slash. Discovery cannot replace it: inject and check --offline have no server.
var builtInKinds = map[string]string{
	"": "ConfigMap/cm Endpoints/ep Event/ev LimitRange/limits Namespace/ns Node/no PersistentVolume/pv " +
		"PersistentVolumeClaim/pvc Pod/po PodTemplate ReplicationController/rc ResourceQuota/quota " +
		"Secret Service/svc ServiceAccount/sa",
	"admissionregistration.k8s.io": "MutatingWebhookConfiguration ValidatingWebhookConfiguration",
	"apiextensions.k8s.io":         "CustomResourceDefinition/crd",
	"apiregistration.k8s.io":       "APIService",
	"apps":                         "ControllerRevision DaemonSet/ds Deployment/deploy ReplicaSet/rs StatefulSet/sts",
	"autoscaling":                  "HorizontalPodAutoscaler/hpa",
	"batch":                        "CronJob/cj Job",
	"networking.k8s.io":            "Ingress/ing NetworkPolicy/netpol",
	"policy":                       "PodDisruptionBudget/pdb",
	"rbac.authorization.k8s.io":    "ClusterRole ClusterRoleBinding Role RoleBinding",
}

// groupVersion finds a version before or after a group, as in deployments.v1.apps.
var groupVersion = regexp.MustCompile(`^v\d+((alpha|beta)\d+)?(\.|$)|\.v\d+((alpha|beta)\d+)?$`)

// builtIn is one kind under both of the names that a policy uses.
type builtIn struct {
	kind     schema.GroupKind
	resource schema.GroupResource
}

// builtIns finds a kind by its plural, singular or short name.
var builtIns = indexBuiltIns()

func indexBuiltIns() map[string]builtIn {
	index := map[string]builtIn{}
	for group, kinds := range builtInKinds {
		for entry := range strings.FieldsSeq(kinds) {
			kind, short, _ := strings.Cut(entry, "/")
			plural, singular := meta.UnsafeGuessKindToResource(schema.GroupVersionKind{Group: group, Kind: kind})
			for _, name := range []string{plural.Resource, singular.Resource, cmp.Or(short, plural.Resource)} {
				index[name] = builtIn{schema.GroupKind{Group: group, Kind: kind}, plural.GroupResource()}
			}
		}
	}
	return index
}

// KindOf returns the kind of one of the usual built-in resources, and "" for any other.
func KindOf(resource schema.GroupResource) string {
	if found := builtIns[resource.Resource]; found.resource == resource {
		return found.kind.Kind
	}
	return ""
}

// guess returns the built-in kind that a name most likely means, and its group without a version.
func guess(name, group string) (meant builtIn, found bool, bareGroup string) {
	group = groupVersion.ReplaceAllString(group, "")
	meant, found = builtIns[strings.ToLower(name)]
	// A custom resource may share a built-in one's name, and its group always has a dot.
	return meant, found && (!strings.Contains(group, ".") || group == meant.kind.Group), group
}

func resourceWarning(pattern string) Warning {
	if strings.Contains(pattern, "*") {
		return Warning{}
	}
	written := schema.ParseGroupResource(pattern)
	meant, found, group := guess(written.Resource, written.Group)
	correct := written.Resource + "." + cmp.Or(group, "GROUP")
	if found {
		correct = meant.resource.String()
	}
	if correct == pattern {
		return Warning{}
	}
	return misspelled(pattern, "a resource goes by its plural and its API group, with no version", correct)
}

func ownerWarning(written schema.GroupKind) Warning {
	meant, found, group := guess(written.Kind, written.Group)
	correct := schema.GroupKind{Kind: written.Kind, Group: cmp.Or(group, "GROUP")}
	if found {
		correct = meant.kind
	}
	if correct == written {
		return Warning{}
	}
	const reason = "an owner goes by its kind and its API group, with no version"
	return misspelled(written.String(), reason, correct.String())
}
