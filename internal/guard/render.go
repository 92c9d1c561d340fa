package guard

import (
	"errors"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"replicaguard.io/replicaguard/internal/manifest"
	"replicaguard.io/replicaguard/internal/text"
)

// render returns the objects that go with the workload under these settings.
func (t *Template) render(s Settings, overrides Overrides) (Objects, error) {
	objects, err := t.rbac(s)
	if err != nil {
		return nil, err
	}
	if s.UsesGateway() && s.Via == ViaKubeconfig {
		kubeconfig, err := gatewayKubeconfig(s, t.Workload.Namespace)
		if err != nil {
			return nil, err
		}
		data := map[string]string{kubeconfigKey: kubeconfig}
		objects = append(objects, t.ConfigMap(t.Workload.kubeconfigMapName(), data))
	}
	var content string
	switch {
	case overrides.Policy != nil:
		content, err = text.Decode(overrides.Policy)
		content = strings.TrimRight(strings.ReplaceAll(content, "\r\n", "\n"), "\n") + "\n"
		objects = append(objects, t.ConfigMap(s.ConfigMap(), map[string]string{PolicyKey: content}))
	case overrides.GatewayCA != nil:
		content, err = certificatesIn(overrides.GatewayCA)
		objects = append(objects, t.ConfigMap(s.ConfigMap(), map[string]string{caKey: content}))
	}
	return objects, err
}

// ObjectsToDelete returns all the objects that a guard with these settings has, as far as is needed to delete them.
func (t *Template) ObjectsToDelete(s Settings) (Objects, error) {
	objects, err := t.rbac(s)
	w := t.Workload
	var configMaps []string
	if s.UsesGateway() && s.Via == ViaKubeconfig {
		configMaps = append(configMaps, w.kubeconfigMapName())
	}
	if t.MountsOwnConfigMap(s) {
		configMaps = append(configMaps, w.configMapName())
	}
	if !s.UsesGateway() && w.HasRecord() {
		configMaps = append(configMaps, w.Record().Name)
	}
	for _, name := range configMaps {
		objects = append(objects, t.newObject("v1", "ConfigMap", w.Namespace, name))
	}
	return objects, err
}

// MountsOwnConfigMap reports whether the pod mounts a ConfigMap that was made for it, and not one of the user's.
func (t *Template) MountsOwnConfigMap(s Settings) bool {
	return s.ConfigMap() == t.Workload.configMapName()
}

// Owns reports whether an injection into t added an object. A tool may have given t its namespace since.
func (t *Template) Owns(object *manifest.Object) bool {
	owner := object.Annotation(workloadAnnotation)
	return owner == t.fullName() || owner == t.Kind+"/"+t.Metadata.Name
}

func (t *Template) newObject(apiVersion, kind, namespace, name string) *Object {
	return &Object{APIVersion: apiVersion, Kind: kind, ObjectMeta: metav1.ObjectMeta{
		Name:        name,
		Namespace:   namespace,
		Labels:      map[string]string{partOfLabel: partOf},
		Annotations: map[string]string{workloadAnnotation: t.fullName()},
	}}
}

// ConfigMap returns one of the guard's. It states a namespace only if the workload does, so it goes where that goes.
func (t *Template) ConfigMap(name string, data map[string]string) *Object {
	configMap := t.newObject("v1", "ConfigMap", t.Metadata.Namespace, name)
	configMap.Data = data
	return configMap
}

// rbac grants a sidecar its permissions in the watched namespaces, or with none everywhere, and those for its record.
func (t *Template) rbac(s Settings) (Objects, error) {
	w := t.Workload
	if s.UsesGateway() {
		return nil, nil
	}
	if w.Namespace == "" {
		return nil, errors.New("the manifests do not settle which namespace it runs in, " +
			"and the binding for its service account needs that: name it with --namespace")
	}
	var objects Objects
	grant := func(kind, namespace, name string, needed []RequiredRule) {
		version := rbacv1.SchemeGroupVersion.String()
		role := t.newObject(version, kind, namespace, name)
		for _, rule := range needed {
			role.Rules = append(role.Rules, rule.Rule)
		}
		binding := t.newObject(version, kind+"Binding", namespace, name)
		binding.RoleRef = rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: kind, Name: name}
		binding.Subjects = []rbacv1.Subject{
			{Kind: rbacv1.ServiceAccountKind, Name: t.ServiceAccount(), Namespace: w.Namespace},
		}
		objects = append(objects, role, binding)
	}
	if len(s.WatchNamespaces) == 0 {
		grant("ClusterRole", "", w.roleName(), ClusterRoleRules())
	}
	for _, namespace := range s.WatchNamespaces {
		grant("Role", namespace, w.roleName(), RoleRules())
	}
	if w.HasRecord() {
		grant("Role", w.Namespace, w.recordRoleName(), recordRules(w))
	}
	return objects, nil
}
