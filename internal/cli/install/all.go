package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"replicaguard.io/replicaguard/internal/cli/guards"
	"replicaguard.io/replicaguard/internal/cli/inject"
	"replicaguard.io/replicaguard/internal/cli/installed"
	"replicaguard.io/replicaguard/internal/cli/workload"
	"replicaguard.io/replicaguard/internal/guard"
	"replicaguard.io/replicaguard/internal/kube"
)

// UpgradeAll gives every sidecar in a namespace, or with none in the cluster, another image.
// It stops at the first failure, since a bad image is bad for all.
func (r *Runner) UpgradeAll(ctx context.Context, namespace string, request Request) error {
	inventory, err := installed.List(ctx, r.Client, namespace)
	if err != nil {
		return err
	}
	found, _, err := r.survey(ctx, namespace, func(live *workload.Live) bool {
		hasPolicy := inventory.For(live.ID).Objects.OfKind(inject.AdmissionPolicyKind) != nil
		return hasPolicy || inject.HasSidecar(live.Spec.Template.Spec)
	})
	if err != nil {
		return err
	}
	request.onlyUpgrades = true
	for i, id := range r.inOrder(found) {
		if err := r.Install(ctx, id, request); errors.Is(err, errNothingToUpgrade) {
			r.warn("%s is left as it is, since %v", title(id), err)
		} else if err != nil {
			return fmt.Errorf("%w\nstopped with %d of %d sidecars done", err, i, len(found))
		}
	}
	return nil
}

// UninstallAll takes out every guard there, and what is left of guards whose sidecar or workload has gone.
func (r *Runner) UninstallAll(ctx context.Context, namespace string) error {
	found, gateways, err := r.survey(ctx, namespace, func(live *workload.Live) bool {
		return inject.IsInjected(live.Spec.Template.Spec)
	})
	if err != nil {
		return err
	}
	inventory, err := installed.List(ctx, r.Client, namespace)
	if err != nil {
		return err
	}
	for _, o := range inventory.Objects {
		if id, ok := o.Workload(); ok && !gateways[id] && (namespace == "" || id.Namespace == namespace) {
			found[id] = true
		}
	}
	var failures []error
	for _, id := range r.inOrder(found) {
		if err := r.Uninstall(ctx, id); err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", title(id), err))
		}
		if ctx.Err() != nil {
			break
		}
	}
	return errors.Join(failures...)
}

type workloadSet map[guard.Workload]bool

// survey finds the operators that match, and names the guards that it has to leave alone.
func (r *Runner) survey(
	ctx context.Context, namespace string, matches func(*workload.Live) bool,
) (operators, gateways workloadSet, err error) {
	operators, gateways = workloadSet{}, workloadSet{}
	for _, kind := range guard.WorkloadKinds {
		if _, err := kube.List(ctx, r.Client, guard.Workload{Namespace: namespace, Kind: kind}.Ref(), "", func(live *workload.Live) {
			id := guard.Workload{Namespace: live.Namespace, Kind: kind, Name: live.Name}
			live.ID = id
			if guards.IsGateway(live.Spec.Template.Labels) {
				gateways[id] = true
				r.note("the gateway %s is left as it is; change it with the Helm release or the manifests that it came from", title(id))
			} else if matches(live) {
				operators[id] = true
			}
		}); err != nil {
			return nil, nil, err
		}
	}
	running, err := guards.Find(ctx, r.Client, namespace, "")
	for _, g := range running {
		if _, err := guard.ParseWorkload(g.Workload); err != nil {
			r.note("the %s is left as it is; change its manifests with 'replicaguard inject'", g)
		}
	}
	return operators, gateways, err
}

func (r *Runner) inOrder(set workloadSet) []guard.Workload {
	if len(set) == 0 {
		r.Out.Line("Found no guard to change.")
	}
	return slices.SortedFunc(maps.Keys(set), func(a, b guard.Workload) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.String(), b.String()))
	})
}
