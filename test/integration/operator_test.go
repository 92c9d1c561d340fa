package integration

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"

	"replicaguard.io/replicaguard/internal/cli/recipe"
	"replicaguard.io/replicaguard/test/cluster"
)

// Each operator_*_test.go file replays one public report, with a stand-in that writes as the
// real operator does. A stand-in has no loop of its own: the test calls its reconcile wherever
// the real one would run it.

// operatorRun is one run of a report, in a namespace of its own.
type operatorRun struct {
	namespace string
	guarded   bool
	// config is the operator's. It sends protobuf for built-in kinds, as controller-runtime does.
	config *rest.Config
}

// replayReport runs a report directly, where its symptom must show, and through a proxy with the policy
// of a shipped recipe, under the default view and under asked. The rights are those that the operator's chart grants.
func replayReport(t *testing.T, recipeName string, rights []rbacv1.PolicyRule, report func(*testing.T, operatorRun)) {
	for _, way := range []string{"direct", "auto", "asked"} {
		t.Run(way, func(t *testing.T) {
			t.Parallel()
			run := newOperatorRun(t, rights)
			if way != "direct" {
				run.guard(t, append(recipePolicyFlags(t, recipeName), "--view", way)...)
			}
			report(t, run)
		})
	}
}

func newOperatorRun(t *testing.T, rights []rbacv1.PolicyRule) operatorRun {
	t.Helper()
	run := operatorRun{namespace: newNamespace(t)}
	run.config = newAccount(t, run.namespace, "operator", rights...).Config
	run.config.ContentType = runtime.ContentTypeProtobuf
	return run
}

// guard sends the operator through a proxy with these flags.
func (run *operatorRun) guard(t *testing.T, flags ...string) {
	t.Helper()
	run.guarded, run.config = true, startProxy(t, append(flags, "--namespace", run.namespace)...).Route(run.config)
}

func recipePolicyFlags(t *testing.T, name string) []string {
	t.Helper()
	shipped, err := recipe.Find(name)
	require.NoError(t, err)
	if shipped.Routes == nil {
		return nil
	}
	path := filepath.Join(t.TempDir(), "policy.yaml")
	require.NoError(t, os.WriteFile(path, shipped.Policy(), 0o600))
	return []string{"--policy", path}
}

// reconcileOnce runs a reconcile, again after a conflict, as a work queue would.
func reconcileOnce(t *testing.T, reconcile func(context.Context) error) {
	t.Helper()
	backoff := retry.DefaultRetry
	backoff.Steps = 100
	require.NoError(t, retry.OnError(backoff, apierrors.IsConflict, func() error { return reconcile(t.Context()) }))
}

// awaitRollout waits until a Deployment has exactly want pods, all new and available.
func awaitRollout(t *testing.T, namespace, name string, want int32) *appsv1.Deployment {
	t.Helper()
	client := shared(t).Client.AppsV1().Deployments(namespace)
	var live *appsv1.Deployment
	eventually(t, func(collect *assert.CollectT) {
		var err error
		live, err = client.Get(t.Context(), name, metav1.GetOptions{})
		require.NoError(collect, err)
		assert.Equal(collect, live.Generation, live.Status.ObservedGeneration)
		assert.Equal(collect, []int32{want, want, want, want},
			[]int32{*live.Spec.Replicas, live.Status.Replicas, live.Status.UpdatedReplicas, live.Status.AvailableReplicas})
	})
	return live
}

// assertCounts checks a whole history against the one expected of this run.
func (run operatorRun) assertCounts(t *testing.T, history *cluster.History, direct, guarded []int32) {
	t.Helper()
	if run.guarded {
		assert.Equal(t, guarded, countsOf(t, history))
	} else {
		assert.Equal(t, direct, countsOf(t, history))
	}
}
