package inject

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"replicaguard.io/replicaguard/internal/cli/manifest"
	"replicaguard.io/replicaguard/internal/policy"
)

const (
	loopback  = "127.0.0.1"
	imageUser = 65532
)

func (j *job) addSidecar(operator string) error {
	w := j.workload
	volumes := []corev1.Volume{
		{Name: keyVolume, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory}}},
		// Not in memory: that folder is sticky, and most nodes then let only the sidecar's user follow its links.
		{Name: sharedVolume, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}},
	}

	token := tokenVolume
	if _, c := w.container(operator); c.ownTokenMount() >= 0 {
		token = c.VolumeMounts[c.ownTokenMount()].Name
		if err := w.checkTokenVolume(token); err != nil {
			return err
		}
	} else {
		volumes = append(volumes, serviceAccountVolume(tokenVolume, "kube-root-ca.crt"))
	}
	if j.Policy != nil {
		volumes = append(volumes, corev1.Volume{Name: policyVolume, VolumeSource: corev1.VolumeSource{
			ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: w.configMapName()}},
		}})
	}

	variables := serverVariables(loopback, strconv.Itoa(int(j.port())))
	mounts := []corev1.VolumeMount{readOnly(sharedVolume, serviceAccountDir), readOnly(token, tokenDir)}
	tokenFile := tokenDir + "/token"
	files := "--write-service-account=" + sharedDir
	if j.via() == ViaKubeconfig {
		variables = []corev1.EnvVar{{Name: kubeconfigVariable, Value: kubeconfigFile}}
		mounts[0].MountPath = sharedDir
		files = "--write-kubeconfig=" + kubeconfigFile
		if token != tokenVolume {
			// The pod's own mount stays where it is, and serves.
			mounts, tokenFile = mounts[:1], serviceAccountDir+"/token"
		}
		j.note("a client that ignores KUBECONFIG silently bypasses the guard, and one that ignores its tokenFile " +
			"(fabric8, kr8s, the .NET and JavaScript clients) has no token: drop --via kubeconfig for those, " +
			"and confirm with 'replicaguard status' that requests arrive")
	}
	if err := w.redirect(operator, variables, mounts); err != nil {
		return err
	}

	base, err := j.baseContainer(operator, token)
	if err != nil {
		return err
	}
	base.Args = []string{"--listen=" + j.listenAddress(), "--cert-dir=" + keyDir, files, "--client-token-file=" + tokenFile}
	if j.LegacySidecar {
		err = j.addLegacy(base, operator)
	} else {
		// The kubelet starts the operator after this one's startup probe, and stops this one last.
		sidecar := j.server(base)
		sidecar.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
		err = w.Add(w.spec("initContainers", manifest.Append), sidecar)
	}
	if err != nil {
		return err
	}
	if err := j.allowEviction(); err != nil {
		return err
	}
	return appendAll(w, w.spec("volumes"), volumes)
}

func (o Options) listenAddress() string { return fmt.Sprintf("%s:%d", loopback, o.port()) }

// baseContainer is what the sidecar and the legacy init container share.
func (j *job) baseContainer(operator, token string) (corev1.Container, error) {
	c := corev1.Container{
		Image: j.Image,
		VolumeMounts: []corev1.VolumeMount{
			readOnly(token, serviceAccountDir),
			readOnly(token, tokenDir),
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
	if _, own := j.workload.container(operator); j.workload.confines(own) {
		c.SecurityContext.SeccompProfile = &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault}
	}
	if user := j.workload.pod.Spec.SecurityContext.RunAsUser; user != nil && *user == 0 {
		// The pod's root would override the image's user, and the kubelet would refuse to start it.
		c.SecurityContext.RunAsUser = new(int64(imageUser))
	}
	var err error
	c.Resources, err = j.resources()
	return c, err
}

// confines reports whether the pod or c states a seccomp profile. The sidecar states one only then:
// the restricted level demands one of every container, and OpenShift's anyuid refuses any.
func (w *workload) confines(c container) bool {
	return slices.ContainsFunc([]securityContext{w.pod.Spec.SecurityContext, c.SecurityContext}, func(s securityContext) bool {
		return s.SeccompProfile.Type != "" && s.SeccompProfile.Type != corev1.SeccompProfileTypeUnconfined
	})
}

func (j *job) server(c corev1.Container) corev1.Container {
	c.Name, c.Env = sidecarName, j.workload.recordVariables()
	c.Args = slices.Concat([]string{"serve"}, c.Args, []string{fmt.Sprintf("--admin-listen=:%d", j.adminPort())})
	for _, namespace := range distinct(j.WatchNamespaces) {
		c.Args = append(c.Args, namespaceFlag+"="+namespace)
	}
	if j.Audit {
		c.Args = append(c.Args, modeFlag+"=audit")
	}
	// An older image refuses --view=auto.
	if j.View != "" && j.View != policy.ViewAuto {
		c.Args = append(c.Args, viewFlag+"="+string(j.View))
	}
	if j.Policy != nil {
		c.Args = append(c.Args, policyFlag+"="+policyDir+"/"+PolicyKey)
		c.VolumeMounts = append(slices.Clone(c.VolumeMounts), readOnly(policyVolume, policyDir))
	}
	c.Ports = []corev1.ContainerPort{{Name: adminPortName, ContainerPort: j.adminPort(), Protocol: corev1.ProtocolTCP}}
	c.StartupProbe, c.LivenessProbe = probes(j.adminPort())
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

// addLegacy does by hand what the kubelet does for a native sidecar.
func (j *job) addLegacy(base corev1.Container, operator string) error {
	w := j.workload
	preparer := base
	preparer.Name = preparerName
	preparer.Args = slices.Concat([]string{"sidecar", "prepare"}, base.Args)
	if err := w.Add(w.spec("initContainers", manifest.Append), preparer); err != nil {
		return err
	}

	// The kubelet starts containers in order and waits for each postStart hook.
	// It stops them all at once, so this one stays until the operator has hung up.
	sidecar := j.server(base)
	sidecar.Lifecycle = &corev1.Lifecycle{PostStart: &corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: waitCommand(j.adminPort())}}}
	grace := int64(corev1.DefaultTerminationGracePeriodSeconds)
	if stated := w.pod.Spec.TerminationGracePeriodSeconds; stated != nil {
		grace = *stated
	}
	sidecar.Args = append(sidecar.Args, "--shutdown-delay=2s", fmt.Sprintf("--shutdown-wait=%ds", grace))
	if err := w.Add(w.spec("containers").At(0), sidecar); err != nil {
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

func (o Options) resources() (corev1.ResourceRequirements, error) {
	requests, err := quantities("--requests", map[string]string{"cpu": "10m", "memory": "64Mi"}, o.Requests)
	if err != nil {
		return corev1.ResourceRequirements{}, err
	}
	limits, err := quantities("--limits", map[string]string{"memory": "256Mi"}, o.Limits)
	for _, name := range slices.Sorted(maps.Keys(limits)) {
		if limit, request := limits[name], requests[name]; limit.Cmp(request) < 0 {
			err = fmt.Errorf("the sidecar's %s limit of %s is below its request of %s: set both --requests and --limits", name, &limit, &request)
		}
	}
	return corev1.ResourceRequirements{Requests: requests, Limits: limits}, err
}

func quantities(flag string, values, overrides map[string]string) (corev1.ResourceList, error) {
	maps.Copy(values, overrides)
	list := corev1.ResourceList{}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if values[name] == "" {
			continue
		}
		quantity, err := resource.ParseQuantity(values[name])
		if err != nil || quantity.Sign() < 0 || !slices.Contains([]string{"cpu", "memory", "ephemeral-storage"}, name) {
			return nil, fmt.Errorf("%s has %q: write it like cpu=50m,memory=128Mi", flag, name+"="+values[name])
		}
		list[corev1.ResourceName(name)] = quantity
	}
	return list, nil
}

func distinct(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }
