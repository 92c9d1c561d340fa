package inject

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"replicaguard.io/replicaguard/internal/guard"
)

// ownContainers are those that an injection added.
func ownContainers(t *testing.T, injected string) []corev1.Container {
	t.Helper()
	spec := podOf(t, injected).Spec
	own := slices.DeleteFunc(slices.Concat(spec.InitContainers, spec.Containers), func(c corev1.Container) bool {
		return !strings.HasPrefix(c.Name, sidecarName)
	})
	require.NotEmpty(t, own)
	return own
}

// Istio sends every probe and hook but a command through its own proxy, in init containers too.
func TestNoMeshCanRewriteTheSidecarsProbes(t *testing.T) {
	for _, legacy := range []bool{false, true} {
		own := ownContainers(t,
			run(t, sample(t), flags{Settings: guard.Settings{Image: image, AdminPort: 7002, LegacySidecar: legacy}}))
		sidecar := own[len(own)-1]
		assert.Nil(t, sidecar.ReadinessProbe)
		for _, probe := range []*corev1.Probe{sidecar.StartupProbe, sidecar.LivenessProbe} {
			require.NotNil(t, probe.Exec)
			assert.Equal(t, corev1.ProbeHandler{Exec: probe.Exec}, probe.ProbeHandler)
			assert.Contains(t, probe.Exec.Command, "--admin=127.0.0.1:7002")
		}
	}
}

// OpenShift's anyuid refuses a pod in which any container states a profile.
func TestSidecarStatesASeccompProfileOnlyIfTheOperatorHasOne(t *testing.T) {
	stated := func(profile string) string {
		if profile == "" {
			return "securityContext: {}\n"
		}
		return "securityContext: {seccompProfile: {type: " + profile + "}}\n"
	}
	runtimeDefault := &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault}
	for _, test := range []struct {
		pod, container string
		want           *corev1.SeccompProfile
	}{
		{"", "", nil},
		{"Unconfined", "", nil},
		{"", "Unconfined", nil},
		{"RuntimeDefault", "", runtimeDefault},
		{"", "RuntimeDefault", runtimeDefault},
		{"Unconfined", "RuntimeDefault", runtimeDefault},
		// A profile that was made for the operator may deny calls that the sidecar needs.
		{"Localhost, localhostProfile: own.json", "", runtimeDefault},
		{"Localhost, localhostProfile: own.json", "Unconfined", runtimeDefault},
	} {
		input := sample(t, "volumes: []\n", stated(test.pod), "ports:\n", stated(test.container)+"          ports:\n")
		for _, c := range ownContainers(t,
			run(t, input, flags{Settings: guard.Settings{Image: image, LegacySidecar: true}})) {
			assert.Equal(t, test.want, c.SecurityContext.SeccompProfile, "%s, where the pod has %q and the operator %q", c.Name, test.pod, test.container)
		}
	}
}

func TestOnlyTheKeyIsInMemory(t *testing.T) {
	media := map[string]corev1.StorageMedium{}
	for _, v := range podOf(t, run(t, sample(t), withImage)).Spec.Volumes {
		if v.EmptyDir != nil {
			media[v.Name] = v.EmptyDir.Medium
		}
	}
	assert.Equal(t, map[string]corev1.StorageMedium{keyVolume: corev1.StorageMediumMemory, sharedVolume: corev1.StorageMediumDefault}, media)
}

func TestSharedVolumeDoesNotHoldClusterAutoscalerUp(t *testing.T) {
	for stated, want := range map[string]string{
		"other: value":                        sharedVolume,
		evictableAnnotation + ": cache":       "cache," + sharedVolume,
		evictableAnnotation + `: "tmp,cache"`: "tmp,cache," + sharedVolume,
		evictableAnnotation + `: ""`:          "",
	} {
		input := sample(t, "      annotations:\n", "      annotations:\n        "+stated+"\n")
		result, err := runOn([]byte(input), withImage)
		require.NoError(t, err)
		injected := string(result.Output)
		assert.Equal(t, want, podOf(t, injected).Annotations[evictableAnnotation])
		assert.Equal(t, want == "", strings.Contains(strings.Join(result.Notes, "\n"), "Cluster Autoscaler"), stated)
		assert.Equal(t, input, run(t, injected, flags{Reverse: true}))
	}
}

func TestKubeconfigWayNamesTheClientsThatGetNoToken(t *testing.T) {
	result, err := runOn([]byte(sample(t)), flags{Settings: guard.Settings{Image: image, Via: guard.ViaKubeconfig}})
	require.NoError(t, err)
	assert.Regexp(t, `tokenFile \(fabric8, kr8s, the .NET and JavaScript clients\) has no token: drop --via kubeconfig`, strings.Join(result.Notes, "\n"))
}

// The fixes that docs/clients.md gives for an operator that copies from its own pod.
func TestAnOperatorThatCopiesItselfHasAWayIn(t *testing.T) {
	original := podOf(t, sample(t)).Spec.Containers[0]
	for way, options := range everyWay(t) {
		first := podOf(t, run(t, sample(t), options)).Spec.Containers[0]
		assert.Equal(t, options.LegacySidecar, first.Image != original.Image, "%s: whether containers[0] has our image", way)
		if options.Via == guard.ViaKubeconfig && !options.options().NamesGateway() {
			assert.Equal(t, append(slices.Clone(original.Env), corev1.EnvVar{Name: "KUBECONFIG", Value: sharedDir + "/kubeconfig"}), first.Env)
		}
	}
}
