//go:build node

package node_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"replicaguard.io/replicaguard/test/cluster"
	"replicaguard.io/replicaguard/test/node"
)

// exits runs a line of replicaguard's, and returns all that it prints.
func (s *scenario) exits(status int, line string) string {
	s.Helper()
	program, err := cluster.Binary(s.Context())
	require.NoError(s, err)
	cmd := command(s.T, program, strings.Fields(line)...)
	output, _ := cmd.CombinedOutput()
	s.Logf("$ replicaguard %s\n%s", line, output)
	require.Equal(s, status, cmd.ProcessState.ExitCode())
	return string(output)
}

// chartOf makes a chart that holds manifests.
func chartOf(t *testing.T, manifests string) string {
	chart := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(chart, "templates"), 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(chart, "templates", "operator.yaml"), []byte(manifests), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(chart, "Chart.yaml"), []byte("{apiVersion: v2, name: operator, version: 1.0.0}"), 0o600))
	return chart
}

// forceReplace returns the flags with which Helm replaces objects whole.
func forceReplace(t *testing.T) []string {
	if strings.HasPrefix(helm(t, "version", "--short"), "v3") {
		return []string{"--force"}
	}
	return []string{"--force-replace", "--server-side=false"}
}

func (s *scenario) assertGuarded() {
	s.Helper()
	s.watchFromScaled()
	s.awaitWrites()
	s.assertCountHeld()
}

func TestFromAFightToProofAndOutAgain(t *testing.T) {
	t.Parallel()
	s := newScenario(t, "restricted")
	named := "operator -n " + s.namespace
	manifests := s.manifests(operator{client: goClient, user: 1000, args: []string{"--in-cluster"}})
	chart := chartOf(t, manifests)
	template := func() string {
		return kubectl(t, "", "get", "deployment", "operator", "-n", s.namespace, "-o", "jsonpath={.spec.template}")
	}
	helm(t, "install", "shop", chart, "-n", s.namespace)
	s.assertFights()

	next := regexp.MustCompile(`replicaguard (install .* --image) IMAGE`).FindStringSubmatch(s.exits(2, "scan -n "+s.namespace))
	require.NotNil(t, next)
	installed := s.exits(0, next[1]+" "+node.GuardImage)
	assert.Equal(t, shared.HasAdmissionPolicies(), strings.Contains(installed, "using --into pods"))
	s.assertGuarded()
	guarded := onlyPod(t, s.namespace)
	assert.Zero(t, statusOf(guarded, manager).RestartCount)
	assert.Len(t, strings.Fields(kubectl(t, "", "get", "events", "-n", s.namespace, "--field-selector", "reason=SuccessfulCreate", "-o", "name")), 2, "pods so far")

	assert.Regexp(t, `(?s)error: .*(ErrImagePull|ImagePullBackOff).*is back as it was`, s.exits(1, "install "+named+" --image "+node.Registry+"/replicaguard:typo"))
	assert.Equal(t, guarded.UID, onlyPod(t, s.namespace).UID)
	s.assertCountHeld()

	s.exits(0, "mode "+named+" pass --for 40s")
	assert.Contains(t, s.exits(0, "status -n "+s.namespace), "paused until")
	s.assertFights()
	s.await("the end of the pause", func() bool { return !strings.Contains(replicaguard(t, "", "status", "-n", s.namespace), "paused") })
	s.awaitWrites()
	s.assertGuarded()

	// A chart with another name for the container, which replaces the whole Deployment.
	renamed := chartOf(t, strings.Replace(manifests, "name: "+manager, "name: renamed", 1))
	helm(t, append([]string{"upgrade", "shop", renamed, "-n", s.namespace}, forceReplace(t)...)...)
	if !shared.HasAdmissionPolicies() {
		assert.Regexp(t, `operator +lost`, s.exits(0, "status -n "+s.namespace))
		s.exits(0, "install "+named)
	}
	kubectl(t, "", "rollout", "status", "deployment/operator", "-n", s.namespace)
	require.Equal(t, "renamed", onlyPod(t, s.namespace).Spec.Containers[0].Name)
	s.awaitWrites()
	s.assertCountHeld()
	s.exits(0, "check -n "+s.namespace)

	assert.Contains(t, s.exits(0, "uninstall "+named), "still needed")
	assert.NotContains(t, template(), "replicaguard-")
	left := kubectl(t, "", "get", "clusterroles,clusterrolebindings,roles,rolebindings,configmaps", "-A", "-l", "app.kubernetes.io/part-of=replicaguard")
	if shared.HasAdmissionPolicies() {
		left += kubectl(t, "", "get", "mutatingadmissionpolicies,mutatingadmissionpolicybindings")
	}
	assert.NotContains(t, left, s.namespace)
	s.watchFromScaled()
	s.assertFights()
}
