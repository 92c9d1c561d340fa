package guards

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"replicaguard.io/replicaguard/internal/cli/inject"
	"replicaguard.io/replicaguard/internal/cli/workload"
	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/internal/kube"
	"replicaguard.io/replicaguard/internal/policy"
	"replicaguard.io/replicaguard/internal/status"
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
	// Until is when the mode switches back.
	Until time.Time `json:"until,omitzero"`
	// Guard is as in Report. Kind is sidecar or gateway, and Version is replicaguard's.
	Guard    string         `json:"guard"`
	Kind     string         `json:"kind"`
	Version  string         `json:"version,omitempty"`
	Verdict  status.Verdict `json:"verdict,omitempty"`
	Evidence string         `json:"evidence,omitempty"`
	// Flags are a sidecar's settings, as install takes them.
	Flags    []string `json:"flags,omitempty"`
	settings *inject.Settings
}

func (g *Guard) rows(ctx context.Context, client *kube.Client, report Report) []Row {
	own := Row{Namespace: g.Namespace, Name: strings.TrimPrefix(g.Workload, "deployment/"), Guard: report.Guard, Kind: KindSidecar, Version: report.Version}
	if g.Settings != nil {
		own.Flags, own.settings = g.Settings.Flags(), g.Settings
	}
	fault := g.Fault
	if fault == nil && report.Unreachable == len(report.Replicas) {
		fault = g.silent(report)
	}
	if g.Gateway {
		own.Kind = KindGateway
		return g.gatewayRows(ctx, client, report, own, fault)
	}
	operator := status.Operator{Caller: g.account, Routed: true}
	if i := slices.IndexFunc(report.Operators, func(o status.Operator) bool { return o.Caller == g.account }); i >= 0 {
		operator = report.Operators[i]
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
	return &Fault{State: Unknown, Cause: "it did not answer: " + report.Problems[len(report.Problems)-1].Message, Fix: "check that the pod runs, and that you may port-forward to it"}
}

func (g *Guard) row(row Row, o status.Operator, report Report, fault *Fault) Row {
	row.Caller, row.Verdict, row.Evidence = o.Caller, o.Verdict, o.Evidence
	if s, ok := policy.SwitchFor(report.Switches, o.Caller); ok {
		// A guard knows of no operator before its first request.
		row.Until, o.Mode = s.Until, cmp.Or(o.Mode, s.Mode)
	} else if o.Mode == "" && len(g.Replicas) > 0 && slices.Contains(g.Replicas[0].Container.Args, "--mode=audit") {
		// A guard does not say before its first request.
		o.Mode = policy.Audit
	}
	stuck := slices.IndexFunc(report.Problems, func(p status.Problem) bool { return p.Kind == string(finding.Stuck) && p.Caller == o.Caller })
	switch {
	case fault != nil:
		row.Fault = *fault
	case !o.Routed:
		row.Fault = Fault{State: Bypassed, Cause: "no route of the policy matches " + o.Caller, Fix: "add it to the serviceAccounts of a route"}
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

func (r Row) withLagging(owners []LaggingOwner) Row {
	if i := slices.IndexFunc(owners, func(o LaggingOwner) bool { return o.Workload.Caller == r.Caller }); i >= 0 && r.State == Guarded {
		r.Fault = Fault{State: Stuck, Cause: owners[i].Message}
	}
	return r
}

// Answered counts the requests that the API server has accepted through the guard's present pods.
// For a replica that did not answer, it goes by the record.
func (g *Guard) Answered(report Report) (n int64) {
	for i, replica := range g.Replicas {
		answer, host := report.answers[i], replica.Pod.Name
		if len(answer.Processes) > 0 {
			host = answer.Processes[0].Host
			n += answer.Processes[0].Answered
		}
		for _, p := range report.Processes {
			counted := len(answer.Processes) > 0 && p.ID == answer.Processes[0].ID
			if started := replica.Pod.Status.StartTime; !counted && p.Host == host && started != nil && !p.Started.Before(started.Time) {
				n += p.Answered
			}
		}
	}
	return n
}

func (g *Guard) unusedSidecar(report Report) *Fault {
	if report.Unreachable > 0 || g.Answered(report) > 0 {
		return nil
	}
	if !slices.ContainsFunc(g.Replicas, func(r Replica) bool { return isSettled(r.Pod, report.Now) }) {
		return &Fault{State: Starting}
	}
	return noTraffic()
}

func isSettled(pod *corev1.Pod, now time.Time) bool {
	since, ready := workload.ReadySince(pod)
	return ready && now.Sub(since) >= maxSilence
}

func noTraffic() *Fault {
	return &Fault{
		State: Bypassed,
		Cause: fmt.Sprintf("its pod has been ready for over %s, and none of its requests has come through the guard", text.Span(maxSilence)),
		Fix:   "name the operator's container with -c, and see docs/clients.md for clients that need another --via",
	}
}
