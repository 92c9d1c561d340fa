package inject

import (
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"replicaguard.io/replicaguard/internal/cli/manifest"
	"replicaguard.io/replicaguard/internal/podenv"
)

// addSidecar edits the workload's pod template.
func (j *job) addSidecar() error {
	w := j.workload
	added, err := j.settings.sidecarFor(j.podTraits())
	if err != nil {
		return err
	}
	if err := w.redirect(j.settings.Container, added.operatorEnv, added.operatorMounts); err != nil {
		return err
	}
	if j.settings.LegacySidecar {
		err = w.addLegacy(added, j.settings.Container)
	} else {
		err = w.Add(w.spec("initContainers", manifest.Append), added.server)
	}
	if err != nil {
		return err
	}
	if err := j.allowEviction(); err != nil {
		return err
	}
	return appendAll(w, w.spec("volumes"), added.volumes)
}

func (j *job) podTraits() podTraits {
	w := j.workload
	spec := w.pod.Spec
	_, operator := w.container(j.settings.Container)
	traits := podTraits{
		tokenVolume:  tokenVolume,
		tokenFile:    tokenDir + "/token",
		confined:     spec.SecurityContext.confined() || operator.SecurityContext.confined(),
		root:         spec.SecurityContext.RunAsUser != nil && *spec.SecurityContext.RunAsUser == 0,
		graceSeconds: corev1.DefaultTerminationGracePeriodSeconds,
		env:          w.recordVariables(),
	}
	if own := operator.ownTokenMount(); own >= 0 {
		traits.tokenVolume = operator.VolumeMounts[own].Name
		if j.settings.Via == ViaKubeconfig {
			// The pod's own mount stays where it is, and serves.
			traits.tokenFile = serviceAccountDir + "/token"
		}
	}
	if spec.TerminationGracePeriodSeconds != nil {
		traits.graceSeconds = *spec.TerminationGracePeriodSeconds
	}
	var marks []string
	for _, name := range j.settings.upstreamVariables() {
		copies := operator.copiesOf(name)
		traits.env = append(traits.env, copies...)
		if operator.sets(name) {
			marks = append(marks, markOf(copies[0]))
		}
	}
	if len(marks) > 0 {
		traits.env = append(traits.env, corev1.EnvVar{Name: podenv.Copied, Value: strings.Join(marks, ",")})
	}
	return traits
}

// markOf tells a copy from a value that someone has set since. It leaves out the sources that the server defaults.
func markOf(variable corev1.EnvVar) string {
	value := variable.Value
	if from := variable.ValueFrom; from != nil && from.SecretKeyRef != nil {
		value = "secret/" + from.SecretKeyRef.Name + "/" + from.SecretKeyRef.Key
	} else if from != nil && from.ConfigMapKeyRef != nil {
		value = "configmap/" + from.ConfigMapKeyRef.Name + "/" + from.ConfigMapKeyRef.Key
	}
	return fmt.Sprintf("%s=%08x", variable.Name, crc32.ChecksumIEEE([]byte(value)))
}

func (s securityContext) confined() bool {
	return s.SeccompProfile.Type != "" && s.SeccompProfile.Type != corev1.SeccompProfileTypeUnconfined
}

// upstreamVariables are those that the sidecar takes from the operator: all that nobody has set on it.
func (s Settings) upstreamVariables() []string {
	return keep(podenv.Upstream, func(name string) bool {
		return !slices.ContainsFunc(s.ExtraEnv, func(v corev1.EnvVar) bool { return v.Name == name })
	})
}

// copiesOf returns the variables that give another container c's value of one, and nothing else of c's environment.
// The keys of an envFrom source are unknown, so each source gets a reference that is optional.
func (c container) copiesOf(name string) []corev1.EnvVar {
	for _, variable := range slices.Backward(c.Env) {
		if variable.Name == name {
			return []corev1.EnvVar{variable.typed()}
		}
	}
	var copies []corev1.EnvVar
	for i, source := range c.EnvFrom {
		key, fits := strings.CutPrefix(name, source.Prefix)
		var from corev1.EnvVarSource
		switch {
		case !fits || key == "":
			continue
		case source.ConfigMapRef != nil:
			from.ConfigMapKeyRef = &corev1.ConfigMapKeySelector{
				LocalObjectReference: *source.ConfigMapRef, Key: key, Optional: new(true),
			}
		case source.SecretRef != nil:
			from.SecretKeyRef = &corev1.SecretKeySelector{
				LocalObjectReference: *source.SecretRef, Key: key, Optional: new(true),
			}
		default:
			continue
		}
		copies = append(copies, corev1.EnvVar{Name: podenv.FromSource(i, name), ValueFrom: &from})
	}
	return copies
}

// addLegacy does by hand what the kubelet does for a native sidecar.
func (w *workload) addLegacy(added sidecar, operator string) error {
	if err := w.Add(w.spec("initContainers", manifest.Append), added.preparer); err != nil {
		return err
	}
	if err := w.Add(w.spec("containers").At(0), added.server); err != nil {
		return err
	}

	// Else kubectl logs and exec would now pick the sidecar.
	if _, stated := w.pod.Metadata.Annotations[defaultContainerAnnotation]; stated {
		return nil
	}
	if err := w.Add(w.podAnnotation(defaultContainerAnnotation), operator); err != nil {
		return err
	}
	return w.Add(w.podAnnotation(addedAnnotation), defaultContainerAnnotation)
}
