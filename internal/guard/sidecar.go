package guard

import (
	"fmt"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
)

const (
	loopback  = "127.0.0.1"
	imageUser = 65532
	// legacyShutdownDelay gives the operator time to open a connection as it stops.
	legacyShutdownDelay = "--shutdown-delay=2s"
)

// podTraits are the facts about a pod that its sidecar depends on.
type podTraits struct {
	// tokenVolume names the volume with the token: the pod's own if it has one.
	tokenVolume string
	// tokenFile is where the operator finds its token.
	tokenFile string
	// seccomp says that the pod or the operator states a seccomp profile.
	seccomp      bool
	runsAsRoot   bool
	graceSeconds int64
	env          []corev1.EnvVar
}

// sidecar is what settings add to a pod. The template's edit and the admission policy are both made from it.
type sidecar struct {
	server corev1.Container
	// initContainer writes the operator's files before a legacy sidecar starts.
	initContainer corev1.Container
	volumes       []corev1.Volume
	// operatorEnv and operatorMounts point the operator at the sidecar.
	operatorEnv    []corev1.EnvVar
	operatorMounts []corev1.VolumeMount
}

func (s Settings) sidecarFor(pod podTraits) (sidecar, error) {
	base, err := s.baseContainer(pod)
	if err != nil {
		return sidecar{}, err
	}
	added := sidecar{
		server:         s.server(base, pod),
		volumes:        s.volumes(pod),
		operatorEnv:    serverVariables(loopback, strconv.Itoa(int(s.port()))),
		operatorMounts: []corev1.VolumeMount{readOnly(sharedVolume, ServiceAccountDir)},
	}
	if s.Via == ViaKubeconfig {
		added.operatorEnv = []corev1.EnvVar{{Name: kubeconfigVariable, Value: kubeconfigFile}}
		added.operatorMounts[0].MountPath = sharedDir
	}
	if within(pod.tokenFile, tokenDir) {
		added.operatorMounts = append(added.operatorMounts, readOnly(pod.tokenVolume, tokenDir))
	}
	if s.LegacySidecar {
		added.initContainer = base
		added.initContainer.Name = initContainerName
		added.initContainer.Args = slices.Concat([]string{"sidecar", "prepare"}, base.Args)
	}
	return added, nil
}

func (s Settings) volumes(pod podTraits) []corev1.Volume {
	emptyDir := func(name string, medium corev1.StorageMedium) corev1.Volume {
		return corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{
			EmptyDir: &corev1.EmptyDirVolumeSource{Medium: medium},
		}}
	}
	volumes := []corev1.Volume{
		emptyDir(keyVolume, corev1.StorageMediumMemory),
		// Not in memory: that folder is sticky, and most nodes then let only the sidecar's user follow its links.
		emptyDir(sharedVolume, corev1.StorageMediumDefault),
	}
	if pod.tokenVolume == tokenVolume {
		volumes = append(volumes, serviceAccountVolume(tokenVolume, clusterCAConfigMap))
	}
	if s.PolicyConfigMap != "" {
		source := corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{}}
		source.ConfigMap.Name = s.PolicyConfigMap
		volumes = append(volumes, corev1.Volume{Name: policyVolume, VolumeSource: source})
	}
	return volumes
}

// baseContainer is what the sidecar and the legacy init container share.
func (s Settings) baseContainer(pod podTraits) (corev1.Container, error) {
	clientFiles := writeAccountArg
	if s.Via == ViaKubeconfig {
		clientFiles = writeKubeconfigArg
	}
	resources, err := s.resources()
	c := corev1.Container{
		Image: s.Image,
		Args: []string{
			fmt.Sprintf("%s=%s:%d", listenFlag, loopback, s.port()), certDirArg, clientFiles,
			tokenFileFlag + "=" + pod.tokenFile,
		},
		Resources: resources,
		VolumeMounts: []corev1.VolumeMount{
			readOnly(pod.tokenVolume, ServiceAccountDir),
			readOnly(pod.tokenVolume, tokenDir),
			{Name: keyVolume, MountPath: keyDir},
			{Name: sharedVolume, MountPath: sharedDir},
		},
		// No user is set, so that OpenShift can assign one; the image has its own.
		SecurityContext: &corev1.SecurityContext{
			RunAsNonRoot:             new(true),
			AllowPrivilegeEscalation: new(false),
			ReadOnlyRootFilesystem:   new(true),
			Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		},
	}
	if pod.seccomp {
		// The restricted level demands a profile of every container, and OpenShift's anyuid refuses any.
		c.SecurityContext.SeccompProfile = &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault}
	}
	if pod.runsAsRoot {
		// The pod's root would override the image's user, and the kubelet would refuse to start it.
		c.SecurityContext.RunAsUser = new(int64(imageUser))
	}
	return c, err
}

func (s Settings) server(c corev1.Container, pod podTraits) corev1.Container {
	c.Name = sidecarName
	c.Env = slices.Concat(pod.env, s.ExtraEnv)
	c.Args = slices.Concat([]string{"serve"}, c.Args, []string{fmt.Sprintf("%s=:%d", adminListenFlag, s.adminPort())})
	for _, namespace := range s.WatchNamespaces {
		c.Args = append(c.Args, namespaceFlag+"="+namespace)
	}
	if s.Audit {
		c.Args = append(c.Args, auditArg)
	}
	if s.View != "" {
		c.Args = append(c.Args, viewFlag+"="+string(s.View))
	}
	if s.PolicyConfigMap != "" {
		c.Args = append(c.Args, policyArg)
		c.VolumeMounts = append(slices.Clone(c.VolumeMounts), readOnly(policyVolume, policyDir))
	}
	c.Ports = []corev1.ContainerPort{{Name: adminPortName, ContainerPort: s.adminPort(), Protocol: corev1.ProtocolTCP}}
	c.StartupProbe, c.LivenessProbe = probes(s.adminPort())

	if s.LegacySidecar {
		// The kubelet starts containers in order and waits for each postStart hook.
		// It stops them all at once, so this one stays until the operator has hung up.
		wait := &corev1.ExecAction{Command: waitCommand(s.adminPort())}
		c.Lifecycle = &corev1.Lifecycle{PostStart: &corev1.LifecycleHandler{Exec: wait}}
		c.Args = append(c.Args, legacyShutdownDelay, fmt.Sprintf("%s=%ds", shutdownWaitFlag, pod.graceSeconds))
	} else {
		// The kubelet starts the operator after this one's startup probe, and stops this one last.
		c.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
	}
	c.Args = append(c.Args, s.ExtraArgs...)
	return c
}

// probes run a command, because a service mesh sends HTTP, TCP and gRPC probes through its own
// proxy, which may start only after the sidecar has passed them. There is no readiness probe:
// an unready pod would take the operator's webhooks down.
func probes(adminPort int32) (startup, liveness *corev1.Probe) {
	// The command gives up before the kubelet does, so that the Event holds its message.
	alive := corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: append(waitCommand(adminPort), "--timeout=10s")}}
	return &corev1.Probe{ProbeHandler: alive, TimeoutSeconds: 20, PeriodSeconds: 1, FailureThreshold: 12},
		&corev1.Probe{ProbeHandler: alive, TimeoutSeconds: 20, PeriodSeconds: 30, FailureThreshold: 3}
}

func waitCommand(adminPort int32) []string {
	return []string{binary, "sidecar", "wait", fmt.Sprintf("--admin=%s:%d", loopback, adminPort)}
}
