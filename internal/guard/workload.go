package guard

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"replicaguard.io/replicaguard/internal/kube"
	"replicaguard.io/replicaguard/internal/text"
)

// RecordVariable tells a guard which workload it runs in, as ParseWorkload takes it.
const RecordVariable = "REPLICAGUARD_RECORD"

// The end of a record's name. Alert rules match on it.
const recordSuffix = "-replicaguard-record"

// WorkloadKinds are those whose guards have a record. All are in apps/v1.
var WorkloadKinds = []string{"Deployment", "StatefulSet", "DaemonSet"}

var kindSpellings = map[string]string{
	"deploy": "Deployment", "deployment": "Deployment", "deployments": "Deployment",
	"sts": "StatefulSet", "statefulset": "StatefulSet", "statefulsets": "StatefulSet",
	"ds": "DaemonSet", "daemonset": "DaemonSet", "daemonsets": "DaemonSet",
}

// Workload names what a guard runs in: the operator's workload, or a gateway's own.
type Workload struct{ Namespace, Kind, Name string }

// ParseWorkload reads [[NAMESPACE/]KIND/]NAME, with the kind spelled as for kubectl. It defaults to Deployment.
func ParseWorkload(argument string) (Workload, error) {
	parts := strings.Split(argument, "/")
	w := Workload{Kind: "Deployment", Name: parts[len(parts)-1]}
	if len(parts) > 1 {
		w.Kind = kindSpellings[strings.TrimSuffix(strings.ToLower(parts[len(parts)-2]), ".apps")]
	}
	if len(parts) > 2 {
		w.Namespace = parts[0]
	}
	badNamespace := len(parts) > 2 && len(validation.IsDNS1123Label(w.Namespace)) > 0
	if len(parts) > 3 || w.Kind == "" || badNamespace || len(validation.IsDNS1123Subdomain(w.Name)) > 0 {
		return Workload{}, fmt.Errorf("%q names no Deployment, StatefulSet or DaemonSet; "+
			"write it like shop-operator or statefulset/shop-operator", argument)
	}
	return w, nil
}

// WorkloadOfRecord returns the workload that a record is for. It goes by the record's name, since the operator can
// edit everything else.
func WorkloadOfRecord(namespace, recordName string) (Workload, bool) {
	name, isRecord := strings.CutSuffix(recordName, recordSuffix)
	for _, kind := range WorkloadKinds[1:] {
		if short, ok := strings.CutSuffix(name, "."+strings.ToLower(kind)); ok {
			return Workload{namespace, kind, short}, isRecord
		}
	}
	return Workload{namespace, WorkloadKinds[0], name}, isRecord
}

// String is KIND/NAME in lower case.
func (w Workload) String() string { return strings.ToLower(w.Kind) + "/" + w.Name }

// Argument is the shortest way to name w to a command.
func (w Workload) Argument() string { return strings.TrimPrefix(w.String(), "deployment/") }

// Ref leads to the workload.
func (w Workload) Ref() kube.Ref {
	return kube.Resource("apps", "v1", strings.ToLower(w.Kind)+"s").In(w.Namespace).Named(w.Name)
}

// Record leads to the workload's record.
func (w Workload) Record() kube.Ref {
	return ConfigMaps.In(w.Namespace).Named(w.qualifiedName(".") + recordSuffix)
}

// Compare orders workloads by namespace, kind and name.
func (w Workload) Compare(other Workload) int {
	return cmp.Or(cmp.Compare(w.Namespace, other.Namespace), cmp.Compare(w.String(), other.String()))
}

// Title is KIND/NAME in NAMESPACE, for a message.
func (w Workload) Title() string { return w.String() + " in " + w.Namespace }

// Command returns the command line that runs one of our commands on w.
func (w Workload) Command(verb string, flags ...string) string {
	return text.Command(append([]string{"replicaguard", verb, w.Argument(), "-n", w.Namespace}, flags...)...)
}

// Matches reports whether a pattern, as --workload takes it, names w.
func (w Workload) Matches(pattern string) bool {
	want := strings.Split(pattern, "/")
	have := []string{w.Namespace, strings.ToLower(w.Kind), w.Name}
	if len(want) > len(have) {
		return false
	}
	if len(want) > 1 {
		want[len(want)-2] = strings.ToLower(want[len(want)-2])
	}
	matched, _ := path.Match(strings.Join(want, "/"), strings.Join(have[len(have)-len(want):], "/"))
	return matched
}

// WorkloadOf returns what a pod belongs to, which may be of any kind, or else the pod itself. A Deployment's name is
// read off its ReplicaSet's, which takes no further permission.
func WorkloadOf(pod *corev1.Pod) Workload {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil {
		return Workload{pod.Namespace, "Pod", pod.Name}
	}
	name, hasHash := strings.CutSuffix(owner.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey])
	if hasHash && owner.Kind == "ReplicaSet" {
		return Workload{pod.Namespace, "Deployment", name}
	}
	return Workload{pod.Namespace, owner.Kind, owner.Name}
}

// HasRecord reports whether w is of a kind whose guard keeps a record. Only those can be changed with install.
func (w Workload) HasRecord() bool { return slices.Contains(WorkloadKinds, w.Kind) }
