package inject

import (
	"cmp"
	"errors"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"replicaguard.io/replicaguard/internal/cli/manifest"
	"replicaguard.io/replicaguard/internal/cli/rights"
	"replicaguard.io/replicaguard/internal/guard"
)

// header begins each added object in the order that people write it.
type header struct {
	APIVersion string            `json:"apiVersion"`
	Kind       string            `json:"kind"`
	Metadata   metav1.ObjectMeta `json:"metadata"`
}

type role struct {
	header
	Rules []rule `json:"rules"`
}

type rule struct {
	APIGroups []string `json:"apiGroups"`
	Resources []string `json:"resources"`
	Names     []string `json:"resourceNames,omitempty"`
	Verbs     []string `json:"verbs"`
}

type binding struct {
	header
	RoleRef  rbacv1.RoleRef   `json:"roleRef"`
	Subjects []rbacv1.Subject `json:"subjects"`
}

type configMap struct {
	header
	Data map[string]string `json:"data,omitempty"`
}

func roleRules(needed []rights.Rule) (rules []rule) {
	for _, r := range needed {
		rules = append(rules, rule{[]string{r.Resource.Group}, []string{r.Resource.Resource}, r.Names, r.Verbs})
	}
	return rules
}

func (w *workload) header(apiVersion, kind, namespace, name string) header {
	return header{APIVersion: apiVersion, Kind: kind, Metadata: metav1.ObjectMeta{
		Name:        name,
		Namespace:   namespace,
		Labels:      map[string]string{partOfLabel: partOf},
		Annotations: map[string]string{workloadAnnotation: w.id()},
	}}
}

// owns reports whether an injection into w added object. A tool may have given w its namespace since.
func (w *workload) owns(object *manifest.Object) bool {
	owner := object.Annotation(workloadAnnotation)
	return owner == w.id() || owner == w.Kind+"/"+w.Metadata.Name
}

// resources returns the objects that go with the workload.
func (j *job) resources() ([]any, error) {
	var objects []any
	switch {
	case !j.settings.UsesGateway():
		rbac, err := j.rbac()
		if err != nil {
			return nil, err
		}
		objects = rbac
	case j.settings.Via == ViaKubeconfig:
		kubeconfig, err := j.gatewayKubeconfig()
		if err != nil {
			return nil, err
		}
		objects = append(objects, kubeconfig)
	}
	data, err := j.configMapData()
	if data != nil {
		objects = append(objects, j.configMap(j.settings.ConfigMap(), data))
	}
	if err != nil || j.settings.Into != IntoPods {
		return objects, err
	}
	// Last, since the pods that it edits need all the others.
	admission, err := j.admissionObjects()
	return append(objects, admission...), err
}

// configMapData is nil where there is no ConfigMap to print: it may have been edited, so only a file replaces it.
func (j *job) configMapData() (map[string]string, error) {
	switch {
	case j.options.Policy != nil:
		text, err := manifest.Text(j.options.Policy)
		text = strings.TrimRight(strings.ReplaceAll(text, "\r\n", "\n"), "\n") + "\n"
		return map[string]string{PolicyKey: text}, err
	case j.options.GatewayCA != nil:
		bundle, err := certificatesIn(j.options.GatewayCA)
		return map[string]string{caKey: bundle}, err
	case j.options.Output != OutputResources || j.settings.ConfigMap() != j.workload.configMapName():
		return nil, nil
	}
	kept := keep(keep(j.objects, j.workload.owns), j.keeps)
	if len(kept) == 0 {
		j.note("the ConfigMap %s is not printed, since the input lacks it; keep the one that you have",
			j.settings.ConfigMap())
		return nil, nil
	}
	var data map[string]string
	err := kept[0].Decode(manifest.Path{"data"}, &data)
	return data, err
}

// keeps reports whether an object is the ConfigMap that the pod goes on mounting as it is.
func (j *job) keeps(object *manifest.Object) bool {
	replaced := j.options.Policy != nil || j.options.GatewayCA != nil
	return !replaced && object.Kind == "ConfigMap" && object.Metadata.Name == j.settings.ConfigMap()
}

// rbac grants the guard's permissions in the watched namespaces, or with none everywhere, and those for its record.
func (j *job) rbac() ([]any, error) {
	home, err := j.homeNamespace()
	if err != nil {
		return nil, err
	}
	w := j.workload.in(home)
	var objects []any
	if len(j.settings.WatchNamespaces) == 0 {
		objects = j.grant(w, "ClusterRole", "", RoleName(w), rights.ForClusterRole())
	}
	for _, namespace := range j.settings.WatchNamespaces {
		objects = append(objects, j.grant(w, "Role", namespace, RoleName(w), rights.ForRole())...)
	}
	if j.workload.recordVariables() == nil {
		return objects, nil
	}
	return append(objects, j.grant(w, "Role", w.Namespace, RecordRoleName(w), rights.ForRecord(w))...), nil
}

func (j *job) grant(to guard.Workload, kind, namespace, name string, needed []rights.Rule) []any {
	w, version := j.workload, rbacv1.SchemeGroupVersion.String()
	return []any{
		role{w.header(version, kind, namespace, name), roleRules(needed)},
		binding{
			header:   w.header(version, kind+"Binding", namespace, name),
			RoleRef:  rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: kind, Name: name},
			Subjects: []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Name: w.serviceAccount(), Namespace: to.Namespace}},
		},
	}
}

// homeNamespace is where the operator runs. Many charts state it only where
// they must: in the bindings of its service account.
func (j *job) homeNamespace() (string, error) {
	if namespace := cmp.Or(j.workload.Metadata.Namespace, j.options.Namespace); namespace != "" {
		return namespace, nil
	}
	var found []string
	for _, object := range j.objects {
		var subjects []rbacv1.Subject
		if !strings.HasSuffix(object.Kind, "RoleBinding") || object.Decode(manifest.Path{"subjects"}, &subjects) != nil {
			continue
		}
		for _, subject := range subjects {
			if subject.Kind == rbacv1.ServiceAccountKind && subject.Name == j.workload.serviceAccount() && subject.Namespace != "" {
				found = append(found, subject.Namespace)
			}
		}
	}
	found = distinct(found)
	if len(found) != 1 {
		return "", errors.New("the manifests do not settle which namespace it runs in, and the binding for its service account needs that: name it with --namespace")
	}
	return found[0], nil
}

func (w *workload) configMapName() string { return configMapName(w.in("")) }

// configMap goes wherever the workload does. Printed apart from it, it says where that is, if that is known.
func (j *job) configMap(name string, data map[string]string) configMap {
	w := j.workload
	namespace := w.Metadata.Namespace
	if j.options.Output == OutputResources {
		namespace, _ = j.homeNamespace()
	}
	return configMap{w.header("v1", "ConfigMap", namespace, name), data}
}
