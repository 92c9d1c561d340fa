package inject

import (
	"encoding/json"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"replicaguard.io/replicaguard/internal/cli/manifest"
	cliworkload "replicaguard.io/replicaguard/internal/cli/workload"
)

// Change is an injection or a reversal, in the pieces that an API server takes.
type Change struct {
	// Settings are the guard's afterwards.
	Settings Settings
	// Template is the workload's pod template afterwards.
	Template json.RawMessage
	// Objects go with it. A ConfigMap whose file was not given is not among them, and stays as it is.
	Objects []json.RawMessage
	Notes   []string
}

// Live is Run for one workload as the API server has it.
func Live(workload []byte, options Options) (Change, error) {
	j, err := liveJob(workload, options)
	if err != nil {
		return Change{}, err
	}
	if _, err := j.run(); err != nil {
		return Change{}, err
	}
	change := Change{Settings: j.settings, Notes: append(j.notes, PolicyNotes(options.Policy)...)}
	for _, object := range j.beside {
		encoded, err := json.Marshal(object)
		if err != nil {
			return Change{}, err
		}
		change.Objects = append(change.Objects, encoded)
	}
	err = j.workload.Decode(j.workload.template, &change.Template)
	return change, err
}

// SettingsIn reads a guard's settings back from a workload's pod template. It returns nil if that has no guard.
func SettingsIn(workload []byte) (*Settings, error) {
	j, err := liveJob(workload, Options{})
	if err != nil {
		return nil, err
	}
	settings := j.workload.settings()
	if settings != nil {
		settings.Into = IntoTemplate
	}
	return settings, nil
}

func liveJob(workload []byte, options Options) (*job, error) {
	if err := options.Validate(); err != nil {
		return nil, err
	}
	stream, err := parse([]manifest.File{{Data: workload}})
	if err != nil {
		return nil, err
	}
	jobs, err := planJobs(stream, options)
	if err != nil {
		return nil, err
	}
	return jobs[0], nil
}

// HasSidecar reports whether an injection has given a pod one.
func HasSidecar(pod corev1.PodSpec) bool { return hasVolume(pod, sharedVolume) }

// IsInjected reports whether an injection has given a pod a sidecar or pointed it at a gateway.
func IsInjected(pod corev1.PodSpec) bool { return HasSidecar(pod) || hasVolume(pod, gatewayVolume) }

// SameGuard reports whether two pods have a sidecar with the same image and flags, or both use a gateway.
func SameGuard(a, b corev1.PodSpec) bool {
	line := func(pod corev1.PodSpec) []string {
		c, _ := containerNamed(pod, sidecarName)
		return append([]string{c.Image}, c.Args...)
	}
	return IsInjected(a) == IsInjected(b) && slices.Equal(line(a), line(b))
}

// MissingPart names what a pod lacks of a whole sidecar, or returns "".
func MissingPart(pod corev1.PodSpec) string {
	_, hasSidecar := containerNamed(pod, sidecarName)
	_, hasPreparer := containerNamed(pod, preparerName)
	isLegacy := slices.ContainsFunc(pod.Containers, func(c corev1.Container) bool { return c.Name == sidecarName })
	operator := slices.IndexFunc(pod.Containers, func(c corev1.Container) bool {
		return c.Name != sidecarName &&
			slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == sharedVolume })
	})
	switch {
	case !hasSidecar:
		return "the sidecar"
	case isLegacy && !hasPreparer:
		return "the sidecar's init container"
	case operator < 0:
		return "the operator's mount of the sidecar's files"
	}
	c := pod.Containers[operator]
	viaKubeconfig := mountAt(c, sharedDir) >= 0
	needed := []string{hostVariable, portVariable}
	if viaKubeconfig {
		needed = []string{kubeconfigVariable}
	}
	for _, name := range needed {
		if cliworkload.Variable(c, name) == "" {
			return "the operator's variable " + name
		}
	}
	if mountAt(c, tokenDir) < 0 && (!viaKubeconfig || mountAt(c, serviceAccountDir) < 0) {
		return "the operator's mount of its token"
	}
	return ""
}

// MovesTokenMount reports whether an injection has moved a token mount that the pod states itself.
func MovesTokenMount(pod corev1.PodSpec) bool {
	return slices.ContainsFunc(pod.Containers, func(c corev1.Container) bool {
		i := mountAt(c, tokenDir)
		return c.Name != sidecarName && i >= 0 && c.VolumeMounts[i].Name != tokenVolume
	})
}

func mountAt(c corev1.Container, dir string) int {
	return slices.IndexFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return path.Clean(m.MountPath) == dir })
}

func containerNamed(pod corev1.PodSpec, name string) (corev1.Container, bool) {
	for _, c := range slices.Concat(pod.InitContainers, pod.Containers) {
		if c.Name == name {
			return c, true
		}
	}
	return corev1.Container{}, false
}

func hasVolume(pod corev1.PodSpec, name string) bool {
	return slices.ContainsFunc(pod.Volumes, func(v corev1.Volume) bool { return v.Name == name })
}
