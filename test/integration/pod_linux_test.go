package integration

import (
	"context"
	"fmt"
	"net"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"replicaguard.io/replicaguard/test/cluster"
	"replicaguard.io/replicaguard/test/podrunner"
)

const scaledCount = 5

// guardImageOfDockerfile has the user and the entry point that the Dockerfile states.
func guardImageOfDockerfile(t testing.TB) podrunner.Image {
	t.Helper()
	dockerfile, err := os.ReadFile("../../Dockerfile")
	require.NoError(t, err)
	stated := regexp.MustCompile(`(?m)^USER (\d+):(\d+)\nENTRYPOINT \["(.+)"\]`).FindStringSubmatch(string(dockerfile))
	require.NotNil(t, stated)
	binary, err := cluster.Binary(t.Context())
	require.NoError(t, err)
	image := podrunner.Image{Files: map[string]string{stated[3]: binary}, Entrypoint: stated[3:]}
	_, err = fmt.Sscan(stated[1]+" "+stated[2], &image.User, &image.Group)
	require.NoError(t, err)
	return image
}

func podOptions(t testing.TB, services map[string]podrunner.Dialer) podrunner.Options {
	t.Helper()
	client, err := cluster.Build(t.Context(), "./test/podclient")
	require.NoError(t, err)
	return podrunner.Options{
		Cluster:  shared(t),
		Services: services,
		Images: map[string]podrunner.Image{
			guardImage:  guardImageOfDockerfile(t),
			clientImage: {Files: map[string]string{"/operator": client}, Entrypoint: []string{"/operator"}},
		},
	}
}

func startPod(t testing.TB, admitted *corev1.Pod, services map[string]podrunner.Dialer) (*podrunner.Pod, error) {
	t.Helper()
	return podrunner.Start(t.Context(), admitted, podOptions(t, services))
}

// runPod runs an admitted pod until the test ends, and waits until it is ready.
func runPod(t testing.TB, admitted *corev1.Pod, services map[string]podrunner.Dialer) *podrunner.Pod {
	t.Helper()
	pod, err := startPod(t, admitted, services)
	require.NoError(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(pod.Logs())
		}
		pod.Kill()
	})
	require.NoError(t, pod.AwaitReady(t.Context()))
	return pod
}

// podScenario is a restricted namespace with an autoscaled Deployment, "web", and an account that may write it.
type podScenario struct {
	namespace string
	history   *cluster.History
}

func newPodScenario(t testing.TB) podScenario {
	t.Helper()
	namespace := restrictedNamespace(t)
	newAccount(t, namespace, "operator", cluster.Rule("apps", "deployments", "get,list,update"))
	web := cluster.Deployment(namespace, "web", scaledCount)
	web.Spec.Paused = true
	_, err := shared(t).Client.AppsV1().Deployments(namespace).Create(t.Context(), web, metav1.CreateOptions{})
	require.NoError(t, err)
	createHPA(t, cluster.HPA(namespace, "web", scaledCount, 10))
	return podScenario{namespace, watchCount(t, deployments, namespace, "web")}
}

func (s podScenario) run(t testing.TB, manifests string, services map[string]podrunner.Dialer) *podrunner.Pod {
	t.Helper()
	kubectlOn(t, manifests, "apply", "-n", s.namespace)
	return runPod(t, admittedPod(t, s.namespace, "app=operator"), services)
}

// write has the operator put one replica, and checks that the rest of its write arrived.
func (s podScenario) write(t testing.TB, pod *podrunner.Pod, path, note string) (answer string) {
	t.Helper()
	// A connection that a restart cut fails once, as it does for any client.
	eventually(t, func(collect *assert.CollectT) {
		var err error
		answer, err = pod.Get(t.Context(), 8080, path+"?note="+note)
		assert.NoError(collect, err)
	})
	s.assertNote(t, note)
	return answer
}

func (s podScenario) assertNote(t testing.TB, note string) {
	t.Helper()
	web, err := shared(t).Client.AppsV1().Deployments(s.namespace).Get(t.Context(), "web", metav1.GetOptions{})
	require.NoError(t, err)
	assert.Equal(t, note, web.Labels["note"])
}

// assertStaysGuarded takes the operator through a pod's life. disrupt makes it lose its guard for a moment.
func (s podScenario) assertStaysGuarded(t testing.TB, pod *podrunner.Pod, disrupt func()) {
	t.Helper()
	s.write(t, pod, "/write", "first")

	before := s.write(t, pod, "/write-afresh", "old-token")
	// Before 1.30 a token has no id, so two from the same second are equal.
	eventually(t, func(collect *assert.CollectT) {
		require.NoError(collect, pod.Refresh(t.Context()))
		assert.NotEqual(collect, before, s.write(t, pod, "/write-afresh", "new-token"), "the token that the operator reads")
	})

	disrupt()
	s.write(t, pod, "/write", "same-client")

	keys, err := pod.Get(t.Context(), 8080, "/keys")
	require.NoError(t, err)
	assert.Empty(t, keys, "private keys in the operator's container")
	user, err := pod.Get(t.Context(), 8080, "/ready")
	require.NoError(t, err)
	assert.Equal(t, strconv.Itoa(1000), user)

	require.NoError(t, pod.Terminate(t.Context()))
	s.assertNote(t, "goodbye")
	assert.Equal(t, []int32{scaledCount}, countsOf(t, s.history))
}

func TestPodWithASidecarStaysGuarded(t *testing.T) {
	t.Parallel()
	const inCluster = "args: [--in-cluster]"
	policy := savedAs(t, "policy.yaml", "apiVersion: replicaguard.io/v1alpha1\nkind: Policy\nroutes: [{serviceAccounts: ['*/operator']}]\n")

	for name, test := range map[string]struct {
		manifests string
		flags     []string
	}{
		"in-cluster":        {operatorManifests("", inCluster), []string{"--policy", policy}},
		"legacy in-cluster": {operatorManifests("automountServiceAccountToken: false", inCluster), []string{"--legacy-sidecar"}},
		"kubeconfig":        {operatorManifests("automountServiceAccountToken: false", ""), []string{"--via", "kubeconfig"}},
		"legacy kubeconfig": {operatorManifests("", ""), []string{"--via", "kubeconfig", "--legacy-sidecar", "--port", "7001", "--admin-port", "7002"}},
		"fixed TLS name":    {operatorManifests("", "args: [--in-cluster, --tls-name=kubernetes.default.svc]"), []string{"--via", "in-cluster"}},
		"own token volume":  {operatorManifests(ownTokenVolume, inCluster+"\n          "+ownTokenMount), nil},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newPodScenario(t)
			flags := slices.Concat(sidecarFlags(t, "-n", s.namespace), test.flags)
			if test.flags == nil {
				flags = append(flags, "--watch-namespace", s.namespace)
			}
			pod := s.run(t, injected(t, test.manifests, flags...), nil)
			s.assertStaysGuarded(t, pod, func() { require.NoError(t, pod.Restart(t.Context(), "replicaguard")) })
		})
	}
}

// The controls: each of these pods must reset the count, and show a key that it was given.
func TestPodThatIsNotGuardedResetsTheCount(t *testing.T) {
	t.Parallel()
	const keyMount = "args: [--in-cluster]\n          volumeMounts: [{name: key, mountPath: /etc/key}]"
	for name, flags := range map[string][]string{
		"no sidecar":         {"--reverse"},
		"audit":              sidecarFlags(t, "--audit"),
		"KUBECONFIG ignored": sidecarFlags(t, "--via", "kubeconfig"),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newPodScenario(t)
			manifests := operatorManifests("volumes: [{name: key, secret: {secretName: key}}]", keyMount) +
				"---\n{apiVersion: v1, kind: Secret, metadata: {name: key}, stringData: {key: PRIVATE KEY}}\n"
			pod := s.run(t, injected(t, manifests, append(flags, "-n", s.namespace)...), nil)
			s.write(t, pod, "/write", "first")
			assert.Contains(t, countsOf(t, s.history), int32(1))
			keys, err := pod.Get(t.Context(), 8080, "/keys")
			require.NoError(t, err)
			assert.Contains(t, keys, "/etc/key/")
		})
	}
}

// released is what the first release's inject wrote, moved to the scenario's namespace and given today's image.
func (s podScenario) released(t testing.TB, way string) string {
	t.Helper()
	manifests, err := cluster.ReleasedManifests(t.Context(), "4401406/"+way, s.namespace, guardImage)
	require.NoError(t, err)
	return manifests
}

// releasedWays are those with links in the shared volume that the cluster can run.
func releasedWays(t testing.TB) []string {
	t.Helper()
	if shared(t).AtLeast(29) {
		return []string{"legacy", "in-cluster"}
	}
	return []string{"legacy"}
}

// The control for the sidecar's tests, whose operator is user 1000 too.
func TestPodOfAnotherUserCannotFollowLinksInMemory(t *testing.T) {
	t.Parallel()
	for _, way := range releasedWays(t) {
		s := newPodScenario(t)
		kubectlOn(t, s.released(t, way), "apply")
		pod, err := startPod(t, admittedPod(t, s.namespace, "app=operator"), nil)
		if err == nil {
			pod.Kill()
		}
		assert.ErrorIs(t, err, podrunner.ErrProtectedLink, way)
	}
}

func TestPodOfTheFirstReleaseRunsWithTodaysImage(t *testing.T) {
	t.Parallel()
	ways := releasedWays(t)
	if shared(t).AtLeast(29) {
		ways = append(ways, "kubeconfig")
	}
	for _, way := range ways {
		t.Run(way, func(t *testing.T) {
			t.Parallel()
			s := newPodScenario(t)
			manifests := s.released(t, way)
			if way != "kubeconfig" {
				// On a node they only ever worked for an operator that is the sidecar's user.
				manifests = strings.Replace(manifests, "runAsUser: 1000", "runAsUser: 65532", 1)
			}
			s.write(t, s.run(t, manifests, nil), "/write", "first")
			assert.Equal(t, []int32{scaledCount}, countsOf(t, s.history))
		})
	}
}

func TestPodOfTheFirstReleaseIsUpgradedByASecondInject(t *testing.T) {
	t.Parallel()
	for _, way := range releasedWays(t) {
		t.Run(way, func(t *testing.T) {
			t.Parallel()
			s := newPodScenario(t)
			old := s.released(t, way)
			// With no pod at first, so that the only one is made of what kubectl has merged.
			kubectlOn(t, strings.Replace(old, "\nspec:\n", "\nspec:\n  replicas: 0\n", 1), "apply")
			pod := s.run(t, injected(t, old, "--image", guardImage), nil)
			s.assertStaysGuarded(t, pod, func() { require.NoError(t, pod.Restart(t.Context(), "replicaguard")) })
		})
	}
}

// applyGateway applies the chart with a route for the scenario's operator, and returns the gateway's host.
func (s podScenario) applyGateway(t testing.TB, home string, more ...string) string {
	t.Helper()
	host := "replicaguard." + home + ".svc"
	ca, err := cluster.NewAuthority()
	require.NoError(t, err)
	cert, key, err := ca.Issue(time.Now().Add(time.Hour), host)
	require.NoError(t, err)
	kubectl(t, shared(t).Kubeconfig, "create", "secret", "tls", "given", "-n", home,
		"--cert", savedAs(t, "tls.crt", string(cert)), "--key", savedAs(t, "tls.key", string(key)))
	kubectlOn(t, renderGateway(t, home, append(more, "--set", "tls.secretName=given,routes[0].serviceAccounts[0]="+s.namespace+"/operator",
		"--set", "clientCA.namespaces[0]="+s.namespace, "--set-file", "clientCA.pem="+savedAs(t, "ca.crt", string(ca.PEM)))...), "apply")
	newAccount(t, home, "unbound")
	awaitGain(t, home, "replicaguard", s.namespace, clusterGuardRights)
	return host
}

func TestPodStaysGuardedThroughTheChartsGateway(t *testing.T) {
	t.Parallel()
	s, home := newPodScenario(t), restrictedNamespace(t)
	host := s.applyGateway(t, home)

	// The Service, as kube-proxy would follow it: its selector picks the pods, and its target port theirs.
	service, err := shared(t).Client.CoreV1().Services(home).Get(t.Context(), "replicaguard", metav1.GetOptions{})
	require.NoError(t, err)
	admitted := admittedPod(t, home, metav1.FormatLabelSelector(&metav1.LabelSelector{MatchLabels: service.Spec.Selector}))
	ports := admitted.Spec.Containers[0].Ports
	target := ports[slices.IndexFunc(ports, func(p corev1.ContainerPort) bool { return p.Name == service.Spec.Ports[0].TargetPort.StrVal })]
	first, second := runPod(t, admitted, nil), runPod(t, admitted, nil)
	var endpoint atomic.Pointer[podrunner.Pod]
	endpoint.Store(first)
	services := map[string]podrunner.Dialer{
		fmt.Sprintf("%s:%d", host, service.Spec.Ports[0].Port): func(ctx context.Context) (net.Conn, error) {
			return endpoint.Load().Dial(ctx, target.ContainerPort)
		},
	}

	pod := s.run(t, injected(t, operatorManifests("", "args: [--in-cluster]"), "--gateway", host), services)
	s.assertStaysGuarded(t, pod, func() {
		endpoint.Store(second)
		require.NoError(t, first.Terminate(t.Context()))
	})
}
