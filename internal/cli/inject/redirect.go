package inject

import (
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"replicaguard.io/replicaguard/internal/cli/manifest"
)

// The one lifetime that the API server extends for clients that never reload their token.
const tokenSeconds = 3607

// ownTokenMount finds a volume that the container itself mounts as its service-account folder.
func (c container) ownTokenMount() int {
	return slices.IndexFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return path.Clean(m.MountPath) == serviceAccountDir })
}

// redirect gives the operator's container variables and mounts. A token volume
// of its own moves to tokenDir, where the guard's files expect one.
func (w *workload) redirect(operator string, variables []corev1.EnvVar, mounts []corev1.VolumeMount) error {
	at, c := w.container(operator)
	if own := c.ownTokenMount(); own >= 0 && slices.ContainsFunc(mounts, func(m corev1.VolumeMount) bool { return m.MountPath == serviceAccountDir }) {
		if err := w.Substitute(at.To("volumeMounts").At(own).To("mountPath"), serviceAccountDir, tokenDir); err != nil {
			return err
		}
		mounts = keep(mounts, func(m corev1.VolumeMount) bool { return m.MountPath != tokenDir })
	}
	if err := appendAll(w, at.To("env"), variables); err != nil {
		return err
	}
	return appendAll(w, at.To("volumeMounts"), mounts)
}

func appendAll[T any](w *workload, list manifest.Path, items []T) error {
	for _, item := range items {
		if err := w.Add(list.To(manifest.Append), item); err != nil {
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
	openShift := configMapFile("openshift-service-ca.crt", "service-ca.crt")
	openShift.Optional = new(true)
	return corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{
		Sources: []corev1.VolumeProjection{
			{ServiceAccountToken: &corev1.ServiceAccountTokenProjection{Path: "token", ExpirationSeconds: new(int64(tokenSeconds))}},
			{ConfigMap: configMapFile(caConfigMap, caKey)},
			{DownwardAPI: &corev1.DownwardAPIProjection{Items: []corev1.DownwardAPIVolumeFile{{
				Path: "namespace", FieldRef: &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: "metadata.namespace"},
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
