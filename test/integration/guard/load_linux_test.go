//go:build load

package guard

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"replicaguard.io/replicaguard/test/cluster"
)

// createAtOnce has client-go create ConfigMaps in parallel, and returns the errors. Dry runs spare etcd.
func (s *scene) createAtOnce(t *testing.T, config *rest.Config, count, size int) (failures []error) {
	config = rest.CopyConfig(config)
	config.ContentType = asProtobuf
	configMaps := kubernetes.NewForConfigOrDie(config).CoreV1().ConfigMaps(s.namespace)
	data := map[string]string{"a": strings.Repeat("x", size)}
	results := make(chan error)
	for i := range count {
		go func() {
			object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("map-", i)}, Data: data}
			_, err := configMaps.Create(t.Context(), object, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
			results <- err
		}()
	}
	for range count {
		if err := <-results; err != nil {
			failures = append(failures, err)
		}
	}
	return failures
}

func TestUnderLoadManyCreatesAtOnceAllSucceed(t *testing.T) {
	s := newScene(t)
	s.start(t)
	for _, c := range []struct {
		count, size int
		protocol    string
	}{
		{300, 100_000, "h2"}, {200, 400_000, "h2"}, {600, 20_000, "h2"}, {200, 100_000, "http/1.1"},
		// These do not fit the proxy's memory at once, so some are told to retry.
		{300, 300_000, "h2"},
	} {
		require.Empty(t, s.createAtOnce(t, s.account.Config, c.count, c.size), "the control: %+v", c)
		guarded := s.proxy.Route(s.account.Config)
		guarded.NextProtos = []string{c.protocol}
		if failures := s.createAtOnce(t, guarded, c.count, c.size); len(failures) > 0 {
			t.Errorf("%+v: %d failed, the first with: %v", c, len(failures), failures[0])
		}
	}
	s.assertFitsItsPod(t)
}

// Every proxy of a cluster would read these HPAs, so this test has its own.
func TestUnderLoadManyAutoscalersWithLargeAnnotations(t *testing.T) {
	t.Parallel()
	s := scaledScene(t, sceneOn(t, ownCluster(t, "--watch-cache=false")))
	annotations := `"annotations":{"large":"` + strings.Repeat("x", 140_000) + `"}`
	var creating errgroup.Group
	creating.SetLimit(4)
	for i := range 500 {
		creating.Go(func() error {
			name := fmt.Sprint("a-", i)
			manifest := withMetadata(hpa(name, "apps/v1", "Deployment", name), annotations)
			answer, err := s.admin.try(t.Context(), hpaKind.collection(s.namespace), post(manifest))
			if err == nil && !answer.ok() {
				err = fmt.Errorf("create %s: %.300s", name, answer.body)
			}
			return err
		})
	}
	require.NoError(t, creating.Wait())

	s.startWith(t, cluster.ProxyOptions{Args: []string{"--mode", "enforce"}, NoWait: true})

	eventually(t, func(collect *assert.CollectT) {
		_, err := s.proxy.Get(t.Context(), "/readyz")
		assert.NoError(collect, err)
	})
	assert.Equal(t, scaled, s.wouldStore(t, deployment, 2), "its HPA is the last in the list")
	s.assertFitsItsPod(t)

	binary, err := cluster.Binary(t.Context())
	require.NoError(t, err)
	scan := exec.CommandContext(t.Context(), binary, "scan", "--kubeconfig", s.cluster.Kubeconfig, "-n", s.namespace)
	output, _ := scan.CombinedOutput() // Its exit code is the verdict.
	assert.Contains(t, string(output), "deployment/web", "scan reads the same list")
}

// cpuTicks returns the CPU time that the proxy has used.
func (s *scene) cpuTicks(t *testing.T) int {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", s.proxy.PID()))
	require.NoError(t, err)
	// proc(5) has utime and stime as fields 14 and 15.
	var user, system int
	_, err = fmt.Sscan(strings.Join(strings.Fields(string(stat))[13:15], " "), &user, &system)
	require.NoError(t, err)
	return user + system
}

func TestUnderLoadKeepingALongListTakesTimeInProportionToItsLength(t *testing.T) {
	s := newScene(t)
	s.startRoute(t, "{"+keepForManagers+"}")
	env := func(size int, prefixes ...string) string {
		var items []string
		for _, prefix := range prefixes {
			for i := range size {
				items = append(items, fmt.Sprintf(`{"name":"%s_%d","value":"1"}`, prefix, i))
			}
		}
		return `"env":[` + strings.Join(items, ",") + "]"
	}
	ticksFor := func(writes, size int) int {
		own := withApp("app:1", env(size, "OWN"))
		s.delete(t, deployment)
		s.direct.must(t, deployment.collection(s.namespace), post(own))
		both := put(asJSON, withApp("app:1", env(size, "OWN", "THEIRS")))
		s.admin.must(t, s.path(deployment), both.by("pod_nanny"))
		variablesAfterWrite := func(operator client) int {
			stored := operator.must(t, s.path(deployment), put(asJSON, own).with("dryRun=All"))
			return len(containerOf(stored, "app")["env"].([]any))
		}
		require.Equal(t, size, variablesAfterWrite(s.direct), "the control")
		before := s.cpuTicks(t)
		for range writes {
			require.Equal(t, 2*size, variablesAfterWrite(s.guarded))
		}
		return s.cpuTicks(t) - before
	}

	short, long := ticksFor(8, 400), ticksFor(2, 1600)

	t.Logf("8 writes with 400 variables took %d ticks, and 2 with 1,600 took %d", short, long)
	assert.Less(t, long, 2*short, "linear time would be the same for both, and quadratic four times as much")
}
