package guard

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"replicaguard.io/replicaguard/internal/kube"
)

// RecordVariable tells a guard which workload it runs in, as ParseWorkload takes it.
const RecordVariable = "REPLICAGUARD_RECORD"

// The end of a record's name. Alert rules match on it.
const recordSuffix = "-replicaguard-record"

// WorkloadKinds are those whose guards have a record. All are in apps/v1.
var WorkloadKinds = []string{"Deployment", "StatefulSet", "DaemonSet"}

var shortKinds = map[string]string{"deploy": "Deployment", "sts": "StatefulSet", "ds": "DaemonSet"}

// Workload is what a guard runs in: the operator's, or a gateway's own.
type Workload struct{ Namespace, Kind, Name string }

// ParseWorkload reads [[NAMESPACE/]KIND/]NAME, with the kind spelled as for kubectl. It defaults to Deployment.
func ParseWorkload(text string) (Workload, error) {
	parts := strings.Split(text, "/")
	w := Workload{Kind: WorkloadKinds[0], Name: parts[len(parts)-1]}
	if len(parts) > 1 {
		kind := strings.TrimSuffix(strings.ToLower(parts[len(parts)-2]), ".apps")
		w.Kind = shortKinds[kind]
		if i := slices.IndexFunc(WorkloadKinds, func(k string) bool { return strings.ToLower(k) == strings.TrimSuffix(kind, "s") }); i >= 0 {
			w.Kind = WorkloadKinds[i]
		}
	}
	if len(parts) > 2 {
		w.Namespace = parts[0]
	}
	badNamespace := len(parts) > 2 && len(validation.IsDNS1123Label(w.Namespace)) > 0
	if len(parts) > 3 || w.Kind == "" || badNamespace || len(validation.IsDNS1123Subdomain(w.Name)) > 0 {
		return Workload{}, fmt.Errorf("%q names no Deployment, StatefulSet or DaemonSet; write it like shop-operator or statefulset/shop-operator", text)
	}
	return w, nil
}

// WorkloadOfRecord returns the workload that a record is for. Only its name says so, since the operator can edit all else.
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
	name := w.Name
	if w.Kind != WorkloadKinds[0] {
		name += "." + strings.ToLower(w.Kind)
	}
	return ConfigMaps.In(w.Namespace).Named(name + recordSuffix)
}
