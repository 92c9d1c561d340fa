package install

import (
	"context"
	"fmt"

	"replicaguard.io/replicaguard/internal/cli/guards"
	"replicaguard.io/replicaguard/internal/evidence"
	"replicaguard.io/replicaguard/internal/guard"
	"replicaguard.io/replicaguard/internal/text"
)

// proof waits for the sign that an install works: a request of the operator that has come through the guard.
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
			proof.earlier += g.Status(ctx, evidence.DefaultPeriod).Operator(p.live.Account()).Requests
		}
	}
	return proof
}

// missing says what has yet to be seen, or returns "".
func (p *proof) missing(ctx context.Context, live *guard.LiveWorkload) (string, error) {
	if !guard.SameGuard(live.Spec.Template.Spec, p.plan.template.Spec) {
		return "", finalErrorf("something has undone the change to the pod template; " +
			"make it where the workload comes from, with 'replicaguard inject'")
	}
	if live.Desired() == 0 {
		p.outcome = p.plan.whereItIs() + ", which has no pods. It has not been seen to work."
		return "", nil
	}
	found, err := p.find(ctx, live)
	if p.gateway != "" && len(found) == 0 {
		p.outcome = fmt.Sprintf("%s now uses %s. Its requests have not been seen, "+
			"since that gateway's pods were not found.", live.ID.Title(), p.gateway)
		return "", nil
	} else if err != nil {
		return "", err
	}
	requests, state := -p.earlier, guards.Guarded
	for _, g := range found {
		report := g.Status(ctx, evidence.DefaultPeriod)
		operator := report.Operator(live.Account())
		if operator.Requests > 0 && !operator.Routed {
			return "", finalErrorf("no route of the %s matches %s; add it to the serviceAccounts of a route",
				g, live.Account())
		}
		if reason := whyNotGuarding(report, live.Account()); reason != "" {
			return reason, nil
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
	p.outcome = fmt.Sprintf("%s %s: the API server has answered %s through the guard.",
		live.ID.Title(), phrases[state], text.Count(requests, "request"))
	return "", nil
}

var phrases = map[guards.State]string{
	guards.Guarded: "is guarded",
	guards.Audit:   "has a guard in audit mode",
	guards.Paused:  "has a guard that is paused",
}

func (p *proof) find(ctx context.Context, live *guard.LiveWorkload) ([]*guards.Guard, error) {
	if p.gateway != "" {
		return guards.Gateways(ctx, p.Client, p.gateway)
	}
	found, err := guards.Search(ctx, p.Client, live.Namespace, live.ID.String())
	for _, g := range found.Guards {
		if g.Fault != nil && g.Fault.State == guards.Lost {
			return nil, finalErrorf("the guard is lost: %s", g.Fault.Cause)
		}
	}
	return found.Guards, err
}

// whyNotGuarding says why a guard would let a reset through, or returns "". A replica that cannot be asked is no
// reason, since the record shows its requests too.
func whyNotGuarding(report guards.Report, account string) string {
	for _, problem := range report.Problems {
		if problem.Blinds(account) && problem.Kind != evidence.Unreachable {
			return problem.Message
		}
	}
	if report.Unreachable == 0 && !report.Ready {
		return "the guard has not listed the autoscalers"
	}
	return ""
}
