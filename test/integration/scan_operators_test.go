package integration

import (
	"encoding/json"
	"fmt"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"replicaguard.io/replicaguard/internal/cli/scan"
	"replicaguard.io/replicaguard/test/cluster"
)

// applyUnder makes a suspect: an autoscaled Deployment whose count is stated in an apply.
func applyUnder(t *testing.T, manager, namespace, name string, labels map[string]string) {
	t.Helper()
	deployment := cluster.Deployment(namespace, name, 2)
	deployment.Labels, deployment.Spec.Paused = labels, true
	body, err := json.Marshal(deployment)
	require.NoError(t, err)
	_, err = shared(t).Client.AppsV1().Deployments(namespace).Patch(t.Context(), name, types.ApplyPatchType, body, metav1.PatchOptions{FieldManager: manager})
	require.NoError(t, err)
	createHPA(t, cluster.HPA(namespace, name, 1, 10))
}

// createProgram makes a StatefulSet in home, whose account has a rule in namespace.
func createProgram(t *testing.T, home, name, namespace string, rule rbacv1.PolicyRule) {
	t.Helper()
	grant(t, newAccount(t, home, name), namespace, rule)
	set := &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: appsv1.StatefulSetSpec{
		Selector: cluster.Deployment(home, name, 1).Spec.Selector, Template: cluster.PodTemplate(name),
	}}
	set.Spec.Template.Spec.ServiceAccountName = name
	_, err := shared(t).Client.AppsV1().StatefulSets(home).Create(t.Context(), set, metav1.CreateOptions{})
	require.NoError(t, err)
}

func TestScanNamesTheOperatorOfAFieldFightAfterCtrlC(t *testing.T) {
	t.Parallel()
	namespace, home := newNamespace(t), newNamespace(t)
	createProgram(t, home, "lagoon-keeper", namespace, cluster.Rule("apps", "deployments", "patch"))
	createUnder(t, "lagoon-keeper", namespace, "web")
	watching := startScan(t, shared(t).Kubeconfig, namespace)
	for range 2 {
		patchUnder(t, "tuner", namespace, "web", `{"spec":{"revisionHistoryLimit":3}}`)
		patchUnder(t, "lagoon-keeper", namespace, "web", `{"spec":{"revisionHistoryLimit":10}}`)
	}
	watching.await(t, "/spec/revisionHistoryLimit 2 times")

	output := watching.stop(t)

	assert.Equal(t, 2, output.exit, output.stderr)
	assert.Contains(t, output.stdout, "next:\n  replicaguard install statefulset/lagoon-keeper -n "+home+" --image IMAGE --policy policy.yaml --kubeconfig ")
}

func TestScanGuessesAnOperatorListsCandidatesOrGivesAToolsOwnFix(t *testing.T) {
	t.Parallel()
	namespace, home := newNamespace(t), newNamespace(t)
	for name, verbs := range map[string]string{"pond-keeper": "patch", "reef-east": "update", "reef-west": "update", "reef-viewer": "get"} {
		createProgram(t, home, name, namespace, cluster.Rule("apps", "deployments", verbs))
	}
	applyUnder(t, "PondKeeper", namespace, "pond", nil)
	applyUnder(t, "PondKeeper", namespace, "pond-2", nil)
	applyUnder(t, "reef", namespace, "reef", nil)
	applyUnder(t, "kustomize-controller", namespace, "synced", map[string]string{"kustomize.toolkit.fluxcd.io/name": "apps", "kustomize.toolkit.fluxcd.io/namespace": "flux"})

	output := runAsAdmin(t, "scan", "-n", namespace)

	assert.Equal(t, 2, output.exit, output.stderr)
	for _, want := range []string{
		"For deployment/pond in NS and 1 more:\n  Operator (a guess): statefulset/pond-keeper in HOME.\n",
		"\n    replicaguard install statefulset/pond-keeper -n HOME --image IMAGE --kubeconfig ",
		"cannot tell. The likeliest are:\n    statefulset/reef-east in HOME\n    statefulset/reef-west in HOME\n  Fix:",
		"For deployment/synced in NS:\n  Fix: Flux Kustomization flux/apps sets spec.replicas.",
	} {
		assert.Contains(t, output.stdout, strings.NewReplacer("NS", namespace, "HOME", home).Replace(want))
	}
}

// relayScan returns a function that scans a new namespace with this many workloads, and returns the calls made.
func relayScan(t *testing.T, workloads int) func() []string {
	t.Helper()
	namespace := newNamespace(t)
	for i := range workloads {
		applyUnder(t, fmt.Sprint("operator-", i), namespace, fmt.Sprint("web-", i), nil)
	}
	upstream, err := url.Parse(shared(t).Config.Host)
	require.NoError(t, err)
	transport, err := rest.TransportFor(shared(t).Config)
	require.NoError(t, err)
	var mu sync.Mutex
	var calls []string
	relay := httptest.NewServer(&httputil.ReverseProxy{Transport: transport, Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(upstream)
		// Other tests add pages to the cluster's lists, and guards to their own namespaces.
		path := strings.ReplaceAll(r.In.URL.Path, namespace, "NS")
		isElsewhere := strings.Contains(path, "/namespaces/") && !strings.Contains(path, "/namespaces/NS")
		if r.In.URL.Query().Get("continue") == "" && !isElsewhere {
			mu.Lock()
			defer mu.Unlock()
			calls = append(calls, r.In.Method+" "+path)
		}
	}})
	t.Cleanup(relay.Close)
	kubeconfig := kubeconfigFor(t, &rest.Config{Host: relay.URL}, namespace)
	return func() (made []string) {
		output := runCommand(t, replicaguardCommand(t, "scan", "-o", "json", "--kubeconfig", kubeconfig))
		result := decodeOutput[scan.Result](t, output)
		require.Equal(t, workloads, result.Count(scan.Suspect))
		mu.Lock()
		defer mu.Unlock()
		made, calls = calls, nil
		slices.Sort(made)
		return made
	}
}

func TestScanMakesNoMoreCallsForMoreWorkloads(t *testing.T) {
	t.Parallel()
	scanOne, scanSix := relayScan(t, 1), relayScan(t, 6)

	// Other tests add CRDs and guards, which a scan also asks about. So two scans may differ now and then,
	// while a call for each workload would make them differ every time.
	one, six := scanOne(), scanSix()
	for try := 1; try < 10 && !slices.Equal(one, six); try++ {
		t.Logf("the calls differ:\n%q\n%q", one, six)
		one, six = scanOne(), scanSix()
	}
	assert.NotEmpty(t, one)
	assert.Equal(t, one, six)
}
