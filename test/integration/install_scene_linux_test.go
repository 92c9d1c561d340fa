package integration

import (
	"bufio"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"replicaguard.io/replicaguard/internal/cli/guards"
	"replicaguard.io/replicaguard/test/podrunner"
)

const (
	nextGuardImage   = "example.com/replicaguard:v2"
	fixedClientImage = "example.com/operator:v2"
	missingImage     = "example.com/replicaguard:typo"
	quickOperator    = "args: [--in-cluster, --quick]"
)

// liveScene is a podScenario whose pods really run, and are replaced in a rollout.
type liveScene struct {
	podScenario
	*testing.T
	runtime *podrunner.Runtime
}

func newLiveScene(t *testing.T, services map[string]podrunner.Dialer) *liveScene {
	t.Helper()
	s := &liveScene{podScenario: newPodScenario(t), T: t}
	s.runtime = runPodsIn(t, s.namespace, services)
	return s
}

func runPodsIn(t *testing.T, namespace string, services map[string]podrunner.Dialer) *podrunner.Runtime {
	t.Helper()
	runtime := &podrunner.Runtime{Options: podOptions(t, services)}
	runtime.Images[nextGuardImage] = runtime.Images[guardImage]
	runtime.Images[fixedClientImage] = runtime.Images[clientImage]
	t.Cleanup(runtime.Close)
	eventually(t, func(collect *assert.CollectT) {
		_, err := shared(t).Client.CoreV1().ConfigMaps(namespace).Get(t.Context(), "kube-root-ca.crt", metav1.GetOptions{})
		assert.NoError(collect, err)
	})
	require.NoError(t, shared(t).Kubelet.RunPodsOn(t.Context(), namespace, runtime))
	return runtime
}

// newRunningOperator is a scene with an operator that has no guard.
func newRunningOperator(t *testing.T) *liveScene {
	t.Helper()
	s := newLiveScene(t, nil)
	s.deploy(operatorManifests("", quickOperator))
	return s
}

func (s *liveScene) kubectl(args ...string) string {
	s.Helper()
	return kubectl(s, shared(s).Kubeconfig, append(args, "-n", s.namespace)...)
}

func (s *liveScene) deploy(manifests string) {
	s.Helper()
	kubectlOn(s, manifests, "apply", "-n", s.namespace)
	s.onlyPod()
}

// onlyPod waits until the operator has one pod, and that is ready.
func (s *liveScene) onlyPod() *podrunner.Pod {
	s.Helper()
	var running []*podrunner.Pod
	eventually(s, func(collect *assert.CollectT) {
		if d, err := shared(s).Client.AppsV1().Deployments(s.namespace).Get(s.Context(), "operator", metav1.GetOptions{}); err == nil {
			require.Equal(collect, d.Generation, d.Status.ObservedGeneration)
			require.Equal(collect, [3]int32{1, 1, 1}, [3]int32{d.Status.Replicas, d.Status.UpdatedReplicas, d.Status.AvailableReplicas})
		}
		running, _ = s.runtime.Running()
		require.Len(collect, running, 1)
	})
	return running[0]
}

func (s *liveScene) starts() int {
	_, ever := s.runtime.Running()
	return ever
}

func (s *liveScene) operator() *appsv1.Deployment {
	s.Helper()
	d, err := shared(s).Client.AppsV1().Deployments(s.namespace).Get(s.Context(), "operator", metav1.GetOptions{})
	require.NoError(s, err)
	return d
}

// resets has the operator write its own count, and reports whether that landed.
func (s *liveScene) resets() bool {
	s.Helper()
	awaitReplicas(s, s.namespace, "web", scaledCount)
	history := watchCount(s, deployments, s.namespace, "web")
	s.write(s, s.onlyPod(), "/write", "at-"+history.Samples()[0].Object.GetResourceVersion())
	return slices.Contains(countsOf(s, history), 1)
}

// snapshot is the operator's pod template and every object that came with a guard for this namespace.
func (s *liveScene) snapshot() []string {
	s.Helper()
	objects := s.kubectl("get", guardKinds(s), "-l", "app.kubernetes.io/part-of=replicaguard", "-o",
		`jsonpath={range .items[*]}{.metadata.namespace} {.kind} {.metadata.name} {.rules} {.subjects} {.spec} `+
			`{.data.policy\.yaml} {.data.installing}{"\f"}{end}`)
	own := slices.DeleteFunc(strings.Split(objects, "\f"), func(object string) bool { return !strings.Contains(object, s.namespace) })
	return append(own, s.kubectl("get", "deployments,statefulsets", "--field-selector", "metadata.name=operator", "-o", "jsonpath={.items[*].spec.template}"))
}

func (s *liveScene) command(args ...string) *exec.Cmd {
	s.Helper()
	return replicaguardCommand(s, append(args, "-n", s.namespace, "--kubeconfig", shared(s).Kubeconfig)...)
}

// exits runs replicaguard, and returns both of its outputs.
func (s *liveScene) exits(status int, args ...string) string {
	s.Helper()
	result := runCommand(s, s.command(args...))
	s.Logf("$ replicaguard %s\n%s%s", strings.Join(args, " "), result.stderr, result.stdout)
	require.Equal(s, status, result.exit)
	return result.stdout + result.stderr
}

func (s *liveScene) install(flags ...string) string {
	s.Helper()
	return s.exits(0, append([]string{"install", "operator", "--image", guardImage}, flags...)...)
}

// startUntil runs replicaguard until it has printed something. finish returns the rest.
func (s *liveScene) startUntil(printed string, args ...string) (cmd *exec.Cmd, finish func() string) {
	s.Helper()
	cmd = s.command(args...)
	output, err := cmd.StdoutPipe()
	require.NoError(s, err)
	cmd.Stderr = cmd.Stdout
	require.NoError(s, cmd.Start())
	lines := bufio.NewScanner(output)
	for lines.Scan() && !strings.Contains(lines.Text(), printed) {
		s.Log(lines.Text())
	}
	require.Contains(s, lines.Text(), printed)
	return cmd, func() (rest string) {
		for lines.Scan() {
			rest += lines.Text() + "\n"
		}
		require.Error(s, cmd.Wait(), rest)
		return rest
	}
}

func (s *liveScene) row() guards.Row {
	s.Helper()
	return rowIn(s, s.namespace)
}

func (s *liveScene) awaitState(want guards.State) {
	s.Helper()
	eventually(s, func(collect *assert.CollectT) { assert.Equal(collect, want, s.row().State) })
}
