package guard

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// beforeLocalPort matches what precedes a port that a container listens on, as in --bind=:8080 or --web-port 8080.
const beforeLocalPort = `(?:[=\s](?:0\.0\.0\.0|127\.0\.0\.1|localhost|\[::\])?:|-port[=\s])`

var localPort = regexp.MustCompile(beforeLocalPort + `(\d+)\b`)

// variableReference is a $(NAME) in a variable's value, which the kubelet fills in.
var variableReference = regexp.MustCompile(`\$\([^)]+\)`)

func referenceTo(name string) string { return "$(" + name + ")" }

// checkPod refuses a pod that the guard would break, or silently fail to guard. The pod has been stripped at this
// point. refusals.go has the same rules for admission.
func (t *Template) checkPod(s Settings) error {
	if t.Metadata.Name == "" {
		return errors.New("it has no metadata.name, and its RBAC objects are named after it: give it one")
	}
	for _, v := range t.pod.Spec.Volumes {
		if slices.Contains(guardVolumes, v.Name) {
			return fmt.Errorf("it has a volume of its own named %q, a name that replicaguard needs: rename it", v.Name)
		}
	}
	_, c := t.container(s.Container)
	if err := checkOperator(c); err != nil {
		return fmt.Errorf("container %q %w", c.Name, err)
	}
	if s.UsesGateway() {
		return t.checkGatewayResolves(s)
	}
	if err := s.checkReferences(c); err != nil {
		return fmt.Errorf("container %q %w", c.Name, err)
	}
	if own := c.tokenMount(); own >= 0 {
		if err := t.checkTokenVolume(c.VolumeMounts[own].Name); err != nil {
			return err
		}
	}
	return t.checkRoomForSidecar(s)
}

// checkGatewayResolves refuses a Service's name for a pod that asks its node's DNS, which would cut the operator off.
func (t *Template) checkGatewayResolves(s Settings) error {
	spec := t.pod.Spec
	host, _ := s.gatewayAddress()
	dnsPolicy := cmp.Or(spec.DNSPolicy, corev1.DNSClusterFirst)
	nodeDNS := dnsPolicy == corev1.DNSDefault || dnsPolicy == corev1.DNSClusterFirst && spec.HostNetwork
	aliased := slices.ContainsFunc(spec.HostAliases, func(alias corev1.HostAlias) bool {
		return slices.Contains(alias.Hostnames, host)
	})
	if nodeDNS && !aliased && strings.Contains(host+".", ".svc.") {
		return fmt.Errorf("it asks its node's DNS, which does not know %s: "+
			"set its dnsPolicy to ClusterFirstWithHostNet, or use a sidecar", host)
	}
	return nil
}

// uses reports whether the container declares a port, is probed on it, or has an argument such as --bind=:PORT.
func (c container) uses(port int32) bool {
	var ports []any
	for _, declared := range c.Ports {
		ports = append(ports, declared.ContainerPort)
	}
	for _, p := range []probe{c.LivenessProbe, c.ReadinessProbe, c.StartupProbe} {
		ports = append(ports, p.HTTPGet.Port, p.TCPSocket.Port, p.GRPC.Port)
	}
	for _, match := range localPort.FindAllStringSubmatch(c.commandLine(), -1) {
		if match[1] == fmt.Sprint(port) {
			return true
		}
	}
	return slices.Contains(ports, any(float64(port)))
}

func checkOperator(c container) error {
	for _, variable := range c.Env {
		if slices.Contains(clientVariables, variable.Name) {
			return fmt.Errorf("sets %s, so it may talk to another API server than the pod's own: "+
				"remove the variable, or run 'replicaguard serve --kubeconfig' for that server", variable.Name)
		}
	}
	if match := serverFlag.FindStringSubmatch(c.commandLine()); match != nil {
		return fmt.Errorf("is started with %s, so it would bypass the guard: "+
			"remove the flag, or run 'replicaguard serve --kubeconfig' for that server", match[1])
	}
	for _, mount := range c.VolumeMounts {
		// In most images /var/run is a link to /run.
		at := "/var" + strings.TrimPrefix(path.Clean(mount.MountPath), "/var")
		whole := strings.TrimSuffix(mount.MountPath, "/") == ServiceAccountDir && mount.SubPath == ""
		if !whole && (within(at, ServiceAccountDir) || within(at, secretsDir)) {
			return fmt.Errorf("mounts %q, where replicaguard puts its own files: "+
				"mount a whole projected volume at %s, or nothing", mount.MountPath, ServiceAccountDir)
		}
	}
	return nil
}

// checkReferences refuses a $(NAME) in a variable that the sidecar copies, if the kubelet could not expand it there.
// The sidecar would then not reach the API server. It has only the earlier copies and the variables of Services,
// while the operator also has its other variables, and any name that an envFrom may set.
func (s Settings) checkReferences(c container) error {
	var known []string
	for _, name := range s.upstreamVariables() {
		for _, used := range variableReference.FindAllString(c.variable(name), -1) {
			isUsed := func(v variable) bool { return referenceTo(v.Name) == used }
			if !slices.Contains(known, used) && (len(c.EnvFrom) > 0 || slices.ContainsFunc(c.Env, isUsed)) {
				return fmt.Errorf("has %s in %s, which the sidecar needs and could not fill in: "+
					"write the value in full, or take all of it from a Secret", used, name)
			}
		}
		known = append(known, referenceTo(name))
	}
	return nil
}

func within(name, dir string) bool { return name == dir || strings.HasPrefix(name, dir+"/") }

func (t *Template) checkRoomForSidecar(s Settings) error {
	spec := t.pod.Spec
	switch {
	case spec.OS.Name == corev1.Windows || spec.NodeSelector[corev1.LabelOSStable] == string(corev1.Windows):
		return errors.New("it runs on Windows and the sidecar's image is for Linux: use --via gateway")
	case s.LegacySidecar && spec.RestartPolicy != "" && spec.RestartPolicy != corev1.RestartPolicyAlways:
		return errors.New("its pod is meant to finish, and a legacy sidecar would keep it running for ever: " +
			"drop --legacy-sidecar on Kubernetes 1.29 or later, or use --via gateway")
	case spec.HostNetwork && (s.Port == 0 || s.AdminPort == 0):
		return errors.New("it uses hostNetwork, so the sidecar's ports open on the node: " +
			"choose two that are free there with --port and --admin-port")
	}
	for _, c := range t.allContainers() {
		if c.Name == sidecarName || c.Name == initContainerName {
			return fmt.Errorf("it has a container of its own named %q, a name that replicaguard needs: rename it",
				c.Name)
		}
		for _, port := range c.Ports {
			if port.Name == adminPortName {
				return fmt.Errorf("container %q has a port named %s, a name that replicaguard needs: rename it",
					c.Name, adminPortName)
			}
		}
		switch {
		case c.uses(s.port()):
			return fmt.Errorf("container %q already uses port %d: choose another with --port", c.Name, s.port())
		case c.uses(s.adminPort()):
			return fmt.Errorf("container %q already uses port %d: choose another with --admin-port", c.Name,
				s.adminPort())
		}
	}
	if spec.ShareProcessNamespace || spec.HostPID {
		t.Note("the pod's containers see each other's processes, " +
			"so one that runs as the sidecar's user can read its TLS key")
	}
	return nil
}

// checkTokenVolume makes sure that the sidecar can read its token from a volume that the pod projects itself.
func (t *Template) checkTokenVolume(name string) error {
	_, own := t.volume(name)
	projected := own.Projected
	if projected == nil {
		return fmt.Errorf("the volume %q at %s is not projected, "+
			"so it may hold another account's token than the one that gets the guard's permissions: remove the mount",
			name, ServiceAccountDir)
	}
	if !slices.ContainsFunc(projected.Sources, func(s corev1.VolumeProjection) bool {
		return s.ServiceAccountToken != nil && s.ServiceAccountToken.Path == "token"
	}) {
		return fmt.Errorf("the volume %q at %s projects no service-account token as 'token': "+
			"add one, or remove the mount", name, ServiceAccountDir)
	}
	if mode := projected.DefaultMode; mode != nil && *mode&0o004 == 0 && t.pod.Spec.SecurityContext.FSGroup == nil {
		return fmt.Errorf("the volume %q has mode %#o, which the sidecar's user cannot read: "+
			"set its defaultMode to 0444", name, *mode)
	}
	return nil
}
