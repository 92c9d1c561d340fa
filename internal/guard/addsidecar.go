package guard

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"replicaguard.io/replicaguard/internal/manifest"
)

// addSidecar edits the workload's pod template.
func (t *Template) addSidecar(s Settings) error {
	added, err := s.sidecarFor(t.podTraits(s))
	if err != nil {
		return err
	}
	if err := t.redirect(s.Container, added.operatorEnv, added.operatorMounts); err != nil {
		return err
	}
	if s.LegacySidecar {
		err = t.addLegacy(added, s.Container)
	} else {
		err = t.Add(t.specPath("initContainers", manifest.Append), added.server)
	}
	if err != nil {
		return err
	}
	if err := t.allowEviction(); err != nil {
		return err
	}
	return appendAll(t, t.specPath("volumes"), added.volumes)
}

func (t *Template) podTraits(s Settings) podTraits {
	spec := t.pod.Spec
	_, operator := t.container(s.Container)
	traits := podTraits{
		tokenVolume:  tokenVolume,
		tokenFile:    tokenDir + "/token",
		seccomp:      spec.SecurityContext.hasSeccompProfile() || operator.SecurityContext.hasSeccompProfile(),
		runsAsRoot:   spec.SecurityContext.RunAsUser != nil && *spec.SecurityContext.RunAsUser == 0,
		graceSeconds: corev1.DefaultTerminationGracePeriodSeconds,
		env:          t.recordVariables(),
	}
	if own := operator.tokenMount(); own >= 0 {
		traits.tokenVolume = operator.VolumeMounts[own].Name
		if s.Via == ViaKubeconfig {
			// The pod's own mount stays where it is, and serves.
			traits.tokenFile = ServiceAccountDir + "/token"
		}
	}
	if spec.TerminationGracePeriodSeconds != nil {
		traits.graceSeconds = *spec.TerminationGracePeriodSeconds
	}
	traits.env = append(traits.env, s.copiedVariables(operator)...)
	return traits
}

// addLegacy adds the sidecar as the first ordinary container, so that the kubelet starts it before the operator.
func (t *Template) addLegacy(added sidecar, operator string) error {
	if err := t.Add(t.specPath("initContainers", manifest.Append), added.initContainer); err != nil {
		return err
	}
	if err := t.Add(t.specPath("containers").At(0), added.server); err != nil {
		return err
	}

	// Else kubectl logs and exec would now pick the sidecar.
	if _, stated := t.pod.Metadata.Annotations[defaultContainerAnnotation]; stated {
		return nil
	}
	if err := t.Add(t.annotationPath(defaultContainerAnnotation), operator); err != nil {
		return err
	}
	return t.Add(t.annotationPath(addedAnnotation), defaultContainerAnnotation)
}

// allowEviction declares the shared volume disposable. Cluster Autoscaler otherwise keeps a node for as long as a pod
// on it has an emptyDir on disk.
func (t *Template) allowEviction() error {
	value, stated := t.pod.Metadata.Annotations[evictableAnnotation]
	volumes, _ := value.(string)
	switch {
	case !stated:
		return t.Add(t.annotationPath(evictableAnnotation), sharedVolume)
	case volumes == "":
		t.Note("the pod's annotation %s is empty: set it to %s, or Cluster Autoscaler will not remove the pod's node",
			evictableAnnotation, sharedVolume)
	case !slices.Contains(strings.Split(volumes, ","), sharedVolume):
		return t.Substitute(t.annotationPath(evictableAnnotation), volumes, volumes+","+sharedVolume)
	}
	return nil
}

// recordVariables tell the sidecar whose record to keep. A kind that has no record gets none.
func (t *Template) recordVariables() []corev1.EnvVar {
	if !t.Workload.HasRecord() {
		return nil
	}
	return []corev1.EnvVar{{Name: RecordVariable, Value: t.Workload.String()}}
}
