package install

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"replicaguard.io/replicaguard/internal/cli/guards"
	"replicaguard.io/replicaguard/internal/guard"
	"replicaguard.io/replicaguard/internal/kube"
)

// UpgradeAll gives every sidecar in a namespace, or with none in the cluster, another image.
// It stops at the first failure, since a bad image is bad for all.
func (r *Runner) UpgradeAll(ctx context.Context, namespace string, request Request) error {
	all, err := r.listAll(ctx, namespace)
	if err != nil {
		return err
	}
	found := sets.New[guard.Workload]()
	for id, pod := range all.operators {
		if guard.HasSidecar(pod) || all.For(id).Objects.AdmissionPolicy() != nil {
			found.Insert(id)
		}
	}
	request.onlyUpgrades = true
	for i, id := range r.inOrder(found) {
		err := r.Install(ctx, id, request)
		if errors.Is(err, errNothingToUpgrade) {
			r.warn("%s is left as it is, since %v", id.Title(), err)
		} else if err != nil {
			return fmt.Errorf("%w\nstopped with %d of %d sidecars done", err, i, len(found))
		}
	}
	return nil
}

// UninstallAll takes out every guard there, and what is left of guards whose sidecar or workload has gone.
func (r *Runner) UninstallAll(ctx context.Context, namespace string) error {
	all, err := r.listAll(ctx, namespace)
	if err != nil {
		return err
	}
	found := sets.New[guard.Workload]()
	for id, pod := range all.operators {
		if guard.IsInjected(pod) {
			found.Insert(id)
		}
	}
	for _, o := range all.Objects {
		if id, ok := o.Workload(); ok && !all.gateways.Has(id) && (namespace == "" || id.Namespace == namespace) {
			found.Insert(id)
		}
	}
	var failures []error
	for _, id := range r.inOrder(found) {
		if err := r.Uninstall(ctx, id); err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", id.Title(), err))
		}
		if ctx.Err() != nil {
			break
		}
	}
	return errors.Join(failures...)
}

// candidates are what --all chooses from.
type candidates struct {
	guard.Inventory
	// operators has the volumes of each workload that is no gateway, which show whether it was injected.
	operators map[guard.Workload]corev1.PodSpec
	gateways  sets.Set[guard.Workload]
}

// listAll also tells the user of the guards that --all has to leave alone.
func (r *Runner) listAll(ctx context.Context, namespace string) (*candidates, error) {
	inventory, err := guard.ListObjects(ctx, r.Client, namespace)
	if err != nil {
		return nil, err
	}
	all := &candidates{inventory, map[guard.Workload]corev1.PodSpec{}, sets.New[guard.Workload]()}
	for _, kind := range guard.WorkloadKinds {
		collection := guard.Workload{Namespace: namespace, Kind: kind}.Ref()
		_, err := kube.List(ctx, r.Client, collection, "", func(live *guard.LiveWorkload) {
			id := guard.Workload{Namespace: live.Namespace, Kind: kind, Name: live.Name}
			if guard.IsGateway(live.Spec.Template.Labels) {
				all.gateways.Insert(id)
				r.note("the gateway %s is left as it is; %s", id.Title(), changeGatewayAtSource)
			} else {
				all.operators[id] = corev1.PodSpec{Volumes: live.Spec.Template.Spec.Volumes}
			}
		})
		if err != nil {
			return nil, err
		}
	}
	running, err := guards.Find(ctx, r.Client, namespace, "")
	for _, g := range running {
		if !g.ID.HasRecord() {
			r.note("the %s is left as it is; change its manifests with 'replicaguard inject'", g)
		}
	}
	return all, err
}

func (r *Runner) inOrder(found sets.Set[guard.Workload]) []guard.Workload {
	if len(found) == 0 {
		r.Out.Line("Found no guard to change.")
	}
	return slices.SortedFunc(maps.Keys(found), guard.Workload.Compare)
}
