package integration

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"replicaguard.io/replicaguard/internal/cli/guards"
	"replicaguard.io/replicaguard/test/cluster"
)

func TestEverySettingAndAnEditedPolicyOutlastChangesAndTheLossOfTheGuard(t *testing.T) {
	t.Parallel()
	eachWay(t, func(t *testing.T, into string) {
		s := newIdleScene(t, operatorManifests("", ""))
		s.install("--into", into, "--image", guardImage, "--audit", "--watch-namespace", s.namespace)
		s.install("--policy", savedAs(t, "policy.yaml", routeForAll))
		edited := strings.Replace(routeForAll, "operator", "autoscaler", 1)
		s.kubectl("patch", "configmap", "operator-replicaguard", "-p", `{"data":{"policy.yaml":`+asJSON(t, edited)+`}}`)
		assert.Contains(t, s.install("--limits", "cpu=500m", "--dry-run"), "--limits: (unset) -> cpu=500m\nSettings:")
		s.install("--limits", "cpu=500m")
		objects := tracesIn(t, s.namespace)

		s.loseGuard(into)
		row := rowIn(t, s.namespace)
		require.Equal(t, guards.Lost, row.State)
		assert.Equal(t, "replicaguard install operator -n "+s.namespace, row.Commands[0])
		s.install()

		assert.Contains(t, runAsAdmin(t, "status", "operator", "-n", s.namespace).stdout,
			"--policy policy.yaml --audit --watch-namespace "+s.namespace+" --limits cpu=500m\n")
		assert.Regexp(t, `--namespace=`+s.namespace+`","--mode=audit","--policy=.*"cpu":"500m","memory":"256Mi"`,
			asJSON(t, s.pod().Spec))
		assert.Equal(t, edited,
			s.kubectl("get", "configmap", "operator-replicaguard", "-o", `jsonpath={.data.policy\.yaml}`))
		assert.Equal(t, objects, tracesIn(t, s.namespace))
		assert.NotContains(t, strings.Join(objects, " "), "clusterrole")
		assert.Equal(t, into == intoTemplate, strings.Contains(asJSON(t, s.operator().Spec), "replicaguard"))
	})
}

func TestAnOperatorThatEditsItsOwnSettingsGainsNoBinding(t *testing.T) {
	t.Parallel()
	eachWay(t, func(t *testing.T, into string) {
		s, other := newIdleScene(t, operatorManifests("", "")), newNamespace(t)
		s.install("--into", into, "--image", guardImage, "--watch-namespace", s.namespace)
		role := "replicaguard:" + s.namespace + ":operator"
		bindings := func() []string {
			all := s.kubectl("get", "rolebindings,clusterrolebindings", "-A", "--field-selector", "metadata.name="+role,
				"-o", "jsonpath={range .items[*]}{.kind}/{.metadata.namespace} {end}")
			return strings.Fields(all)
		}
		for argument, saved := range map[string]string{`"--log-level=info"`: "[]",
			`"--namespace=` + other + `"`: `["` + other + `"]`} {
			s.kubectl("annotate", "role", role+":record", "--overwrite",
				`replicaguard.io/settings={"into":"`+into+`","image":"`+guardImage+`","watchNamespaces":`+saved+`}`)
			if into == intoTemplate {
				s.editTemplate(`"--namespace=`+s.namespace+`"`, argument)
			} else {
				s.loseGuard(into)
			}
			assert.Contains(t, s.install(), "but it is bound in "+s.namespace+", so that stays")
			assert.Equal(t, []string{"RoleBinding/" + s.namespace}, bindings())
			assert.Contains(t, asJSON(t, s.pod().Spec), "--namespace="+s.namespace)
		}

		both := "--watch-namespace=" + min(s.namespace, other) + "," + max(s.namespace, other)
		s.install(both)
		kubectl(t, shared(t).Kubeconfig, "delete", "rolebinding", role, "-n", other)
		s.assertLost("a binding is missing")
		assert.Contains(t, rowIn(t, s.namespace).Commands[0], both)
		assert.Contains(t, s.exits(1, "install", "operator"), both)

		s.kubectl("delete", "rolebinding", role)
		assert.Contains(t, s.exits(1, "install", "operator"), "give --watch-namespace")
		s.install("--watch-namespace=")
		assert.Equal(t, []string{"ClusterRoleBinding/"}, bindings())
	})
}

func TestALostGuardNeverComesBackWithTheDefaultsInSilence(t *testing.T) {
	t.Parallel()
	s := newIdleScene(t, operatorManifests("", ""))
	s.install("--into", intoTemplate, "--image", guardImage, "--policy", savedAs(t, "policy.yaml", routeForAll))
	s.loseGuard(intoTemplate)
	s.kubectl("delete", "configmap", "operator-replicaguard")
	assert.Contains(t, s.exits(1, "install", "operator"), "operator-replicaguard, which is gone; give --policy")

	s.kubectl("annotate", "role", "replicaguard:"+s.namespace+":operator:record", "replicaguard.io/settings-")
	assert.Contains(t, s.exits(1, "install", "operator", "--image", guardImage), "no copy of its settings is left")
	assert.NotContains(t, tracesIn(t, s.namespace), "a pod template")
	output := s.install("--into", intoTemplate, "--image", guardImage, "--audit")
	assert.Contains(t, output, "warning: the lost guard's settings are gone")

	// A helm upgrade without the post-renderer leaves only the record.
	role := "replicaguard:" + s.namespace + ":operator"
	s.loseGuard(intoTemplate)
	s.kubectl("delete", "clusterrole,clusterrolebinding,role,rolebinding", role, role+":record", "--ignore-not-found")
	s.assertLost("the sidecar is gone")
	assert.Contains(t, s.exits(1, "install", "operator", "--image", guardImage, "--audit"), "give --watch-namespace")
	s.kubectl("patch", "configmap", "operator-replicaguard-record", "-p", `{"data":{"installing":"now"}}`)
	s.kubectl("patch", "deployment", "operator", "-p",
		`{"spec":{"template":{"spec":{"volumes":[{"name":"replicaguard-shared","emptyDir":{}}]}}}}`)
	assert.Contains(t, s.exits(0, "install", "--all", "--image", guardImage), "it has no guard that has worked")
	assert.Contains(t, s.exits(1, "install", "operator", "--image", guardImage), "give --watch-namespace")
	s.install("--image", guardImage, "--reset")
	s.assertWhole()
}

func TestInstallUpgradesReleasedManifestsAndKeepsTheirSettings(t *testing.T) {
	t.Parallel()
	for name, kept := range map[string]string{
		"4401406/legacy": "--legacy-sidecar\n",
		"afc396e/configured": "--via kubeconfig --legacy-sidecar --policy policy.yaml --audit --view asked " +
			"--watch-namespace",
	} {
		namespace := newNamespace(t)
		newAccount(t, namespace, "operator")
		manifests, err := cluster.ReleasedManifests(t.Context(), name, namespace, "example.com/replicaguard:v0")
		require.NoError(t, err)
		kubectlOn(t, strings.ReplaceAll(manifests, "shop", namespace), "apply")
		runPods(t, namespace)
		s := idleScene{t, namespace}

		output := s.install("--image", guardImage)

		assert.Contains(t, output, "--into template --image "+guardImage+" --container manager "+kept)
		assert.Equal(t, 1, strings.Count(output, " -> "), "only the image changes:\n%s", output)
		assert.NotNil(t, s.pod().Spec.Containers[0].StartupProbe.Exec)
		assert.Contains(t, s.install(), "deployment/operator unchanged")
	}
}
