package guard

import (
	"cmp"
	"net"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// serverFlag finds client-go's flags that name an API server, where they have a value, in a shell command too.
var serverFlag = regexp.MustCompile(`(?:^|\s)(--?(?:kubeconfig|master))(?:=[^\s"']|=["'][^"']|\s+[^\s-])`)

// HasSidecar reports whether an injection has given a pod one.
func HasSidecar(pod corev1.PodSpec) bool { return hasVolume(pod, sharedVolume) }

// IsInjected reports whether an injection has given a pod a sidecar or pointed it at a gateway.
func IsInjected(pod corev1.PodSpec) bool { return HasSidecar(pod) || hasVolume(pod, gatewayVolume) }

// IsGateway tells from a pod's labels whether it is a gateway's.
func IsGateway(labels map[string]string) bool {
	return labels["app.kubernetes.io/name"] == "replicaguard"
}

// ServerContainer finds the container that runs the proxy, in a sidecar's pod or a gateway's, by its admin port.
func ServerContainer(pod corev1.PodSpec) (_ corev1.Container, adminPort int32, found bool) {
	for _, container := range slices.Concat(pod.InitContainers, pod.Containers) {
		for _, port := range container.Ports {
			if port.Name == adminPortName {
				return container, port.ContainerPort, true
			}
		}
	}
	return corev1.Container{}, 0, false
}

// SameGuard reports whether two pods have a sidecar with the same image and flags, or both use a gateway.
func SameGuard(a, b corev1.PodSpec) bool {
	first, second := containerNamed(a, sidecarName), containerNamed(b, sidecarName)
	return IsInjected(a) == IsInjected(b) && first.Image == second.Image && slices.Equal(first.Args, second.Args)
}

// MissingPart names what a pod lacks of a whole sidecar, or returns "".
func MissingPart(pod corev1.PodSpec) string {
	isLegacy := slices.ContainsFunc(pod.Containers, func(c corev1.Container) bool { return c.Name == sidecarName })
	operator := find(pod.Containers, func(c corev1.Container) bool {
		isShared := func(m corev1.VolumeMount) bool { return m.Name == sharedVolume }
		return c.Name != sidecarName && slices.ContainsFunc(c.VolumeMounts, isShared)
	})
	switch {
	case containerNamed(pod, sidecarName).Name == "":
		return "the sidecar"
	case isLegacy && containerNamed(pod, initContainerName).Name == "":
		return "the sidecar's init container"
	case operator.Name == "":
		return "the operator's mount of the sidecar's files"
	}
	mounts := func(dir string) bool { return mountAt(operator.VolumeMounts, dir) >= 0 }
	viaKubeconfig := mounts(sharedDir)
	needed := []string{hostVariable, portVariable}
	if viaKubeconfig {
		needed = []string{kubeconfigVariable}
	}
	for _, name := range needed {
		if envValue(operator, name) == "" {
			return "the operator's variable " + name
		}
	}
	if !mounts(tokenDir) && (!viaKubeconfig || !mounts(ServiceAccountDir)) {
		return "the operator's mount of its token"
	}
	return ""
}

// OperatorImage returns the image of the guarded container in a pod template. It is empty for a gateway, and for a
// sidecar that is added at admission.
func OperatorImage(pod corev1.PodSpec) string {
	// The sidecar mounts the volume too, but writes to it.
	readsShared := func(m corev1.VolumeMount) bool { return m.Name == sharedVolume && m.ReadOnly }
	for _, c := range pod.Containers {
		if slices.ContainsFunc(c.VolumeMounts, readsShared) {
			return c.Image
		}
	}
	return ""
}

// MovesTokenMount reports whether an injection has moved a token mount that the pod states itself.
func MovesTokenMount(pod corev1.PodSpec) bool {
	return slices.ContainsFunc(pod.Containers, func(c corev1.Container) bool {
		i := mountAt(c.VolumeMounts, tokenDir)
		return c.Name != sidecarName && i >= 0 && c.VolumeMounts[i].Name != tokenVolume
	})
}

// ContainerHost returns the API server's host that a container's spec states, or "".
func ContainerHost(c corev1.Container) string {
	gateway, _, _ := net.SplitHostPort(envValue(c, gatewayVariable)) // Most containers have none.
	return cmp.Or(envValue(c, hostVariable), gateway)
}

// ServerHost returns the first ContainerHost of a pod, or "".
func ServerHost(pod corev1.PodSpec) string {
	return ContainerHost(find(pod.Containers, func(c corev1.Container) bool { return ContainerHost(c) != "" }))
}

// CADir returns the folder in which a container's client finds the API server's CA.
func CADir(c corev1.Container) string {
	if kubeconfig := envValue(c, kubeconfigVariable); kubeconfig != "" {
		return path.Dir(kubeconfig)
	}
	return ServiceAccountDir
}

// UsesOwnCluster reports whether a pod's clients are sure to call the API server that the kubelet names.
func UsesOwnCluster(pod corev1.PodSpec) bool {
	namesServer := func(c corev1.Container) bool {
		return ContainerHost(c) != "" || serverFlag.MatchString(strings.Join(slices.Concat(c.Command, c.Args), " ")) ||
			slices.ContainsFunc(c.Env, func(v corev1.EnvVar) bool { return v.Name == kubeconfigVariable })
	}
	return len(pod.HostAliases) == 0 && !slices.ContainsFunc(pod.Containers, namesServer)
}

func envValue(c corev1.Container, name string) string {
	return find(c.Env, func(v corev1.EnvVar) bool { return v.Name == name }).Value
}

// mountAt returns the index of the mount at a folder, or -1.
func mountAt(mounts []corev1.VolumeMount, dir string) int {
	return slices.IndexFunc(mounts, func(m corev1.VolumeMount) bool { return path.Clean(m.MountPath) == dir })
}

// containerNamed returns the zero value if the pod has no such container.
func containerNamed(pod corev1.PodSpec, name string) corev1.Container {
	return find(slices.Concat(pod.InitContainers, pod.Containers), func(c corev1.Container) bool {
		return c.Name == name
	})
}

func hasVolume(pod corev1.PodSpec, name string) bool {
	return slices.ContainsFunc(pod.Volumes, func(v corev1.Volume) bool { return v.Name == name })
}
