package podrunner

import (
	"context"
	"fmt"
	"regexp"

	corev1 "k8s.io/api/core/v1"

	"replicaguard.io/replicaguard/test/podrunner/relay"
)

var reference = regexp.MustCompile(`\$\$|\$\([^)]+\)`)

func (p *Pod) environment(ctx context.Context, c corev1.Container) (map[string]string, error) {
	env := map[string]string{
		"PATH":                    "/usr/local/bin:/usr/bin:/bin",
		"HOME":                    "/",
		"HOSTNAME":                p.pod.Name,
		"KUBERNETES_SERVICE_HOST": apiHost,
		"KUBERNETES_SERVICE_PORT": apiPort,
	}
	for _, from := range c.EnvFrom {
		var values map[string]string
		var err error
		if ref := from.ConfigMapRef; ref != nil {
			values, err = p.configMap(ctx, ref.Name, ref.Optional)
		} else {
			values, err = p.secret(ctx, from.SecretRef.Name, from.SecretRef.Optional)
		}
		if err != nil {
			return nil, err
		}
		for name, value := range values {
			env[from.Prefix+name] = value
		}
	}
	for _, variable := range c.Env {
		value, isSet, err := p.valueOf(ctx, variable, env)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", variable.Name, err)
		}
		if isSet {
			env[variable.Name] = value
		}
	}
	return env, nil
}

// valueOf reports false for a key that is missing, which leaves the variable as it was.
func (p *Pod) valueOf(ctx context.Context, variable corev1.EnvVar, earlier map[string]string) (string, bool, error) {
	switch from := variable.ValueFrom; {
	case from == nil:
		return expand(variable.Value, earlier), true, nil
	case from.ConfigMapKeyRef != nil:
		values, err := p.configMap(ctx, from.ConfigMapKeyRef.Name, from.ConfigMapKeyRef.Optional)
		value, isSet := values[from.ConfigMapKeyRef.Key]
		return value, isSet, err
	case from.SecretKeyRef != nil:
		values, err := p.secret(ctx, from.SecretKeyRef.Name, from.SecretKeyRef.Optional)
		value, isSet := values[from.SecretKeyRef.Key]
		return value, isSet, err
	default:
		value, err := p.field(from.FieldRef)
		return value, true, err
	}
}

func (p *Pod) field(ref *corev1.ObjectFieldSelector) (string, error) {
	fields := map[string]string{
		"metadata.name":           p.pod.Name,
		"metadata.namespace":      p.pod.Namespace,
		"metadata.uid":            string(p.pod.UID),
		"spec.nodeName":           p.pod.Spec.NodeName,
		"spec.serviceAccountName": p.pod.Spec.ServiceAccountName,
		"status.podIP":            relay.PodIP,
	}
	if ref != nil {
		if value, ok := fields[ref.FieldPath]; ok {
			return value, nil
		}
	}
	return "", fmt.Errorf("the runner does not know the source %v", ref)
}

// expand fills in $(NAME). As in Kubernetes, an unknown name stays and $$ is a dollar sign.
func expand(text string, env map[string]string) string {
	return reference.ReplaceAllStringFunc(text, func(match string) string {
		if match == "$$" {
			return "$"
		}
		if value, ok := env[match[2:len(match)-1]]; ok {
			return value
		}
		return match
	})
}
