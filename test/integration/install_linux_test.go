package integration

import (
	"context"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"replicaguard.io/replicaguard/internal/cli/guards"
	"replicaguard.io/replicaguard/internal/evidence"
	"replicaguard.io/replicaguard/test/podrunner"
)

func TestInstallEndsAFightInOneRestartAndUninstallLeavesNothing(t *testing.T) {
	t.Parallel()
	eachWay(t, func(t *testing.T, into string) {
		s := newRunningOperator(t)
		before := s.snapshot()
		require.True(t, s.resets(), "the control")

		assert.Regexp(t, `deployment/operator (patched|restarted) \(dry run\)`, s.install("--dry-run", "--into", into))
		assert.Equal(t, before, s.snapshot())

		assert.Contains(t, s.install("--into", into), "is guarded: the API server has answered")
		assert.False(t, s.resets())
		assert.Equal(t, 2, s.starts())
		assert.Equal(t, guards.Guarded, s.row().State)
		s.exits(0, "check")

		installed, generation := s.snapshot(), s.operator().Generation
		assert.NotRegexp(t, "created|configured|patched|restarted", s.exits(0, "install", "operator"))
		assert.Equal(t, generation, s.operator().Generation)

		assert.Contains(t, s.exits(0, "uninstall", "operator", "--dry-run"), "deleted (dry run)")
		assert.Equal(t, installed, s.snapshot())

		assert.Contains(t, s.exits(0, "uninstall", "operator"), "warning: the guard is still needed")
		assert.Equal(t, before, s.snapshot())
		assert.True(t, s.resets())
		assert.Contains(t, s.exits(0, "uninstall", "operator"), "nothing to remove")
	})
}

func TestAnUpgradeKeepsTheSettingsAndTheEvidence(t *testing.T) {
	t.Parallel()
	s := newRunningOperator(t)
	assert.Contains(t, s.install("--audit", "--policy", savedAs(t, "policy.yaml", routeForAll)), "has a guard in audit mode")
	require.True(t, s.resets())

	s.exits(0, "install", "--all", "--image", nextGuardImage)
	assert.Contains(t, strings.Join(s.snapshot(), "\n"), nextGuardImage)
	assert.Contains(t, strings.Join(s.snapshot(), "\n"), "zero: operator")
	row := s.row()
	assert.Equal(t, guards.Audit, row.State)
	assert.Equal(t, evidence.StillNeeded, row.Verdict, "from the write that the old pod saw")
	s.exits(0, "mode", "operator", "enforce")
	s.exits(0, "mode", "operator", "resume")
	assert.Equal(t, guards.Audit, s.row().State)

	s.exits(0, "install", "operator", "--reset", "--watch-namespace", s.namespace)
	assert.NotRegexp(t, "ClusterRole|zero: operator", strings.Join(s.snapshot(), "\n"), "objects of the old settings")
	assert.False(t, s.resets())
}

func TestInstallRollsBackAnImageThatCannotBePulled(t *testing.T) {
	t.Parallel()
	s := newRunningOperator(t)
	before := s.snapshot()
	output := s.exits(1, "install", "operator", "--image", missingImage, "--policy", savedAs(t, "policy.yaml", routeForAll))
	assert.Regexp(t, `error: container replicaguard\S* of pod \S+ is in ImagePullBackOff: .*`+missingImage, output)
	assert.Contains(t, output, "is back as it was")
	assert.Equal(t, before, s.snapshot())
	assert.Equal(t, 1, s.starts(), "the operator never stopped")
}

func TestAFailedChangeOfSettingsPutsTheOldOnesBack(t *testing.T) {
	t.Parallel()
	eachWay(t, func(t *testing.T, into string) {
		s := newRunningOperator(t)
		s.install("--into", into, "--policy", savedAs(t, "policy.yaml", routeForAll))
		before := s.snapshot()
		other := savedAs(t, "policy.yaml", strings.Replace(routeForAll, "operator", "autoscaler", 1))
		cmd, finish := s.startUntil("does not start", "install", "operator", "--image", missingImage, "--policy",
			other, "--watch-namespace", s.namespace)
		require.NotEqual(t, before, s.snapshot())
		require.NoError(t, cmd.Process.Signal(os.Interrupt))
		assert.Contains(t, finish(), "error: the install was interrupted")
		assert.Equal(t, before, s.snapshot())
		assert.False(t, s.resets())
	})
}

func TestAKilledInstallCanBeFinishedOrUndone(t *testing.T) {
	t.Parallel()
	s := newRunningOperator(t)
	before := s.snapshot()
	kill := func() {
		cmd, finish := s.startUntil("does not start", "install", "operator", "--image", missingImage)
		require.NoError(t, cmd.Process.Kill())
		finish()
	}
	kill()
	assert.Equal(t, guards.CannotStart, s.row().State)
	assert.Contains(t, s.exits(2, "check"), "replicaguard install operator")
	s.exits(0, "uninstall", "operator")
	assert.Equal(t, before, s.snapshot())

	kill()
	assert.Contains(t, s.exits(1, "install", "operator", "--image", missingImage, "--timeout", "3s"), "the --timeout of 3s ran out")
	assert.Equal(t, before, s.snapshot(), "a second failure goes back to before the first")

	kill()
	s.install()
	assert.False(t, s.resets())
	assert.Empty(t, s.kubectl("get", "configmap", "operator-replicaguard-record", "-o", "jsonpath={.data.installing}"))
}

func TestAFailedUpgradeKeepsAGuardWhoseInstallWasKilledAndThatWorks(t *testing.T) {
	t.Parallel()
	s := newRunningOperator(t)
	cmd, finish := s.startUntil("patched", "install", "operator", "--image", guardImage, "--into", "template")
	require.NoError(t, cmd.Process.Kill())
	finish()
	require.False(t, s.resets())
	eventually(t, func(collect *assert.CollectT) {
		assert.Contains(collect, s.kubectl("get", "configmap", "operator-replicaguard-record", "-o", "jsonpath={.data}"), "answered")
	})
	before := s.snapshot()
	s.exits(1, "install", "operator", "--image", missingImage, "--timeout", "3s")
	assert.Equal(t, before, s.snapshot())
	assert.False(t, s.resets())
}

// Argo CD and Flux do this when they correct drift.
func TestAChangeThatIsRevertedIsNoSuccess(t *testing.T) {
	t.Parallel()
	s := newRunningOperator(t)
	s.install("--into", "template")
	before, template := s.snapshot(), s.kubectl("get", "deployment", "operator", "-o", "jsonpath={.spec.template}")
	for want, args := range map[string][]string{
		"something has undone the change":  {"install", "operator", "--image", nextGuardImage},
		"something has put the guard back": {"uninstall", "operator"},
	} {
		// That holds the rollout open.
		s.kubectl("patch", "deployment", "operator", "-p", `{"spec":{"minReadySeconds":300}}`)
		_, finish := s.startUntil("Waiting", args...)
		s.kubectl("patch", "deployment", "operator", "--type=json", "-p",
			`[{"op":"replace","path":"/spec/template","value":`+template+`},{"op":"replace","path":"/spec/minReadySeconds","value":0}]`)
		assert.Contains(t, finish(), want)
		assert.Equal(t, before, s.snapshot())
	}
}

func TestObjectsStayWhilePodsNeedThem(t *testing.T) {
	t.Parallel()
	s := newRunningOperator(t)
	before := s.snapshot()
	s.install("--policy", savedAs(t, "policy.yaml", routeForAll))
	s.kubectl("rollout", "pause", "deployment/operator")
	assert.Contains(t, s.install("--policy=", "--audit", "--wait=false"),
		"the old pods still need configmap/operator-replicaguard")
	assert.Contains(t, s.install("--wait=false"), "the old pods still need configmap/operator-replicaguard")
	assert.Contains(t, s.exits(0, "uninstall", "operator", "--wait=false"), "objects stay")
	assert.Contains(t, strings.Join(s.snapshot(), "\n"), "zero: operator")

	s.kubectl("rollout", "resume", "deployment/operator")
	s.exits(0, "uninstall", "operator")
	assert.Equal(t, before, s.snapshot())
}

// A StatefulSet replaces its pod before the new one is ready, and then waits for that one for ever.
func TestInstallRollsAStatefulSetBack(t *testing.T) {
	t.Parallel()
	s := newLiveScene(t, nil)
	asStatefulSet := strings.NewReplacer("kind: Deployment", "kind: StatefulSet", "  selector:", "  serviceName: operator\n  selector:")
	s.deploy(asStatefulSet.Replace(operatorManifests("", quickOperator)))
	before := s.snapshot()
	cmd, finish := s.startUntil("does not start", "install", "sts/operator", "--image", missingImage)
	require.NoError(t, cmd.Process.Signal(os.Interrupt))
	assert.Contains(t, finish(), "is back as it was")
	assert.Equal(t, before, s.snapshot())
	require.True(t, s.resets())

	s.exits(0, "install", "statefulset/operator", "--image", guardImage)
	assert.False(t, s.resets())
}

func TestAnOperatorThatBypassesItsSidecarIsFoundOut(t *testing.T) {
	t.Parallel()
	s := newRunningOperator(t)
	before := s.snapshot()
	// Its client ignores KUBECONFIG.
	cmd, finish := s.startUntil("no request of the operator has come through the guard", "install", "operator", "--image", guardImage, "--via", "kubeconfig")
	assert.Equal(t, guards.Starting, s.row().State)
	pod := admittedPod(t, s.namespace, "app=operator")
	s.kubectl("patch", "pod", pod.Name, "--subresource", "status", "-p", `{"status":{"conditions":[{"type":"Ready","lastTransitionTime":"2020-01-01T00:00:00Z"}]}}`)
	assert.Equal(t, guards.Bypassed, s.row().State)
	assert.Contains(t, s.exits(2, "check"), "none of its requests has come through the guard")

	require.NoError(t, cmd.Process.Signal(os.Interrupt))
	finish()
	assert.Equal(t, before, s.snapshot())
}

func TestModeSwitchesWithNoRestartAndSwitchesBack(t *testing.T) {
	t.Parallel()
	s := newRunningOperator(t)
	s.install()
	assert.Contains(t, s.exits(0, "mode", "operator", "pass"), "confirmed by 1 pod")
	assert.True(t, s.resets())
	assert.Regexp(t, `operator +paused until 20\S+Z +sidecar`, s.exits(0, "status"))

	require.NoError(t, s.onlyPod().Restart(t.Context(), "replicaguard"))
	s.awaitState(guards.Paused)
	assert.Contains(t, s.exits(0, "mode", "operator", "resume"), "follows its own settings, confirmed by 1 pod")
	assert.Equal(t, guards.Guarded, s.row().State)
	assert.False(t, s.resets())

	s.exits(0, "mode", "operator", "audit", "--for", "4s")
	s.awaitState(guards.Guarded)
	assert.False(t, s.resets())
	assert.Equal(t, 2, s.starts())
}

func TestAGuardOfTheFirstReleaseWorksWithoutARecordAndGainsOne(t *testing.T) {
	t.Parallel()
	s := newLiveScene(t, nil)
	s.deploy(strings.Replace(s.released(t, releasedWays(t)[0]), "runAsUser: 1000", "runAsUser: 65532", 1))
	assert.False(t, s.resets())
	assert.Equal(t, guards.Guarded, s.row().State)
	assert.Contains(t, s.exits(0, "check"), "it keeps no record")
	assert.Contains(t, s.exits(1, "mode", "operator", "pass"), "keeps no record")

	assert.Contains(t, s.exits(0, "install", "operator", "--image", nextGuardImage), "manifests that kubectl-client-side-apply applied")
	s.exits(0, "mode", "operator", "pass")
	assert.True(t, s.resets())

	// That keeps the old pod running.
	s.kubectl("patch", "deployment", "operator", "-p", `{"spec":{"minReadySeconds":300}}`)
	assert.Contains(t, s.exits(0, "uninstall", "--all", "--wait=false"), "objects stay")
	s.kubectl("patch", "deployment", "operator", "-p", `{"spec":{"minReadySeconds":0}}`)
	s.exits(0, "uninstall", "--all")
	require.Len(t, s.snapshot(), 1)
	assert.NotContains(t, s.snapshot()[0], "replicaguard")
}

func TestInstallModeAndUninstallWithAGateway(t *testing.T) {
	t.Parallel()
	home := restrictedNamespace(t)
	gateway := runPodsIn(t, home, nil)
	s := newLiveScene(t, map[string]podrunner.Dialer{"replicaguard." + home + ".svc:443": func(ctx context.Context) (net.Conn, error) {
		pods, _ := gateway.Running()
		return pods[0].Dial(ctx, 6444)
	}})
	host := s.applyGateway(t, home, "--set", "replicas=1")
	s.deploy(operatorManifests("", quickOperator))
	kubectl(t, shared(t).Kubeconfig, "rollout", "status", "deployment/replicaguard", "-n", home)
	eventually(t, func(collect *assert.CollectT) { assert.Equal(collect, guards.Bypassed, rowIn(t, home).State) })
	before := s.snapshot()

	elsewhere := idleOperator(t, operatorManifests("", "env: [{name: KUBERNETES_SERVICE_HOST, value: 127.0.0.9}]"))
	assert.Contains(t, runAsAdmin(t, "mode", "operator", "pass", "-n", elsewhere).stderr, "has no guard")

	assert.Contains(t, s.exits(0, "install", "operator", "--gateway", host), "is guarded")
	assert.False(t, s.resets())
	assert.Equal(t, guards.Guarded, rowIn(t, home).State)
	s.exits(0, "mode", "operator", "pass")
	assert.True(t, s.resets())
	assert.Equal(t, guards.Paused, rowIn(t, home).State)
	s.exits(0, "mode", "operator", "resume")

	s.kubectl("patch", "deployment", "operator", "--type=json", "-p",
		`[{"op":"replace","path":"/spec/template/spec/containers/0/args/0","value":"--in-cluster=false"}]`)
	before[0] = strings.Replace(before[0], "--in-cluster", "--in-cluster=false", 1)
	assert.Contains(t, s.exits(0, "install", "operator", "--via", "kubeconfig"), "is guarded")
	assert.NotContains(t, strings.Join(s.snapshot(), "\n"), "KUBERNETES_SERVICE_HOST")
	assert.False(t, s.resets())
	assert.Equal(t, guards.Guarded, rowIn(t, home).State)
	s.kubectl("patch", "configmap", "replicaguard-ca", "-p", `{"data":{"ca.crt":`+asJSON(t, string(shared(t).CA.PEM))+`}}`)
	assert.Regexp(t, "certificate +failed .*deployment/operator in ", runAsAdmin(t, "check", "-n", home).stdout)

	s.exits(0, "uninstall", "operator")
	assert.Equal(t, before, s.snapshot())
	assert.Equal(t, "replicaguard", rowIn(t, home).Name, "only the gateway is left to list")
	assert.Contains(t, runAsAdmin(t, "uninstall", "replicaguard", "-n", home).stderr, "is a gateway")
	assert.Contains(t, runAsAdmin(t, "uninstall", "--all", "-n", home).stdout, "Found no guard to change")
}
