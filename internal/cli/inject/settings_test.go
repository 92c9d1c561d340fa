package inject

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"replicaguard.io/replicaguard/internal/guard"
)

func configured() flags {
	return flags{Policy: []byte(testPolicy), Settings: guard.Settings{
		Image: image, Via: guard.ViaKubeconfig, LegacySidecar: true, Audit: true, View: "live",
		WatchNamespaces: []string{"a", "b"}, Port: 7001, AdminPort: 7002,
		Requests: map[string]string{"cpu": ""}, Limits: map[string]string{"memory": "1Gi"},
	}}
}

func TestAFlagChangesOnlyWhatItNames(t *testing.T) {
	injected := run(t, sample(t), configured())
	for flag, change := range map[string]func(*flags){
		"image":           func(o *flags) { o.Image = image + ".1" },
		"via":             func(o *flags) { o.Via = "" },
		"legacy-sidecar":  func(o *flags) { o.LegacySidecar = false },
		"policy":          func(o *flags) { o.Policy = nil },
		"audit":           func(o *flags) { o.Audit = false },
		"view":            func(o *flags) { o.View = "asked" },
		"watch-namespace": func(o *flags) { o.WatchNamespaces = nil },
		"port":            func(o *flags) { o.Port = 0 },
		"admin-port":      func(o *flags) { o.AdminPort = 7003 },
		"requests":        func(o *flags) { o.Requests = nil },
	} {
		want, alone := configured(), flags{Named: []string{flag}}
		change(&want)
		change(&alone)
		assert.Equal(t, run(t, sample(t), want), run(t, injected, alone), flag)
	}
	assert.Equal(t, injected, run(t, injected, flags{}))
	assert.Equal(t, run(t, sample(t), withImage), run(t, injected, flags{Reset: true}))
}

func TestLimitsMergeByKey(t *testing.T) {
	limited := flags{Settings: guard.Settings{Limits: map[string]string{"cpu": "0.5"}}}
	limits := podOf(t, run(t, run(t, sample(t), configured()), limited)).Spec.Containers[0].Resources.Limits
	assert.Equal(t, "500m 1Gi", limits.Cpu().String()+" "+limits.Memory().String())
}

func TestAnEditedPolicyStaysAndOneThatIsNotInTheInputStaysMounted(t *testing.T) {
	edited := strings.Replace(run(t, sample(t), configured()), "zero: operator", "zero: auto # edited", 1)
	assert.Equal(t, edited, run(t, edited, withImage))
	assert.Contains(t, run(t, edited, flags{Output: OutputResources}), "zero: auto # edited")

	alone := edited[:strings.LastIndex(edited, "---\n")]
	assert.Equal(t, alone, run(t, alone, withImage))
}

func TestAddedArgumentsAndVariablesAreCarriedOver(t *testing.T) {
	edited := strings.NewReplacer(
		"- serve\n", "- serve\n            - --log-level\n            - debug\n            - -n\n            - shop\n",
		"- name: REPLICAGUARD_RECORD\n",
		"- {name: HTTPS_PROXY, value: mine}\n            - name: REPLICAGUARD_RECORD\n",
	).Replace(run(t, sample(t), withImage))

	upgraded := run(t, edited, flags{Settings: guard.Settings{Audit: true}})

	sidecar := podOf(t, upgraded).Spec.InitContainers[0]
	assert.Contains(t, strings.Join(sidecar.Args, " "), "--namespace=shop --mode=audit --log-level debug")
	assert.Contains(t, sidecar.Env, corev1.EnvVar{Name: "HTTPS_PROXY", Value: "mine"})
	assert.NotRegexp(t, "debug|mine", run(t, upgraded, flags{Reset: true}))
}

func TestACopiedVariableFollowsTheOperatorUntilItIsEdited(t *testing.T) {
	injected := run(t, sample(t), withImage)
	proxied := run(t, strings.Replace(injected, "LEVEL", "HTTPS_PROXY", 1), flags{})
	require.Equal(t, proxied, run(t, proxied, flags{}))
	assert.Equal(t, injected, run(t, strings.Replace(proxied, "HTTPS_PROXY", "LEVEL", 1), flags{}))

	at := strings.LastIndex(proxied, "name: HTTPS_PROXY")
	edited := proxied[:at] + strings.Replace(proxied[at:], "value: ", "value: mine-", 1)
	for range 2 {
		edited = run(t, edited, flags{})
		assert.Contains(t, edited, "mine-")
	}
}

func TestAReferenceThatTheSidecarCannotFillInIsRefused(t *testing.T) {
	refer := func(text string) string {
		const indent = "\n            - "
		require.Contains(t, text, "env:"+indent)
		return strings.Replace(text, "env:"+indent, "env:"+indent+`{name: HTTPS_PROXY, value: "$(LEVEL)"}`+indent, 1)
	}
	_, err := runOn([]byte(refer(sample(t))), withImage)
	assert.ErrorContains(t, err, "has $(LEVEL) in HTTPS_PROXY")

	run(t, refer(sample(t)), flags{Settings: guard.Settings{Via: guard.ViaGateway}})
	overridden := &guard.Settings{Image: image, ExtraEnv: []corev1.EnvVar{{Name: "HTTPS_PROXY", Value: "mine"}}}
	run(t, refer(sample(t)), flags{Current: overridden})
}

func TestAnEditThatWouldBeLostIsNamedAndNeedsReset(t *testing.T) {
	injected := run(t, sample(t), withImage)
	for want, edit := range map[string][2]string{
		"imagePullPolicy of container replicaguard": {"restartPolicy: Always", "imagePullPolicy: Never"},
		"securityContext.runAsUser of container":    {"runAsNonRoot: true", "runAsUser: 7"},
		"livenessProbe.periodSeconds of container":  {"periodSeconds: 30", "periodSeconds: 5"},
		"volumeMounts[/data] of container":          {"mountPath: " + sharedDir, "mountPath: /data"},
		"emptyDir.sizeLimit of volume":              {"medium: Memory", "sizeLimit: 1Mi"},
	} {
		require.Contains(t, injected, edit[0])
		edited := strings.Replace(injected, edit[0], edit[1], 1)
		_, err := runOn([]byte(edited), withImage)
		assert.ErrorContains(t, err, want)
		assert.Equal(t, injected, run(t, edited, flags{Reset: true}))
	}
}

func TestAGatewayStaysUntilAFlagEndsIt(t *testing.T) {
	sidecar, gateway := run(t, sample(t), withImage), flags{Settings: guard.Settings{Gateway: "guard.example"}}
	redirected := run(t, sidecar, gateway)
	assert.Equal(t, run(t, sample(t), gateway), redirected)
	assert.Equal(t, redirected, run(t, redirected, withImage))

	unset := withImage
	unset.Named = []string{"gateway"}
	assert.Equal(t, sidecar, run(t, redirected, unset))

	_, err := runOn([]byte(run(t, sample(t), configured())), gateway)
	assert.ErrorContains(t, err, "--policy policy.yaml --audit")
}
