package guards

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"

	"replicaguard.io/replicaguard/internal/evidence"
	"replicaguard.io/replicaguard/internal/guard"
	"replicaguard.io/replicaguard/internal/kube"
	"replicaguard.io/replicaguard/internal/policy"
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
	const hint = "'replicaguard status -A' lists the guarded operators"
	live, err := guard.GetWorkload(ctx, client, id)
	if apierrors.IsNotFound(err) {
		return nil, "", fmt.Errorf("there is no %s; %s", id.Title(), hint)
	} else if err != nil {
		return nil, "", err
	}
	if host := guard.ServerHost(live.Spec.Template.Spec); host != "" {
		gateways, err := Gateways(ctx, client, host)
		if ServiceNamespace(host) == "" {
			// Any gateway could be behind such a host, or none.
			gateways = slices.DeleteFunc(gateways, func(g *Guard) bool {
				return g.ask(ctx, evidence.DefaultPeriod).Operator(live.Account()).Requests == 0
			})
		}
		if err != nil || len(gateways) > 0 {
			return gateways, live.Account(), err
		}
	}
	return nil, "", fmt.Errorf("%s has no guard; %s", id.Title(), hint)
}

// SetMode stores a mode override in the guard's record, and waits until every replica that runs follows it.
// It returns how many those are.
func (g *Guard) SetMode(ctx context.Context, s policy.ModeOverride, now time.Time) (int, error) {
	if err := g.checkSwitchable(s.Mode); err != nil {
		return 0, err
	}
	// A short override may be over before the wait is.
	timeout := min(confirmTimeout, s.Until.Sub(now))
	return g.store(ctx, g.Record.SetOverride(s, now), s, timeout)
}

// Resume ends the mode override of a caller, or with an empty one every override. It returns as SetMode does.
func (g *Guard) Resume(ctx context.Context, caller string, now time.Time) (int, error) {
	if err := g.checkSwitchable(policy.Enforce); err != nil {
		return 0, err
	}
	if _, forAll := policy.OverrideFor(g.Record.Overrides(now), ""); forAll && caller != "" {
		return 0, fmt.Errorf("the whole %s is switched; to end that: %s", g, g.ID.Command("mode", "resume"))
	}
	return g.store(ctx, g.Record.Resume(caller), policy.ModeOverride{Caller: caller}, confirmTimeout)
}

func (g *Guard) checkSwitchable(mode policy.Mode) error {
	switch {
	case g.Fault != nil && g.Fault.State == Lost && len(g.Replicas) == 0:
		return fmt.Errorf("the %s is lost, so there is nothing to switch: %s", g, g.Fault.Cause)
	case g.Record == nil:
		fix, commands := g.RecordFix()
		return fmt.Errorf("the %s keeps no record, so its mode cannot be switched; %s\n"+
			"without a restart, one workload is switched by: "+
			"kubectl annotate hpa NAME --overwrite replicaguard.io/mode=%s",
			g, strings.Join(append([]string{fix}, commands...), ": "), mode)
	}
	return nil
}

// store patches the record, and waits until each replica that runs follows an override, or follows none
// if want has no mode.
func (g *Guard) store(
	ctx context.Context, patch guard.RecordPatch, want policy.ModeOverride, timeout time.Duration,
) (int, error) {
	if err := g.client.Patch(ctx, g.ID.Record(), patch); err != nil {
		return 0, err
	}
	running := *g
	running.Replicas = slices.DeleteFunc(slices.Clone(g.Replicas), func(r Replica) bool { return !r.runs() })
	var unconfirmed error
	err := wait.PollUntilContextTimeout(ctx, confirmEvery, timeout, true, func(context.Context) (bool, error) {
		unconfirmed = running.ask(ctx, evidence.DefaultPeriod).checkFollows(want)
		return unconfirmed == nil, nil
	})
	if err != nil {
		return 0, fmt.Errorf("the change is stored in the ConfigMap %s, but not confirmed: %w",
			g.Record.Name, unconfirmed)
	}
	return len(running.Replicas), nil
}

// checkFollows names a replica that is not seen to follow a mode override.
func (r Report) checkFollows(s policy.ModeOverride) error {
	if r.Unreachable > 0 {
		return errors.New(r.lastFailure())
	}
	for i, answer := range r.answers {
		seen, _ := policy.OverrideFor(answer.Switches, s.Caller)
		switch {
		case answer.Record == "":
			return fmt.Errorf("%s does not read its record; its image may be too old, or its Role may be missing",
				r.Replicas[i])
		case seen.Mode != s.Mode || !seen.Until.Equal(s.Until):
			return fmt.Errorf("%s has not seen it", r.Replicas[i])
		}
	}
	return nil
}
