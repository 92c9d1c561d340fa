package guard

import (
	"fmt"
	"hash/crc32"
	"os"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// OperatorImageVariable is set at admission, where the workload's template does not show which container is guarded.
const OperatorImageVariable = "REPLICAGUARD_OPERATOR_IMAGE"

// copiedVariable lists the variables that a sidecar in a pod template took from the operator.
// Each comes with a digest of its value.
const copiedVariable = "REPLICAGUARD_COPIED"

// connectionVariables decide how a client reaches the API server. The sidecar gets the operator's.
var connectionVariables = []string{
	"KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT", "HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy",
}

// envFromPrefix begins a variable that overrides one of the connectionVariables.
const envFromPrefix = "REPLICAGUARD_ENV_FROM_"

// envFromName names the sidecar's copy of a variable from the operator's envFrom source at an index. Later sources
// win. They need names of their own, since server-side apply refuses a container that lists a name twice.
func envFromName(index int, name string) string {
	if index == 0 {
		return name
	}
	return fmt.Sprintf("%s%d_%s", envFromPrefix, index, name)
}

// ApplyEnvFrom sets each of the connectionVariables to its value in the last source that has one.
func ApplyEnvFrom() error {
	lastSource := map[string]int{}
	for _, entry := range os.Environ() {
		variable, value, _ := strings.Cut(entry, "=")
		rest, isOverride := strings.CutPrefix(variable, envFromPrefix)
		number, name, _ := strings.Cut(rest, "_")
		index, err := strconv.Atoi(number)
		if !isOverride || err != nil || !slices.Contains(connectionVariables, name) || index < lastSource[name] {
			continue
		}
		lastSource[name] = index
		if err := os.Setenv(name, value); err != nil {
			return err
		}
	}
	return nil
}

// copiedVariables returns the sidecar's copies of the variables by which the operator reaches the API server.
func (s Settings) copiedVariables(operator container) []corev1.EnvVar {
	var variables []corev1.EnvVar
	var digests []string
	for _, name := range s.upstreamVariables() {
		copies := operator.copiesOf(name)
		variables = append(variables, copies...)
		if operator.sets(name) {
			digests = append(digests, digestOf(copies[0]))
		}
	}
	if len(digests) > 0 {
		variables = append(variables, corev1.EnvVar{Name: copiedVariable, Value: strings.Join(digests, ",")})
	}
	return variables
}

// upstreamVariables are those that the sidecar takes from the operator: all that nobody has set on it.
func (s Settings) upstreamVariables() []string {
	return filter(connectionVariables, func(name string) bool {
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
		copies = append(copies, corev1.EnvVar{Name: envFromName(i, name), ValueFrom: &from})
	}
	return copies
}

// digestOf lets a later run tell a copy from a value that someone has set since. It ignores the fields that the
// server defaults.
func digestOf(variable corev1.EnvVar) string {
	value := variable.Value
	if from := variable.ValueFrom; from != nil && from.SecretKeyRef != nil {
		value = "secret/" + from.SecretKeyRef.Name + "/" + from.SecretKeyRef.Key
	} else if from != nil && from.ConfigMapKeyRef != nil {
		value = "configmap/" + from.ConfigMapKeyRef.Name + "/" + from.ConfigMapKeyRef.Key
	}
	return fmt.Sprintf("%s=%08x", variable.Name, crc32.ChecksumIEEE([]byte(value)))
}

// isCopy reports whether a variable of the sidecar was passed on from the operator, and is no setting.
func isCopy(variable corev1.EnvVar, sidecar, operator container) bool {
	from := variable.ValueFrom
	switch {
	case !slices.Contains(connectionVariables, variable.Name):
		return variable.Name == copiedVariable || strings.HasPrefix(variable.Name, envFromPrefix)
	case from != nil && from.ConfigMapKeyRef != nil && from.ConfigMapKeyRef.Optional != nil:
		return true
	case from != nil && from.SecretKeyRef != nil && from.SecretKeyRef.Optional != nil:
		return true
	}
	digests := strings.Split(sidecar.variable(copiedVariable), ",")
	// A tool may have rewritten both alike, as Kustomize does with a Secret's name.
	// The operator's own host and port are the ones that point it at the sidecar.
	if !slices.Contains(clientVariables, variable.Name) && operator.sets(variable.Name) {
		digests = append(digests, digestOf(operator.copiesOf(variable.Name)[0]))
	}
	return slices.Contains(digests, digestOf(variable))
}
