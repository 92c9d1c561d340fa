package guards

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"

	"replicaguard.io/replicaguard/internal/cli/workload"
	"replicaguard.io/replicaguard/internal/guard"
	"replicaguard.io/replicaguard/internal/kube"
	"replicaguard.io/replicaguard/internal/policy"
	"replicaguard.io/replicaguard/internal/status"
)

const (
	confirmEvery   = 200 * time.Millisecond
	confirmTimeout = 15 * time.Second
)

// Of finds what guards a workload: its sidecar, the gateway that it uses, or itself if it is a gateway.
// The caller is the workload's account where the guard serves others too.
func Of(ctx context.Context, client *kube.Client, id guard.Workload) (_ []*Guard, caller string, _ error) {
	found, err := Search(ctx, client, id.Namespace, id.String())
	if err != nil || len(found.Guards) > 0 {
		return found.Guards, "", errors.Join(err, found.RecordsErr)
	}
	live, err := workload.Read(ctx, client, id)
	if apierrors.IsNotFound(err) {
		return nil, "", fmt.Errorf("there is no %s in %s; 'replicaguard status -A' lists the guarded operators", id, id.Namespace)
	} else if err != nil {
		return nil, "", err
	}
	if host := workload.ServerHost(live.Spec.Template.Spec); host != "" {
		gateways, err := Gateways(ctx, client, host)
		if ServiceNamespace(host) == "" {
			// Any gateway could be behind such a host, or none.
			gateways = slices.DeleteFunc(gateways, func(g *Guard) bool { return !g.hasServed(ctx, client, live.Account()) })
		}
		if err != nil || len(gateways) > 0 {
			return gateways, live.Account(), err
		}
	}
	return nil, "", fmt.Errorf("%s in %s has no guard; 'replicaguard status -A' lists the guarded operators", id, id.Namespace)
}

func (g *Guard) hasServed(ctx context.Context, client *kube.Client, caller string) bool {
	return slices.ContainsFunc(g.Status(ctx, client, status.DefaultPeriod).Operators, func(o status.Operator) bool { return o.Caller == caller && o.Requests > 0 })
}

// Switch stores a switch in the guard's record, and returns how many replicas follow it once all that run do.
func (g *Guard) Switch(ctx context.Context, client *kube.Client, s policy.Switch, now time.Time) (int, error) {
	if err := g.checkSwitchable(s.Mode); err != nil {
		return 0, err
	}
	// A short switch may be over before the wait is.
	timeout := min(confirmTimeout, s.Until.Sub(now))
	return g.store(ctx, client, g.Record.Switch(s, now), s, timeout)
}

// Resume ends the switch of a caller, or with an empty one every switch. It returns as Switch does.
func (g *Guard) Resume(ctx context.Context, client *kube.Client, caller string, now time.Time) (int, error) {
	if err := g.checkSwitchable(policy.Enforce); err != nil {
		return 0, err
	}
	if _, forAll := policy.SwitchFor(g.Record.Switches(now), ""); forAll && caller != "" {
		return 0, fmt.Errorf("the whole %s is switched; to end that: %s", g, g.command("mode", "resume"))
	}
	return g.store(ctx, client, g.Record.Resume(caller), policy.Switch{Caller: caller}, confirmTimeout)
}

func (g *Guard) checkSwitchable(mode policy.Mode) error {
	switch {
	case g.Fault != nil && g.Fault.State == Lost && len(g.Replicas) == 0:
		return fmt.Errorf("the %s is lost, so there is nothing to switch: %s", g, g.Fault.Cause)
	case g.Record == nil:
		fix, commands := g.RecordFix()
		return fmt.Errorf("the %s keeps no record, so its mode cannot be switched; %s\n"+
			"without a restart, one workload is switched by: kubectl annotate hpa NAME --overwrite replicaguard.io/mode=%s",
			g, strings.Join(append([]string{fix}, commands...), ": "), mode)
	}
	return nil
}

// store patches the record, and waits until each replica that runs follows a switch, or none if that has no mode.
func (g *Guard) store(
	ctx context.Context, client *kube.Client, patch guard.RecordPatch, want policy.Switch, timeout time.Duration,
) (int, error) {
	if err := client.Patch(ctx, guard.ConfigMaps.In(g.Namespace).Named(g.Record.Name), patch); err != nil {
		return 0, err
	}
	running := *g
	running.Replicas = slices.DeleteFunc(slices.Clone(g.Replicas), func(r Replica) bool {
		return r.Pod.Status.Phase != corev1.PodRunning
	})
	var doubt error
	err := wait.PollUntilContextTimeout(ctx, confirmEvery, timeout, true, func(context.Context) (bool, error) {
		doubt = running.ask(ctx, client, status.DefaultPeriod).doubt(want)
		return doubt == nil, nil
	})
	if err != nil {
		return 0, fmt.Errorf("the change is stored in the ConfigMap %s, but not confirmed: %w", g.Record.Name, doubt)
	}
	return len(running.Replicas), nil
}

// doubt says which replica is not seen to follow a switch.
func (r Report) doubt(s policy.Switch) error {
	if r.Unreachable > 0 {
		return errors.New(r.Problems[len(r.Problems)-1].Message)
	}
	for i, answer := range r.answers {
		seen, _ := policy.SwitchFor(answer.Switches, s.Caller)
		switch {
		case answer.Record == "":
			return fmt.Errorf("%s does not read its record; its image may be too old, or its Role may be missing", r.Replicas[i])
		case seen.Mode != s.Mode || !seen.Until.Equal(s.Until):
			return fmt.Errorf("%s has not seen it", r.Replicas[i])
		}
	}
	return nil
}
