package inject

import (
	"path"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"replicaguard.io/replicaguard/internal/cli/manifest"
	"replicaguard.io/replicaguard/internal/guard"
)

// isOurs tells an injected container from one that only has the same name.
func (w *workload) isOurs(c container) bool {
	return (c.Name == sidecarName || c.Name == preparerName) && c.mounts(keyVolume)
}

// ownContainers are the pod's containers without a legacy sidecar.
func (w *workload) ownContainers() []container {
	return keep(w.pod.Spec.Containers, func(c container) bool { return !w.isOurs(c) })
}

func (c container) redirected() bool { return c.mounts(sharedVolume) || c.mounts(gatewayVolume) }

func (w *workload) injected() bool {
	_, hasShared := w.volume(sharedVolume)
	_, hasGateway := w.volume(gatewayVolume)
	return hasShared || hasGateway
}

func (w *workload) sidecar() (container, bool) {
	for _, c := range w.allContainers() {
		if c.Name == sidecarName && w.isOurs(c) {
			return c, true
		}
	}
	return container{}, false
}

// recordVariables are empty for a kind that has no record.
func (w *workload) recordVariables() []corev1.EnvVar {
	if !slices.Contains(guard.WorkloadKinds, w.Kind) {
		return nil
	}
	return []corev1.EnvVar{{Name: guard.RecordVariable, Value: w.in("").String()}}
}

// strip takes out of the pod all that an injection put in, or whatever a tool has left of it. current may be nil.
func (w *workload) strip(current *Settings) error {
	if !w.injected() && (current == nil || current.Into == IntoPods) {
		return nil
	}
	var added []manifest.Path
	for at, c := range w.allContainers() {
		switch {
		case w.isOurs(c):
			added = append(added, at)
		case c.redirected() || w.pointsAtGuard(c, current):
			redirection, err := w.undoRedirect(at, c)
			if err != nil {
				return err
			}
			added = append(added, redirection...)
		}
	}
	for i, v := range w.pod.Spec.Volumes {
		if slices.Contains(ownVolumes, v.Name) {
			added = append(added, w.spec("volumes").At(i))
		}
	}
	if w.pod.Metadata.Annotations[addedAnnotation] == defaultContainerAnnotation {
		added = append(added, w.podAnnotation(defaultContainerAnnotation), w.podAnnotation(addedAnnotation))
	}
	if err := w.undoAllowEviction(); err != nil {
		return err
	}

	// Last first, so that the indexes stay good.
	for _, at := range slices.Backward(added) {
		if err := w.Remove(at); err != nil {
			return err
		}
	}
	return w.read()
}

// pointsAtGuard recognizes the operator's container once its mounts are gone.
func (w *workload) pointsAtGuard(c container, current *Settings) bool {
	if slices.ContainsFunc(w.ownContainers(), container.redirected) {
		return false
	}
	port := int32(DefaultPort)
	if current != nil {
		port = current.port()
	}
	_, hasGateway := w.volume(gatewayVolume)
	return c.mounts(tokenVolume) || within(c.variable(kubeconfigVariable), ownDir) ||
		c.variable(hostVariable) == loopback && c.variable(portVariable) == strconv.Itoa(int(port)) ||
		hasGateway && c.sets(hostVariable)
}

// undoRedirect moves the container's own token mount back, and returns the paths of what was added to it.
func (w *workload) undoRedirect(at manifest.Path, c container) ([]manifest.Path, error) {
	var added []manifest.Path
	for i, variable := range c.Env {
		if slices.Contains(clientVariables, variable.Name) || variable.Name == gatewayVariable {
			added = append(added, at.To("env").At(i))
		}
	}
	// A tool may have put the mount that was moved away in its old place again.
	own := c.ownTokenMount()
	movedBack := own >= 0 && !slices.Contains(ownVolumes, c.VolumeMounts[own].Name)
	for i, mount := range c.VolumeMounts {
		mountAt, moved := at.To("volumeMounts").At(i), path.Clean(mount.MountPath) == tokenDir
		if slices.Contains(ownVolumes, mount.Name) || moved && movedBack {
			added = append(added, mountAt)
		} else if moved {
			if err := w.Substitute(mountAt.To("mountPath"), tokenDir, serviceAccountDir); err != nil {
				return nil, err
			}
		}
	}
	return added, nil
}
