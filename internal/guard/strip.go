package guard

import (
	"path"
	"slices"
	"strconv"
	"strings"

	"replicaguard.io/replicaguard/internal/manifest"
)

// isInjected tells a container that an injection added from one that only has the same name.
func (c container) isInjected() bool {
	return (c.Name == sidecarName || c.Name == initContainerName) && c.mounts(keyVolume)
}

// isRedirected reports whether an injection has pointed the container at a sidecar or a gateway.
func (c container) isRedirected() bool { return c.mounts(sharedVolume) || c.mounts(gatewayVolume) }

// workloadContainers are the pod's containers without a legacy sidecar.
func (t *Template) workloadContainers() []container {
	return filter(t.pod.Spec.Containers, func(c container) bool { return !c.isInjected() })
}

// IsInjected reports whether the pod has a sidecar's or a gateway's volume.
func (t *Template) IsInjected() bool { return t.hasVolume(sharedVolume) || t.hasVolume(gatewayVolume) }

// sidecar returns the zero value if the pod has none.
func (t *Template) sidecar() container {
	all := slices.Concat(t.pod.Spec.InitContainers, t.pod.Spec.Containers)
	return find(all, func(c container) bool { return c.Name == sidecarName && c.isInjected() })
}

// Strip takes out of the pod all that an injection put in, or whatever a tool has left of that. current helps to
// recognize such remains, and may be nil.
func (t *Template) Strip(current *Settings) error {
	if !t.IsInjected() && (current == nil || current.Into == IntoPods) {
		return nil
	}
	var added []manifest.Path
	for at, c := range t.allContainers() {
		switch {
		case c.isInjected():
			added = append(added, at)
		case c.isRedirected() || t.pointsAtGuard(c, current):
			redirection, err := t.undoRedirect(at, c)
			if err != nil {
				return err
			}
			added = append(added, redirection...)
		}
	}
	for i, v := range t.pod.Spec.Volumes {
		if slices.Contains(guardVolumes, v.Name) {
			added = append(added, t.specPath("volumes").At(i))
		}
	}
	if t.pod.Metadata.Annotations[addedAnnotation] == defaultContainerAnnotation {
		added = append(added, t.annotationPath(defaultContainerAnnotation), t.annotationPath(addedAnnotation))
	}
	if err := t.undoAllowEviction(); err != nil {
		return err
	}

	// Last first, so that the indexes stay good.
	for _, at := range slices.Backward(added) {
		if err := t.Remove(at); err != nil {
			return err
		}
	}
	return t.Read()
}

// pointsAtGuard recognizes the operator's container once its mounts are gone.
func (t *Template) pointsAtGuard(c container, current *Settings) bool {
	if slices.ContainsFunc(t.workloadContainers(), container.isRedirected) {
		return false
	}
	port := int32(DefaultPort)
	if current != nil {
		port = current.port()
	}
	return c.mounts(tokenVolume) || within(c.variable(kubeconfigVariable), secretsDir) ||
		c.variable(hostVariable) == loopback && c.variable(portVariable) == strconv.Itoa(int(port)) ||
		t.hasVolume(gatewayVolume) && c.sets(hostVariable)
}

// undoRedirect moves the container's own token mount back, and returns the paths of what was added to it.
func (t *Template) undoRedirect(at manifest.Path, c container) ([]manifest.Path, error) {
	var added []manifest.Path
	for i, variable := range c.Env {
		if slices.Contains(clientVariables, variable.Name) || variable.Name == gatewayVariable {
			added = append(added, at.To("env").At(i))
		}
	}
	// A tool may have put the mount that was moved away in its old place again.
	own := c.tokenMount()
	movedBack := own >= 0 && !slices.Contains(guardVolumes, c.VolumeMounts[own].Name)
	for i, mount := range c.VolumeMounts {
		mountAt := at.To("volumeMounts").At(i)
		moved := path.Clean(mount.MountPath) == tokenDir
		if slices.Contains(guardVolumes, mount.Name) || moved && movedBack {
			added = append(added, mountAt)
		} else if moved {
			if err := t.Substitute(mountAt.To("mountPath"), tokenDir, ServiceAccountDir); err != nil {
				return nil, err
			}
		}
	}
	return added, nil
}

func (t *Template) undoAllowEviction() error {
	volumes, _ := t.pod.Metadata.Annotations[evictableAnnotation].(string)
	names := strings.Split(volumes, ",")
	others := filter(names, func(name string) bool { return name != sharedVolume })
	switch len(others) {
	case len(names):
		return nil
	case 0:
		return t.Remove(t.annotationPath(evictableAnnotation))
	}
	return t.Substitute(t.annotationPath(evictableAnnotation), volumes, strings.Join(others, ","))
}
