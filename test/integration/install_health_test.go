package integration

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"replicaguard.io/replicaguard/internal/cli/guards"
	"replicaguard.io/replicaguard/internal/guard"
	"replicaguard.io/replicaguard/test/cluster"
)

// assertLost checks that status and check give one answer.
func (s idleScene) assertLost(cause string) {
	s.Helper()
	eventually(s, func(collect *assert.CollectT) {
		row := rowIn(s, s.namespace)
		assert.Equal(collect, guards.Lost, row.State, cause)
		assert.Contains(collect, row.Cause, cause)
	})
	assert.Regexp(s, `state +failed +lost: .*`+cause, s.exits(2, "check"))
}

func (s idleScene) assertWhole() {
	s.Helper()
	assert.Empty(s, guard.MissingPart(s.pod().Spec))
	assert.NotEqual(s, guards.Lost, rowIn(s, s.namespace).State)
}

func TestAHalfRevertedTemplateIsLostAndInstallMendsIt(t *testing.T) {
	t.Parallel()
	s := newIdleScene(t, operatorManifests("", ""))
	original := asJSON(t, s.operator().Spec.Template)
	s.install("--into", intoTemplate, "--image", guardImage, "--audit", "--legacy-sidecar")
	whole := asJSON(t, s.operator().Spec.Template)
	remove := func(paths ...string) {
		var operations []string
		for _, path := range paths {
			operations = append(operations, `{"op":"remove","path":"/spec/template/spec/`+path+`"}`)
		}
		s.patchTemplate(operations...)
	}
	allButVariables := []string{"containers/1/volumeMounts", "containers/0", "initContainers", "volumes"}
	for _, test := range []struct {
		cause   string
		removed []string
	}{
		{"the sidecar is gone", []string{"containers/0"}},
		{"the sidecar is gone", allButVariables},
		{"init container is gone", []string{"initContainers"}},
		{"variable KUBERNETES_SERVICE_HOST is gone", []string{"containers/1/env"}},
		{"mount of the sidecar's files is gone", []string{"containers/1/volumeMounts"}},
		{"mount of its token is gone", []string{"containers/1/volumeMounts/1"}},
	} {
		remove(test.removed...)
		s.assertLost(test.cause)
		s.install()
		assert.Equal(t, whole, asJSON(t, s.operator().Spec.Template), test.cause)
	}

	s.kubectl("patch", "clusterrolebinding", "replicaguard:"+s.namespace+":operator", "--type=json", "-p",
		`[{"op":"replace","path":"/subjects/0/name","value":"former"}]`)
	s.assertLost("a binding is missing")
	s.kubectl("delete", "clusterrolebinding", "replicaguard:"+s.namespace+":operator")
	s.assertLost("a binding is missing")
	remove(allButVariables...)
	s.exits(0, "uninstall", "operator")
	assert.Equal(t, original, asJSON(t, s.operator().Spec.Template))
	assert.Empty(t, tracesIn(t, s.namespace))
}

func TestAnAdmissionPolicyThatNoLongerMatchesIsLostAndInstallMendsIt(t *testing.T) {
	t.Parallel()
	s := newIdleScene(t, operatorManifests("", ""))
	if !s.requireAdmission() {
		return
	}
	s.install("--image", guardImage)

	s.kubectl("delete", "mutatingadmissionpolicybindings", s.admissionName())
	s.assertLost("the binding of its admission policy is gone")
	assert.Contains(t, s.install(), "deployment/operator unchanged", "its pod has the sidecar still")

	s.kubectl("patch", "mutatingadmissionpolicies", s.admissionName(), "--type=json", "-p",
		`[{"op":"replace","path":"/spec/matchConditions/1/expression","value":"false"}]`)
	s.assertLost("a new pod would get no sidecar")
	s.install()
	s.assertWhole()

	newAccount(t, s.namespace, "renamed", cluster.Rule("apps", "deployments", "get,update"))
	s.editTemplate(`"operator","serviceAccount":"operator"`, `"renamed","serviceAccount":"renamed"`)
	s.assertLost("service account is now " + s.namespace + "/renamed")
	s.install()
	s.assertWhole()

	s.editTemplate(`"name":"manager"`, `"name":"manager","args":["--master=remote"]`)
	s.assertLost("is started with --master")
}

func TestWhatOutlivesAWorkloadIsReportedAndUninstallDeletesIt(t *testing.T) {
	t.Parallel()
	s, other := newIdleScene(t, operatorManifests("", "")), newIdleScene(t, operatorManifests("", ""))
	s.install("--image", guardImage)
	other.install("--image", guardImage)
	others := tracesIn(t, other.namespace)
	s.kubectl("delete", "deployment", "operator")
	s.assertLost("its workload is gone, and these are left: ")
	assert.Contains(t, rowIn(t, s.namespace).Cause, "clusterrole/replicaguard:"+s.namespace)

	tenant := newAccount(t, s.namespace, "tenant", allRights)
	if shared(t).HasAdmissionPolicies() {
		assert.Contains(t, s.exits(1, "uninstall", "operator", "--as", tenant.User()), "an admission policy adds")
		s.kubectl("annotate", "role", "replicaguard:"+s.namespace+":operator:record", "replicaguard.io/settings-")
		assert.Contains(t, s.exits(0, "uninstall", "operator", "--dry-run", "--as", tenant.User()),
			"you may not list admission policies")
	}
	assert.Contains(t, s.exits(0, "uninstall", "operator", "--as", tenant.User()), "you may not list ClusterRoles")
	s.exits(0, "uninstall", "--all")
	assert.Empty(t, tracesIn(t, s.namespace))
	require.Equal(t, others, tracesIn(t, other.namespace))

	other.kubectl("delete", "namespace", other.namespace, "--wait=false")
	eventually(t, func(collect *assert.CollectT) { assert.Empty(collect, tracesIn(t, other.namespace)) })
}

func TestAnOperatorThatHasLostItsGatewayIsReported(t *testing.T) {
	t.Parallel()
	s := newIdleScene(t, operatorManifests("", ""))
	s.install("--gateway", "guard.example", "--gateway-ca-file", shared(t).CAFile)
	assert.Contains(t, s.exits(1, "status"), "found no sidecar or gateway")

	s.loseGuard(intoTemplate)
	s.assertLost("no longer points at a gateway")
}
