package guards

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"replicaguard.io/replicaguard/internal/kube"
	"replicaguard.io/replicaguard/pkg/ownership"
)

// ListAutoscalers visits the autoscalers that a guard would watch in a namespace, or with none in all, each with its
// JSON. It passes to fail whatever it cannot read, and goes on with the rest.
func ListAutoscalers(
	ctx context.Context, client *kube.Client, namespace string,
	fail func(error), visit func(*ownership.Autoscaler, []byte),
) {
	for _, kind := range ownership.AutoscalerKinds() {
		if kind.Optional {
			served, err := client.Discover(ctx, schema.GroupKind{Group: kind.Resource.Group, Kind: kind.Name})
			if err != nil {
				fail(err)
			}
			if served == nil {
				continue
			}
		}
		ref := kube.Ref{GroupVersionResource: kind.Resource, Namespace: namespace}
		_, err := client.ReadList(ctx, ref, kube.ListOptions{Retry: true}, func(item []byte) error {
			autoscaler, err := kind.Decode(item)
			if err != nil {
				fail(ref.Permission("list").Explain(err))
			}
			if autoscaler != nil {
				visit(autoscaler, item)
			}
			return nil
		})
		if err != nil {
			fail(ref.Permission("list").Explain(err))
		}
	}
}
