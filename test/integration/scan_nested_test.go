package integration

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"replicaguard.io/replicaguard/internal/cli/scan"
	"replicaguard.io/replicaguard/test/cluster"
)

func TestScanIsCalmAboutACountThatIsAloneInItsParent(t *testing.T) {
	t.Parallel()
	namespace := newNamespace(t)
	herds := schema.GroupVersionResource{Group: "nested.example.com", Version: "v1alpha1", Resource: "herds"}
	const subresource = "scale: {specReplicasPath: .spec.size.replicas, statusReplicasPath: .status.replicas}"
	kubectlOn(t, fmt.Sprintf(scannedCRD, herds.Resource, herds.Group, "Herd", subresource), "apply", "--validate=false")
	objects := dynamic.NewForConfigOrDie(shared(t).Config).Resource(herds).Namespace(namespace)
	herd := &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": herds.GroupVersion().String(), "kind": "Herd", "metadata": map[string]any{"name": "goats"},
		"spec": map[string]any{"size": map[string]any{"replicas": int64(2)}},
	}}
	eventually(t, func(collect *assert.CollectT) {
		_, err := objects.Create(t.Context(), herd, metav1.CreateOptions{FieldManager: "operator"})
		assert.NoError(collect, err)
	})
	// The real controller may take 30 s to learn of a new kind, so the test scales under its name.
	scaleTo := func(count int) {
		patch := fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, count)
		options := metav1.PatchOptions{FieldManager: "kube-controller-manager"}
		_, err := objects.Patch(t.Context(), "goats", types.MergePatchType, patch, options, "scale")
		require.NoError(t, err)
	}
	hpa := cluster.HPA(namespace, "goats", 1, 10)
	hpa.Spec.ScaleTargetRef = autoscalingv2.CrossVersionObjectReference{
		APIVersion: herd.GetAPIVersion(), Kind: "Herd", Name: "goats",
	}
	createHPA(t, hpa)
	scaleTo(4)

	snapshot := runAsAdmin(t, "scan", "-n", namespace, "-o", "json")
	assert.Zero(t, snapshot.exit, snapshot.stdout)
	assert.Equal(t, map[string]string{"goats": "calm"}, scanned(decodeOutput[scan.Result](t, snapshot)))

	watching := startScan(t, shared(t).Kubeconfig, namespace, "-o", "json")
	scaleTo(5)
	scaleTo(6)
	// The control: a real reset counts, and shows that the watch has seen all that came before.
	reset := []byte(`{"spec":{"size":{"replicas":2}}}`)
	_, err := objects.Patch(t.Context(), "goats", types.MergePatchType, reset, metav1.PatchOptions{FieldManager: "operator"})
	require.NoError(t, err)
	watching.await(t, "from 6 to 2")
	result := decodeOutput[scan.Result](t, watching.stop(t))
	require.Len(t, result.Workloads, 1)
	assert.Equal(t, 1, result.Workloads[0].Resets)
}
