package guards

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"replicaguard.io/replicaguard/internal/evidence"
	"replicaguard.io/replicaguard/internal/guard"
	"replicaguard.io/replicaguard/internal/kube"
	"replicaguard.io/replicaguard/internal/policy"
)

// removalGrace is how long after an uninstall an operator's old pods may still call the gateway.
const removalGrace = 10 * time.Minute

// gatewayRows has a row for each service account that calls the gateway or that its policy names. own is the
// gateway's own row, which is shown only if it has a fault or no operator.
func (g *Guard) gatewayRows(ctx context.Context, report Report, own Row, fault *Fault) []Row {
	var rows []Row
	podsIn := map[string]podsByAccount{}
	for _, o := range report.Operators {
		namespace, account, isAccount := strings.Cut(o.Caller, "/")
		if !isAccount {
			continue
		}
		if _, tried := podsIn[namespace]; !tried {
			podsIn[namespace] = g.listOperatorPods(ctx, namespace, report)
		}
		listed, pods := podsIn[namespace] != nil, podsIn[namespace][o.Caller]
		if g.wasRemoved(o, pods) {
			continue
		}
		row := own
		row.Namespace, row.Name = namespace, "serviceaccount/"+account
		if len(pods) > 0 {
			row.Name = guard.WorkloadOf(pods[0]).Argument()
		}
		var operatorFault *Fault
		switch {
		case report.Unreachable == len(report.Replicas):
			operatorFault = &Fault{State: Unknown, Fix: "see the gateway's own state"}
		case listed && len(pods) == 0:
			operatorFault = &Fault{State: Stopped}
		case listed && o.Mode != policy.Pass:
			operatorFault = g.clientFault(o, pods[0], report)
		}
		rows = append(rows, g.row(row, o, report, operatorFault))
	}
	if fault != nil || len(rows) == 0 {
		own.Fault = *cmp.Or(fault, &Fault{State: Guarded})
		rows = slices.Insert(rows, 0, own)
	}
	return rows
}

// podsByAccount has each account's pods, with those that are pointed at a guard first.
type podsByAccount map[string][]*corev1.Pod

// listOperatorPods returns the pods of a report's operators in one namespace, or nil if they cannot be listed.
func (g *Guard) listOperatorPods(ctx context.Context, namespace string, report Report) podsByAccount {
	pods := podsByAccount{}
	_, err := kube.List(ctx, g.client, guard.Pods.In(namespace), "", func(pod *corev1.Pod) {
		account := guard.Account(namespace, pod.Spec)
		switch {
		case !guard.IsActive(pod) || report.Operator(account).Caller == "":
		case guard.UsesOwnCluster(pod.Spec):
			pods[account] = append(pods[account], pod)
		default:
			pods[account] = slices.Insert(pods[account], 0, pod)
		}
	})
	if err != nil {
		return nil
	}
	return pods
}

// wasRemoved reports whether an operator was taken off the gateway on purpose, or has a sidecar instead.
func (g *Guard) wasRemoved(o evidence.Operator, pods []*corev1.Pod) bool {
	if len(pods) > 0 && !guard.UsesOwnCluster(pods[0].Spec) {
		_, _, hasSidecar := guard.ServerContainer(pods[0].Spec)
		return hasSidecar
	}
	if g.Record == nil {
		return false
	}
	removed := g.Record.Removed(o.Caller)
	return !removed.IsZero() && o.LastRequest.Before(removed.Add(removalGrace))
}

// clientFault returns nil if an operator's requests reach the gateway.
func (g *Guard) clientFault(o evidence.Operator, pod *corev1.Pod, report Report) *Fault {
	switch {
	case guard.UsesOwnCluster(pod.Spec):
		id := guard.WorkloadOf(pod)
		return &Fault{
			State: Bypassed, Cause: "none of its pods is pointed at the " + g.String(),
			Fix:      "point it at the gateway, or if you removed that on purpose, uninstall it",
			Commands: []string{id.Command("install", "--gateway", "HOST"), id.Command("uninstall")},
		}
	case o.Requests > 0 || report.Unreachable > 0:
		return nil
	case isSettled(pod, report.Now) && report.Now.Sub(report.Since) >= maxSilence:
		return noTraffic()
	}
	return &Fault{State: Starting}
}
