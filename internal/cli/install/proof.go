package install

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"replicaguard.io/replicaguard/internal/cli/guards"
	"replicaguard.io/replicaguard/internal/cli/inject"
	"replicaguard.io/replicaguard/internal/cli/workload"
	"replicaguard.io/replicaguard/internal/status"
	"replicaguard.io/replicaguard/internal/text"
)

// proof looks for the operator's requests at its guard.
type proof struct {
	*Runner
	// gateway is empty for a sidecar. earlier counts the requests that it had from this account before.
	gateway string
	earlier int64
	plan    *plan
	// outcome is set once nothing is missing.
	outcome string
}

func (r *Runner) newProof(ctx context.Context, p *plan) *proof {
	proof := &proof{Runner: r, gateway: p.settings.GatewayHost(), plan: p}
	if proof.gateway != "" && p.restarts && r.Wait {
		gateways, _ := guards.Gateways(ctx, r.Client, proof.gateway) // missing says so if they cannot be found.
		for _, g := range gateways {
			proof.earlier += operatorIn(g.Status(ctx, r.Client, status.DefaultPeriod), p.live.Account()).Requests
		}
	}
	return proof
}

func operatorIn(report guards.Report, account string) status.Operator {
	if i := slices.IndexFunc(report.Operators, func(o status.Operator) bool { return o.Caller == account }); i >= 0 {
		return report.Operators[i]
	}
	return status.Operator{}
}

// missing says what the proof lacks, or nothing.
func (p *proof) missing(ctx context.Context, live *workload.Live) (string, error) {
	if !inject.SameGuard(live.Spec.Template.Spec, p.plan.template.Spec) {
		return "", finalError{errors.New("something has undone the change to the pod template; make it where the workload comes from, with 'replicaguard inject'")}
	}
	if live.Desired() == 0 {
		p.outcome = p.plan.whereItIs() + ", which has no pods. It has not been seen to work."
		return "", nil
	}
	found, err := p.find(ctx, live)
	if p.gateway != "" && len(found) == 0 {
		p.outcome = fmt.Sprintf("%s now uses %s. Its requests have not been seen, since that gateway's pods were not found.", title(live.ID), p.gateway)
		return "", nil
	} else if err != nil {
		return "", err
	}
	requests, state := -p.earlier, guards.Guarded
	for _, g := range found {
		report := g.Status(ctx, p.Client, status.DefaultPeriod)
		operator := operatorIn(report, live.Account())
		if operator.Requests > 0 && !operator.Routed {
			return "", finalError{fmt.Errorf("no route of the %s matches %s; add it to the serviceAccounts of a route", g, live.Account())}
		}
		if lack := unfit(report, live.Account()); lack != "" {
			return lack, nil
		}
		if g.Gateway {
			requests += operator.Requests
		} else {
			requests += g.Answered(report)
		}
		for _, row := range report.Rows {
			if row.Caller == live.Account() && (row.State == guards.Audit || row.State == guards.Paused) {
				state = row.State
			}
		}
	}
	if requests <= 0 {
		return "no request of the operator has come through the guard", nil
	}
	p.outcome = fmt.Sprintf("%s %s: the API server has answered %s through the guard.", title(live.ID), phrases[state], text.Count(requests, "request"))
	return "", nil
}

var phrases = map[guards.State]string{guards.Guarded: "is guarded", guards.Audit: "has a guard in audit mode", guards.Paused: "has a guard that is paused"}

func (p *proof) find(ctx context.Context, live *workload.Live) ([]*guards.Guard, error) {
	if p.gateway != "" {
		return guards.Gateways(ctx, p.Client, p.gateway)
	}
	found, err := guards.Search(ctx, p.Client, live.Namespace, live.ID.String())
	for _, g := range found.Guards {
		if g.Fault != nil && g.Fault.State == guards.Lost {
			return nil, finalError{errors.New("the guard is lost: " + g.Fault.Cause)}
		}
	}
	return found.Guards, err
}

// unfit says why a guard would let a reset through. Of one that cannot be asked, the record has to speak.
func unfit(report guards.Report, account string) string {
	for _, problem := range report.Problems {
		if problem.Blinds(account) && problem.Kind != status.Unreachable {
			return problem.Message
		}
	}
	if report.Unreachable == 0 && !report.Ready {
		return "the guard has not listed the autoscalers"
	}
	return ""
}
