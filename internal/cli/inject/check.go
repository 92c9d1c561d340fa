package inject

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	cliworkload "replicaguard.io/replicaguard/internal/cli/workload"
)

// beforeLocalPort is what comes before a port of the pod's own in arguments.
const beforeLocalPort = `(?:[=\s](?:0\.0\.0\.0|127\.0\.0\.1|localhost|\[::\])?:|-port[=\s])`

var localPort = regexp.MustCompile(beforeLocalPort + `(\d+)\b`)

// variableReference is a $(NAME) in a variable's value, which the kubelet fills in.
var variableReference = regexp.MustCompile(`\$\([^)]+\)`)

func referenceTo(name string) string { return "$(" + name + ")" }

// checkPod refuses a pod that the guard would break, or silently fail to guard.
// The pod holds no injection at this point. refusals has the same rules for admission.
func (j *job) checkPod() error {
	w := j.workload
	if w.Metadata.Name == "" {
		return errors.New("it has no metadata.name, and its RBAC objects are named after it: give it one")
	}
	if j.options.Namespace != "" && w.Metadata.Namespace != "" && j.options.Namespace != w.Metadata.Namespace {
		return fmt.Errorf("it states another namespace than --namespace %s: drop the flag, or use "+
			"--watch-namespace to limit what is guarded", j.options.Namespace)
	}
	for _, v := range w.pod.Spec.Volumes {
		if slices.Contains(ownVolumes, v.Name) {
			return fmt.Errorf("it has a volume of its own named %q, a name that replicaguard needs: rename it", v.Name)
		}
	}
	_, c := w.container(j.settings.Container)
	if err := checkOperator(c); err != nil {
		return fmt.Errorf("container %s %w", c, err)
	}
	if j.settings.UsesGateway() {
		return j.checkGatewayResolves()
	}
	if err := j.settings.checkReferences(c); err != nil {
		return fmt.Errorf("container %s %w", c, err)
	}
	if own := c.ownTokenMount(); own >= 0 {
		if err := w.checkTokenVolume(c.VolumeMounts[own].Name); err != nil {
			return err
		}
	}
	return j.checkRoomForSidecar()
}

// checkGatewayResolves refuses a Service's name for a pod that asks its node's DNS, which would cut the operator off.
func (j *job) checkGatewayResolves() error {
	spec := j.workload.pod.Spec
	host, _ := j.settings.gatewayAddress()
	nodeDNS := spec.DNSPolicy == corev1.DNSDefault || spec.HostNetwork && cmp.Or(spec.DNSPolicy, corev1.DNSClusterFirst) == corev1.DNSClusterFirst
	aliased := slices.ContainsFunc(spec.HostAliases, func(alias corev1.HostAlias) bool { return slices.Contains(alias.Hostnames, host) })
	if nodeDNS && !aliased && strings.Contains(host+".", ".svc.") {
		return fmt.Errorf("it asks its node's DNS, which does not know %s: set its dnsPolicy to ClusterFirstWithHostNet, or use a sidecar", host)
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
	return slices.Contains(ports, any(float64(port))) || slices.ContainsFunc(localPort.FindAllStringSubmatch(c.commandLine(), -1),
		func(match []string) bool { return match[1] == fmt.Sprint(port) })
}

func (c container) commandLine() string {
	var line strings.Builder
	for _, word := range slices.Concat(c.Command, c.Args) {
		line.WriteString(string(word) + " ")
	}
	return line.String()
}

func checkOperator(c container) error {
	for _, variable := range c.Env {
		if slices.Contains(clientVariables, variable.Name) {
			return fmt.Errorf("sets %s, so it may talk to another API server than the pod's own: remove the variable, or run 'replicaguard serve --kubeconfig' for that server", variable.Name)
		}
	}
	if flag := cliworkload.ServerFlag(c.commandLine()); flag != "" {
		return fmt.Errorf("is started with %s, so it would bypass the guard: "+
			"remove the flag, or run 'replicaguard serve --kubeconfig' for that server", flag)
	}
	for _, mount := range c.VolumeMounts {
		// In most images /var/run is a link to /run.
		at := "/var" + strings.TrimPrefix(path.Clean(mount.MountPath), "/var")
		whole := strings.TrimSuffix(mount.MountPath, "/") == serviceAccountDir && mount.SubPath == ""
		if !whole && (within(at, serviceAccountDir) || within(at, ownDir)) {
			return fmt.Errorf("mounts %q, where replicaguard puts its own files: mount a whole projected volume at %s, or nothing", mount.MountPath, serviceAccountDir)
		}
	}
	return nil
}

// checkReferences refuses a variable whose copy on the sidecar would keep a $(NAME), and so cut the operator off.
// The sidecar can fill in the copies that come earlier, and the variables of Services. An envFrom may set any name.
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

func (j *job) checkRoomForSidecar() error {
	w := j.workload
	spec := w.pod.Spec
	switch {
	case spec.OS.Name == corev1.Windows || spec.NodeSelector[corev1.LabelOSStable] == string(corev1.Windows):
		return errors.New("it runs on Windows and the sidecar's image is for Linux: use --via gateway")
	case j.settings.LegacySidecar && spec.RestartPolicy != "" && spec.RestartPolicy != corev1.RestartPolicyAlways:
		return errors.New("its pod is meant to finish, and a legacy sidecar would keep it running for ever: drop --legacy-sidecar on Kubernetes 1.29 or later, or use --via gateway")
	case spec.HostNetwork && (j.settings.Port == 0 || j.settings.AdminPort == 0):
		return errors.New("it uses hostNetwork, so the sidecar's ports open on the node: choose two that are free there with --port and --admin-port")
	}
	for _, c := range w.allContainers() {
		if c.Name == sidecarName || c.Name == preparerName {
			return fmt.Errorf("it has a container of its own named %s, a name that replicaguard needs: rename it", c)
		}
		for _, port := range c.Ports {
			if port.Name == adminPortName {
				return fmt.Errorf("container %s has a port named %s, a name that replicaguard needs: rename it", c, adminPortName)
			}
		}
		switch {
		case c.uses(j.settings.port()):
			return fmt.Errorf("container %s already uses port %d: choose another with --port", c, j.settings.port())
		case c.uses(j.settings.adminPort()):
			return fmt.Errorf("container %s already uses port %d: choose another with --admin-port", c,
				j.settings.adminPort())
		}
	}
	if spec.ShareProcessNamespace || spec.HostPID {
		j.note("the pod's containers see each other's processes, so one that runs as the sidecar's user can read its TLS key")
	}
	return nil
}

// checkTokenVolume makes sure that the sidecar can live on a volume which the pod projects itself.
func (w *workload) checkTokenVolume(name string) error {
	index := slices.IndexFunc(w.pod.Spec.Volumes, func(v volume) bool { return v.Name == name && v.Projected != nil })
	if index < 0 {
		return fmt.Errorf("the volume %q at %s is not projected, so it may hold another account's token than the one that gets the guard's permissions: remove the mount", name, serviceAccountDir)
	}
	projected := w.pod.Spec.Volumes[index].Projected
	if !slices.ContainsFunc(projected.Sources, func(s corev1.VolumeProjection) bool {
		return s.ServiceAccountToken != nil && s.ServiceAccountToken.Path == "token"
	}) {
		return fmt.Errorf("the volume %q at %s projects no service-account token as 'token': add one, or remove the mount", name, serviceAccountDir)
	}
	if mode := projected.DefaultMode; mode != nil && *mode&0o004 == 0 && w.pod.Spec.SecurityContext.FSGroup == nil {
		return fmt.Errorf("the volume %q has mode %#o, which the sidecar's user cannot read: set its defaultMode to 0444", name, *mode)
	}
	return nil
}
