package guard

import (
	corev1 "k8s.io/api/core/v1"

	"replicaguard.io/replicaguard/internal/manifest"
)

// tokenSeconds is the one lifetime that the API server extends for clients that never reload their token.
const tokenSeconds = 3607

// redirect gives the operator's container variables and mounts. A token volume
// of its own moves to tokenDir, where the guard's files expect one.
func (t *Template) redirect(operator string, variables []corev1.EnvVar, mounts []corev1.VolumeMount) error {
	at, c := t.container(operator)
	if own := c.tokenMount(); own >= 0 && mountAt(mounts, ServiceAccountDir) >= 0 {
		mountPath := at.To("volumeMounts").At(own).To("mountPath")
		if err := t.Substitute(mountPath, ServiceAccountDir, tokenDir); err != nil {
			return err
		}
		mounts = filter(mounts, func(m corev1.VolumeMount) bool { return m.MountPath != tokenDir })
	}
	if err := appendAll(t, at.To("env"), variables); err != nil {
		return err
	}
	return appendAll(t, at.To("volumeMounts"), mounts)
}

func appendAll[T any](t *Template, list manifest.Path, items []T) error {
	for _, item := range items {
		if err := t.Add(list.To(manifest.Append), item); err != nil {
			return err
		}
	}
	return nil
}

func serverVariables(host, port string) []corev1.EnvVar {
	return []corev1.EnvVar{{Name: hostVariable, Value: host}, {Name: portVariable, Value: port}}
}

func readOnly(volume, dir string) corev1.VolumeMount {
	return corev1.VolumeMount{Name: volume, MountPath: dir, ReadOnly: true}
}

// serviceAccountVolume is what admission would mount, with ca.crt from the named
// ConfigMap. Stating it also serves pods with automountServiceAccountToken: false.
func serviceAccountVolume(name, caConfigMap string) corev1.Volume {
	token := corev1.ServiceAccountTokenProjection{Path: "token", ExpirationSeconds: new(int64(tokenSeconds))}
	openShift := configMapFile("openshift-service-ca.crt", "service-ca.crt")
	openShift.Optional = new(true)
	return corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{
		Sources: []corev1.VolumeProjection{
			{ServiceAccountToken: &token},
			{ConfigMap: configMapFile(caConfigMap, caKey)},
			{DownwardAPI: &corev1.DownwardAPIProjection{Items: []corev1.DownwardAPIVolumeFile{{
				Path:     "namespace",
				FieldRef: &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: "metadata.namespace"},
			}}}},
			{ConfigMap: openShift},
		},
	}}}
}

func configMapFile(configMap, key string) *corev1.ConfigMapProjection {
	return &corev1.ConfigMapProjection{
		LocalObjectReference: corev1.LocalObjectReference{Name: configMap},
		Items:                []corev1.KeyToPath{{Key: key, Path: key}},
	}
}
