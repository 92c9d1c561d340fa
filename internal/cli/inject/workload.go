package inject

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"path"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"replicaguard.io/replicaguard/internal/cli/manifest"
	"replicaguard.io/replicaguard/internal/guard"
)

// workloadKind says where a kind keeps its pod, and whether that pod is meant to end.
type workloadKind struct {
	template manifest.Path
	oneOff   bool
}

var workloadKinds = map[string]workloadKind{
	"apps/v1 Deployment":  {template: manifest.Path{"spec", "template"}},
	"apps/v1 StatefulSet": {template: manifest.Path{"spec", "template"}},
	"apps/v1 DaemonSet":   {template: manifest.Path{"spec", "template"}},
	"apps/v1 ReplicaSet":  {template: manifest.Path{"spec", "template"}},
	"batch/v1 Job":        {template: manifest.Path{"spec", "template"}, oneOff: true},
	"batch/v1 CronJob":    {template: manifest.Path{"spec", "jobTemplate", "spec", "template"}, oneOff: true},
	"v1 Pod":              {oneOff: true},
}

// workload is an object with a pod in it.
type workload struct {
	*manifest.Object
	workloadKind
	// pod is as of the last call of read.
	pod pod
}

// pod holds only what is read, so that a placeholder in another field, such as
// a ${LIMIT} for a later tool to fill, is no error.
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
	Name, Image, RestartPolicy string
	Command, Args              []scalar
	Env                        []variable
	EnvFrom                    []struct {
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

func (w *workload) read() error {
	w.pod = pod{}
	return w.Decode(w.template, &w.pod)
}

func (w *workload) spec(steps ...string) manifest.Path { return w.template.To("spec").To(steps...) }

func (w *workload) podAnnotation(key string) manifest.Path {
	return w.template.To("metadata", "annotations", key)
}

// id is how --workload names w in full.
func (w *workload) id() string {
	return strings.TrimPrefix(w.Metadata.Namespace+"/"+w.Kind+"/"+w.Metadata.Name, "/")
}

func (w *workload) String() string { return strconv.Quote(w.id()) }

func (w *workload) in(namespace string) guard.Workload {
	return guard.Workload{Namespace: namespace, Kind: w.Kind, Name: w.Metadata.Name}
}

func (w *workload) serviceAccount() string {
	return cmp.Or(w.pod.Spec.ServiceAccountName, w.pod.Spec.ServiceAccount, "default")
}

// allContainers yields the init containers and the containers, each with its path.
func (w *workload) allContainers() iter.Seq2[manifest.Path, container] {
	return func(yield func(manifest.Path, container) bool) {
		for i, c := range w.pod.Spec.InitContainers {
			if !yield(w.spec("initContainers").At(i), c) {
				return
			}
		}
		for i, c := range w.pod.Spec.Containers {
			if !yield(w.spec("containers").At(i), c) {
				return
			}
		}
	}
}

// container returns the one named name, which the caller knows to exist.
func (w *workload) container(name string) (manifest.Path, container) {
	index := slices.IndexFunc(w.pod.Spec.Containers, func(c container) bool { return c.Name == name })
	return w.spec("containers").At(index), w.pod.Spec.Containers[index]
}

func (c container) mounts(volume string) bool {
	return slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == volume })
}

func (c container) sets(name string) bool {
	return slices.ContainsFunc(c.Env, func(v variable) bool { return v.Name == name })
}

// variable returns the value that the container states for one, or "".
func (c container) variable(name string) string {
	for _, v := range c.Env {
		if v.Name == name {
			return string(v.Value)
		}
	}
	return ""
}

func (w *workload) volume(name string) (volume, bool) {
	for _, v := range w.pod.Spec.Volumes {
		if v.Name == name {
			return v, true
		}
	}
	return volume{}, false
}

func (w *workload) matches(pattern string) bool { return Matches(pattern, w.in(w.Metadata.Namespace)) }

// Matches reports whether a pattern, as --workload takes it, names w.
func Matches(pattern string, w guard.Workload) bool {
	want := strings.Split(pattern, "/")
	have := []string{w.Namespace, strings.ToLower(w.Kind), w.Name}
	if len(want) > len(have) {
		return false
	}
	if len(want) > 1 {
		want[len(want)-2] = strings.ToLower(want[len(want)-2])
	}
	matched, _ := path.Match(strings.Join(want, "/"), strings.Join(have[len(have)-len(want):], "/"))
	return matched
}

func chooseWorkload(objects []*manifest.Object, options Options) (*workload, error) {
	var all []*workload
	for _, object := range objects {
		if kind, ok := workloadKinds[object.APIVersion+" "+object.Kind]; ok {
			all = append(all, &workload{Object: object, workloadKind: kind})
		}
	}
	isCSV := func(object *manifest.Object) bool { return object.Kind == "ClusterServiceVersion" }
	if len(all) == 0 && slices.ContainsFunc(objects, isCSV) {
		return nil, errors.New("the input is a ClusterServiceVersion, whose Deployment OLM writes: " +
			"once the operator runs, use 'replicaguard install NAME --into pods', " +
			"or point its Subscription at a gateway as in deploy/examples/olm")
	}
	if len(all) == 0 {
		return nil, errors.New("the input has no Deployment, StatefulSet, DaemonSet, ReplicaSet, Job, CronJob or Pod: pass the manifests that run the operator")
	}

	candidates := all
	if options.Workload != "" {
		candidates = keep(all, func(w *workload) bool { return w.matches(options.Workload) })
		if len(candidates) == 0 {
			return nil, fmt.Errorf("no workload matches %q; choose one with --workload:%s", options.Workload, list(all))
		}
	}
	for _, w := range candidates {
		if err := w.read(); err != nil {
			return nil, fmt.Errorf("%s (line %d) has no valid pod: %w", w, w.Line(), err)
		}
	}
	// An earlier choice stands, and a chart's hooks and tests are not its operator.
	if injected := keep(candidates, (*workload).injected); len(injected) > 0 {
		candidates = injected
	} else if options.Reverse {
		return candidates[0], nil
	} else if lasting := keep(candidates, func(w *workload) bool { return !w.oneOff }); len(lasting) > 0 {
		candidates = lasting
	}
	if likely := keep(candidates, func(w *workload) bool { return w.matches(options.LikelyWorkload) }); len(likely) > 0 {
		candidates = likely
	}
	if len(candidates) > 1 {
		return nil, fmt.Errorf("the input has %d workloads that could be the operator; choose one with --workload:%s", len(candidates), list(candidates))
	}
	return candidates[0], nil
}

// chooseContainer takes the named container, or else the first of the likely ones that the pod has.
func (w *workload) chooseContainer(name string, likely ...string) (string, error) {
	all := w.ownContainers()
	candidates := all
	if name != "" {
		candidates = keep(all, func(c container) bool { return c.Name == name })
	}
	for _, likelyName := range keep(likely, func(name string) bool { return name != "" }) {
		if slices.ContainsFunc(candidates, func(c container) bool { return c.Name == likelyName }) {
			return likelyName, nil
		}
	}
	switch {
	case len(candidates) == 1:
		return candidates[0].Name, nil
	case len(all) == 0:
		return "", errors.New("its pod has no container: pass the whole workload, not a patch of it")
	case len(candidates) == 0:
		return "", fmt.Errorf("it has no container %q; choose one with --container:%s", name, list(all))
	}
	return "", fmt.Errorf("it has %d containers; name the operator's with --container:%s", len(candidates), list(candidates))
}

func (c container) String() string { return strconv.Quote(c.Name) }

func keep[T any](items []T, wanted func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !wanted(item) })
}

func list[T fmt.Stringer](items []T) string {
	var out strings.Builder
	for _, item := range items {
		out.WriteString("\n  " + item.String())
	}
	return out.String()
}
