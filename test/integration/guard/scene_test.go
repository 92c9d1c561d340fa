package guard

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"

	"replicaguard.io/replicaguard/internal/asked"
	"replicaguard.io/replicaguard/internal/evidence"
	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/test/cluster"
)

// scaled is the count that the autoscaler sets in most tests. The operator's own is 2.
const scaled = 5

var remove = request{method: http.MethodDelete}

// scene is a namespace with an operator's account in it and, once started, a proxy that guards that account.
type scene struct {
	cluster   *cluster.Cluster
	namespace string
	account   *cluster.Account
	proxy     *cluster.Proxy
	// direct and guarded are the operator.
	admin, direct, guarded client
}

func newScene(t *testing.T) *scene {
	t.Helper()
	t.Parallel()
	return sceneOn(t, shared(t))
}

func sceneOn(t *testing.T, c *cluster.Cluster) *scene {
	t.Helper()
	namespace, err := c.CreateNamespace(t.Context(), "guard")
	require.NoError(t, err)
	s := &scene{cluster: c, namespace: namespace, admin: newClient(t, c.Config, "admin")}
	s.account = s.newAccount(t, "operator", cluster.Rule("*", "*", "*"))
	s.direct = newClient(t, s.account.Config, "operator/v1")
	return s
}

func (s *scene) newAccount(t *testing.T, name string, rules ...rbacv1.PolicyRule) *cluster.Account {
	t.Helper()
	account, err := s.cluster.CreateAccount(t.Context(), s.namespace, name, rules...)
	require.NoError(t, err)
	return account
}

// start runs a proxy as the cluster's admin. With no arguments it guards the operator.
func (s *scene) start(t *testing.T, args ...string) {
	t.Helper()
	if len(args) == 0 {
		args = []string{"--service-account", s.account.String()}
	}
	s.startWith(t, cluster.ProxyOptions{Args: args})
}

func (s *scene) startWith(t *testing.T, options cluster.ProxyOptions) {
	t.Helper()
	proxy, err := s.cluster.StartProxy(t.Context(), options)
	require.NoError(t, err)
	t.Cleanup(func() {
		proxy.Kill()
		log := proxy.Log()
		assert.NotContains(t, log, "DATA RACE")
		assert.NotContains(t, log, "panic")
		assert.NotContains(t, log, s.account.Token)
		if t.Failed() {
			t.Logf("the proxy's log ends:\n%s", log[max(0, len(log)-3000):])
		}
	})
	s.proxy = proxy
	s.guarded = s.through(t, s.account)
}

// startRoute runs a proxy whose policy has this one route, in YAML's flow style. It returns the policy's path.
func (s *scene) startRoute(t *testing.T, route string) string {
	t.Helper()
	path := policyFile(t, route)
	s.start(t, "--policy", path)
	return path
}

func policyFile(t *testing.T, routes string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "policy.yaml")
	writePolicy(t, path, routes)
	return path
}

func writePolicy(t *testing.T, path, routes string) {
	t.Helper()
	require.NoError(t, os.WriteFile(path, []byte("apiVersion: replicaguard.io/v1alpha1\nkind: Policy\nroutes: ["+routes+"]\n"), 0o600))
}

func (s *scene) kubeconfigOf(t *testing.T, account *cluster.Account) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, cluster.WriteKubeconfig(path, account.Config, ""))
	return path
}

func (s *scene) through(t *testing.T, account *cluster.Account) client {
	return newClient(t, s.proxy.Route(account.Config), "operator/v1")
}

func (s *scene) path(k kind) string { return k.collection(s.namespace) + "/web" }

func (s *scene) hpaPath(name string) string { return hpaKind.collection(s.namespace) + "/" + name }

// autoscale creates an HPA for the workload, named after its resource.
func (s *scene) autoscale(t require.TestingT, k kind) {
	s.admin.must(t, hpaKind.collection(s.namespace), post(hpa(k.Resource, k.GroupVersion().String(), k.name, "web")))
}

// reset makes the workload anew, as the operator wrote it and the autoscaler then scaled it.
func (s *scene) reset(t require.TestingT, k kind, count int) {
	s.delete(t, k)
	s.direct.must(t, k.collection(s.namespace), post(k.original("2")))
	s.scale(t, k, count)
}

// delete asks for no finalizer, since there is no garbage collector to take it off.
func (s *scene) delete(t require.TestingT, k kind) {
	s.admin.send(t, s.path(k), remove.with("propagationPolicy=Background"))
}

func scaleTo(count int) request {
	return patch(asMerge, fmt.Sprintf(`{"spec":{"replicas":%d}}`, count)).onScale().with("fieldManager=autoscaler")
}

func (s *scene) scale(t require.TestingT, k kind, count int) {
	s.admin.must(t, s.path(k), scaleTo(count))
}

func (s *scene) stored(t require.TestingT, k kind) reply { return s.admin.get(t, s.path(k)) }

// count is -1 if the workload has none.
func (s *scene) count(t require.TestingT, k kind) int { return k.countIn(s.stored(t, k)) }

func (k kind) countIn(object reply) int {
	if count, ok := object.value(k.countPath...).(int64); ok {
		return int(count)
	}
	return -1
}

// wouldStore returns the count that the operator's write of count would leave, by a dry run through the proxy.
func (s *scene) wouldStore(t require.TestingT, k kind, count int) int {
	operation := fmt.Sprintf(`[{"op":"add","path":"/%s","value":%d}]`, strings.Join(k.countPath, "/"), count)
	return k.countIn(s.guarded.must(t, s.path(k), patch(asJSONPatch, operation).with("dryRun=All")))
}

// awaitStores waits until the proxy has seen a change, by what it makes of the operator's count of 2.
func (s *scene) awaitStores(t *testing.T, k kind, want int) {
	t.Helper()
	eventually(t, func(t *assert.CollectT) { assert.Equal(t, want, s.wouldStore(t, k, 2)) })
}

// status returns the proxy's /status, with verdicts that wait for no period.
func (s *scene) status(t require.TestingT) (report evidence.Status) {
	body := client{http.DefaultClient, "http://" + s.proxy.Admin}.get(t, "/status?period=1ns").body
	require.NoError(t, json.Unmarshal([]byte(body), &report))
	return report
}

// problems returns the messages of the proxy's present problems of one kind.
func (s *scene) problems(t require.TestingT, kind finding.ProblemKind) string {
	var messages []string
	for _, problem := range s.status(t).Problems {
		if problem.Kind == string(kind) {
			messages = append(messages, problem.Message)
		}
	}
	return strings.Join(messages, "\n")
}

func (s *scene) awaitProblem(t *testing.T, kind finding.ProblemKind, text string) {
	t.Helper()
	eventually(t, func(t *assert.CollectT) { assert.Contains(t, s.problems(t, kind), text) })
}

func (s *scene) awaitNoProblem(t *testing.T, kind finding.ProblemKind) {
	t.Helper()
	eventually(t, func(t *assert.CollectT) { assert.Empty(t, s.problems(t, kind)) })
}

// assertGuards sends a write directly, where it must leave the count at unguarded, and then through the proxy.
// It returns the workload after the guarded write.
func (s *scene) assertGuards(t *testing.T, k kind, prepare func(), write func() request, unguarded int) reply {
	t.Helper()
	prepare()
	s.direct.must(t, s.path(k), write())
	control := s.stored(t, k)
	require.Equal(t, unguarded, k.countIn(control), "the control")
	require.NotEqual(t, scaled, unguarded, "the control must show a reset")

	prepare()
	s.guarded.must(t, s.path(k), write())
	stored := s.stored(t, k)
	assert.Equal(t, scaled, k.countIn(stored))
	assert.Equal(t, k.apartFromCount(control), k.apartFromView(stored, write()), "the rest of the write must land")
	return stored
}

// apartFromView is apartFromCount, and also leaves out the annotation that a write to a Deployment's scale earns.
func (k kind) apartFromView(object reply, write request) map[string]any {
	content := k.apartFromCount(object)
	metadata := content["metadata"].(map[string]any)
	if annotations, _ := metadata["annotations"].(map[string]any); k.name == "Deployment" && strings.HasPrefix(write.path, "/scale") {
		delete(annotations, asked.Key)
		if len(annotations) == 0 {
			delete(metadata, "annotations")
		}
	}
	return content
}

// apartFromCount returns an object without its count, and without what differs between two lives of it.
func (k kind) apartFromCount(object reply) map[string]any {
	content := object.object()
	metadata := content["metadata"].(map[string]any)
	for _, key := range []string{"uid", "resourceVersion", "creationTimestamp", "generation", "managedFields", "namespace"} {
		delete(metadata, key)
	}
	var prune func(level map[string]any, path []string)
	prune = func(level map[string]any, path []string) {
		inner, isObject := level[path[0]].(map[string]any)
		if isObject {
			prune(inner, path[1:])
		}
		if len(inner) == 0 {
			delete(level, path[0])
		}
	}
	prune(content, k.countPath)
	return content
}
