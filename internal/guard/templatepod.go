package guard

import (
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// pod is the part of a pod template that is read from a manifest. corev1.PodSpec would not do: it fails to decode
// where another field has a placeholder, such as a ${LIMIT} for a later tool to fill in.
type pod struct {
	Metadata struct{ Annotations map[string]any }
	Spec     struct {
		InitContainers, Containers         []container
		Volumes                            []volume
		ServiceAccountName, ServiceAccount string
		RestartPolicy                      corev1.RestartPolicy
		TerminationGracePeriodSeconds      *int64
		HostNetwork, HostPID               bool
		ShareProcessNamespace              bool
		DNSPolicy                          corev1.DNSPolicy
		HostAliases                        []corev1.HostAlias
		OS                                 corev1.PodOS
		NodeSelector                       map[string]any
		SecurityContext                    securityContext
	}
}

type container struct {
	Name, Image   string
	Command, Args []scalar
	Env           []variable
	EnvFrom       []struct {
		Prefix                  string
		ConfigMapRef, SecretRef *corev1.LocalObjectReference
	}
	VolumeMounts []corev1.VolumeMount
	Ports        []struct {
		Name          string
		ContainerPort any
	}
	LivenessProbe, ReadinessProbe, StartupProbe probe
	Resources                                   struct{ Requests, Limits map[string]scalar }
	SecurityContext                             securityContext
}

// scalar is text that a manifest may also write as a number or a boolean.
type scalar string

func (s *scalar) UnmarshalJSON(data []byte) error {
	if data[0] == '"' || string(data) == "null" {
		return json.Unmarshal(data, (*string)(s))
	}
	*s = scalar(data)
	return nil
}

type variable struct {
	Name      string
	Value     scalar
	ValueFrom json.RawMessage
}

// typed leaves out a source that does not decode, which the API server would refuse too.
func (v variable) typed() corev1.EnvVar {
	typed := corev1.EnvVar{Name: v.Name, Value: string(v.Value)}
	_ = json.Unmarshal(v.ValueFrom, &typed.ValueFrom)
	return typed
}

type securityContext struct {
	RunAsUser, FSGroup *int64
	SeccompProfile     struct{ Type corev1.SeccompProfileType }
}

type probe struct {
	HTTPGet, TCPSocket, GRPC struct{ Port any }
}

type volume struct {
	Name      string
	ConfigMap corev1.LocalObjectReference
	Projected *corev1.ProjectedVolumeSource
}

func (c container) mounts(volume string) bool {
	return slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == volume })
}

// tokenMount returns the index of the container's mount at ServiceAccountDir, or -1.
func (c container) tokenMount() int { return mountAt(c.VolumeMounts, ServiceAccountDir) }

func (c container) sets(name string) bool {
	return slices.ContainsFunc(c.Env, func(v variable) bool { return v.Name == name })
}

// variable returns the value that the container states for one, or "".
func (c container) variable(name string) string {
	return string(find(c.Env, func(v variable) bool { return v.Name == name }).Value)
}

func (c container) commandLine() string {
	var line strings.Builder
	for _, word := range slices.Concat(c.Command, c.Args) {
		line.WriteString(string(word) + " ")
	}
	return line.String()
}

func (s securityContext) hasSeccompProfile() bool {
	return s.SeccompProfile.Type != "" && s.SeccompProfile.Type != corev1.SeccompProfileTypeUnconfined
}
