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
	hpa := cluster.HPA(namespace, "goats", 1, 10)
	hpa.Spec.ScaleTargetRef = autoscalingv2.CrossVersionObjectReference{
		APIVersion: herd.GetAPIVersion(), Kind: "Herd", Name: "goats",
	}
	createHPA(t, hpa)
	// The controller looks for new kinds every 30 s, so the first scale can take that long.
	scaleTo := func(count int64) {
		minimum := fmt.Appendf(nil, `{"spec":{"minReplicas":%d}}`, count)
		hpas := shared(t).Client.AutoscalingV2().HorizontalPodAutoscalers(namespace)
		_, err := hpas.Patch(t.Context(), "goats", types.MergePatchType, minimum, metav1.PatchOptions{})
		require.NoError(t, err)
		eventually(t, func(collect *assert.CollectT) {
			live, err := objects.Get(t.Context(), "goats", metav1.GetOptions{})
			require.NoError(collect, err)
			assert.Equal(collect, map[string]any{"size": map[string]any{"replicas": count}}, live.Object["spec"])
		})
	}
	scaleTo(4)

	snapshot := runAsAdmin(t, "scan", "-n", namespace, "-o", "json")
	assert.Zero(t, snapshot.exit, snapshot.stdout)
	assert.Equal(t, map[string]string{"goats": "calm"}, scanned(decodeOutput[scan.Result](t, snapshot)))

	watching := startScan(t, shared(t).Kubeconfig, namespace, "-o", "json")
	scaleTo(5)
	scaleTo(6)
	// The control: a real reset counts, and shows that the watch has seen all that came before.
	reset := []byte(`{"spec":{"size":{"replicas":2}}}`)
	asOperator := metav1.PatchOptions{FieldManager: "operator"}
	_, err := objects.Patch(t.Context(), "goats", types.MergePatchType, reset, asOperator)
	require.NoError(t, err)
	watching.await(t, "from 6 to 2")
	result := decodeOutput[scan.Result](t, watching.stop(t))
	require.Len(t, result.Workloads, 1)
	assert.Equal(t, 1, result.Workloads[0].Resets)
}
