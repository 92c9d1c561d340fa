package guards

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"replicaguard.io/replicaguard/internal/evidence"
	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/internal/guard"
	"replicaguard.io/replicaguard/internal/policy"
	"replicaguard.io/replicaguard/internal/text"
)

// maxSilence is how long a pod may be ready before it has made a request. Operators list and watch as they start.
const maxSilence = 30 * time.Second

// The kinds of guard.
const (
	KindSidecar = "sidecar"
	KindGateway = "gateway"
)

// Row is one operator and its guard, or a gateway that has a Fault of its own or no operator.
type Row struct {
	Namespace string `json:"namespace"`
	// Name is the workload as commands take it, or serviceaccount/NAME where that is not known.
	Name   string `json:"name"`
	Caller string `json:"caller,omitempty"`
	Fault
	// Until is when a mode override ends.
	Until time.Time `json:"until,omitzero"`
	// Guard is as in Report. Kind is sidecar or gateway, and Version is replicaguard's.
	Guard    string           `json:"guard"`
	Kind     string           `json:"kind"`
	Version  string           `json:"version,omitempty"`
	Verdict  evidence.Verdict `json:"verdict,omitempty"`
	Evidence string           `json:"evidence,omitempty"`
	// Flags are a sidecar's settings, as install takes them.
	Flags    []string        `json:"flags,omitempty"`
	Settings *guard.Settings `json:"-"`
}

func (g *Guard) rows(ctx context.Context, report Report) []Row {
	own := Row{
		Namespace: g.ID.Namespace, Name: g.ID.Argument(),
		Guard: report.Guard, Kind: KindSidecar, Version: report.Version,
	}
	if g.Settings != nil {
		own.Flags, own.Settings = g.Settings.Flags(), g.Settings
	}
	fault := g.Fault
	if fault == nil && report.Unreachable == len(report.Replicas) {
		fault = g.silent(report)
	}
	if g.Gateway {
		own.Kind = KindGateway
		return g.gatewayRows(ctx, report, own, fault)
	}
	operator := report.Operator(g.account)
	if operator.Caller == "" {
		operator = evidence.Operator{Caller: g.account, Routed: true}
	}
	if fault == nil {
		fault = g.unusedSidecar(report)
	}
	return []Row{g.row(own, operator, report, fault)}
}

// silent is for a guard none of whose replicas answered.
func (g *Guard) silent(report Report) *Fault {
	if !g.Runs() {
		return &Fault{State: Starting}
	}
	return &Fault{
		State: Unknown, Cause: "it did not answer: " + report.lastFailure(),
		Fix: "check that the pod runs, and that you may port-forward to it",
	}
}

// row completes an operator's row. A fault that is not nil wins over what the report says.
func (g *Guard) row(row Row, o evidence.Operator, report Report, fault *Fault) Row {
	row.Caller, row.Verdict, row.Evidence = o.Caller, o.Verdict, o.Evidence
	// A guard states an operator's mode only after that operator's first request.
	if s, ok := policy.OverrideFor(report.Switches, o.Caller); ok {
		row.Until, o.Mode = s.Until, cmp.Or(o.Mode, s.Mode)
	} else if o.Mode == "" && len(g.Replicas) > 0 && slices.Contains(g.Replicas[0].Container.Args, "--mode=audit") {
		o.Mode = policy.Audit
	}
	stuck := slices.IndexFunc(report.Problems, func(p evidence.Problem) bool {
		return p.Kind == string(finding.Stuck) && p.Caller == o.Caller
	})
	switch {
	case fault != nil:
		row.Fault = *fault
	case !o.Routed:
		row.Fault = Fault{
			State: Bypassed, Cause: "no route of the policy matches " + o.Caller,
			Fix: "add it to the serviceAccounts of a route",
		}
	case o.Mode == policy.Pass:
		row.State = Paused
	case stuck >= 0:
		row.Fault = Fault{State: Stuck, Cause: report.Problems[stuck].Message}
	case o.Mode == policy.Audit:
		row.State = Audit
	default:
		row.State = Guarded
	}
	return row
}

// Answered counts the requests that the API server has accepted through the guard's present pods, in all the
// processes that those have run. For a replica that did not answer, it goes by the record.
func (g *Guard) Answered(report Report) (n int64) {
	for i, replica := range g.Replicas {
		current := evidence.Process{Host: replica.Pod.Name}
		if answer := report.answers[i]; len(answer.Processes) > 0 {
			current = answer.Processes[0]
		}
		n += current.Answered
		started := replica.Pod.Status.StartTime
		for _, p := range report.Processes {
			if p.ID != current.ID && p.Host == current.Host && started != nil && !p.Started.Before(started.Time) {
				n += p.Answered
			}
		}
	}
	return n
}

// unusedSidecar returns nil once a request has come through the sidecar.
func (g *Guard) unusedSidecar(report Report) *Fault {
	if report.Unreachable > 0 || g.Answered(report) > 0 {
		return nil
	}
	if !slices.ContainsFunc(g.Replicas, func(r Replica) bool { return isSettled(r.Pod, report.Now) }) {
		return &Fault{State: Starting}
	}
	return noTraffic()
}

// isSettled reports whether a pod has been ready for long enough to have made a request.
func isSettled(pod *corev1.Pod, now time.Time) bool {
	since, ready := guard.ReadySince(pod)
	return ready && now.Sub(since) >= maxSilence
}

func noTraffic() *Fault {
	return &Fault{
		State: Bypassed,
		Cause: fmt.Sprintf("its pod has been ready for over %s, and none of its requests has come through the guard",
			text.Span(maxSilence)),
		Fix: "name the operator's container with -c, and see docs/clients.md for clients that need another --via",
	}
}
