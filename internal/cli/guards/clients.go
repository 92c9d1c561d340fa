package guards

import (
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"replicaguard.io/replicaguard/internal/cli/output"
	"replicaguard.io/replicaguard/internal/cli/workload"
	"replicaguard.io/replicaguard/internal/kube"
	"replicaguard.io/replicaguard/internal/policy"
	"replicaguard.io/replicaguard/internal/status"
)

// windDown is how long after a removal an operator's old pods may still call.
const windDown = 10 * time.Minute

// gatewayRows has a row for each service account that calls the gateway or that its policy names.
func (g *Guard) gatewayRows(ctx context.Context, client *kube.Client, report Report, own Row, fault *Fault) (rows []Row) {
	podsOf := podsByAccount(ctx, client, report.Operators)
	for _, o := range report.Operators {
		namespace, account, isAccount := strings.Cut(o.Caller, "/")
		pods, listed := podsOf[namespace]
		clients := pods[o.Caller]
		if !isAccount || g.hasLetGo(o, clients) {
			continue
		}
		row, state := own, (*Fault)(nil)
		if row.Namespace, row.Name = namespace, "serviceaccount/"+account; len(clients) > 0 {
			row.Name = strings.TrimPrefix(WorkloadOf(clients[0]), "deployment/")
		}
		switch {
		case report.Unreachable == len(report.Replicas):
			state = &Fault{State: Unknown, Fix: "see the gateway's own state"}
		case listed && len(clients) == 0:
			state = &Fault{State: Stopped}
		case listed && o.Mode != policy.Pass:
			state = clientFault(row, o, clients, report)
		}
		rows = append(rows, g.row(row, o, report, state))
	}
	if own.State = Guarded; fault != nil {
		own.Fault = *fault
	}
	if fault != nil || len(rows) == 0 {
		rows = slices.Insert(rows, 0, own)
	}
	return rows
}

// podsByAccount lists the callers' pods, with the redirected ones first. It leaves out a namespace that cannot be listed.
func podsByAccount(ctx context.Context, client *kube.Client, operators []status.Operator) map[string]map[string][]*corev1.Pod {
	byNamespace := map[string]map[string][]*corev1.Pod{}
	for _, o := range operators {
		if namespace, _, ok := strings.Cut(o.Caller, "/"); ok {
			if byNamespace[namespace] == nil {
				byNamespace[namespace] = map[string][]*corev1.Pod{}
			}
			byNamespace[namespace][o.Caller] = nil
		}
	}
	for namespace, pods := range byNamespace {
		if _, err := kube.List(ctx, client, workload.Pods.In(namespace), "", func(pod *corev1.Pod) {
			account := workload.Account(namespace, pod.Spec)
			switch known, wanted := pods[account]; {
			case !wanted || !Alive(pod):
			case workload.UsesOwnCluster(pod.Spec):
				pods[account] = append(known, pod)
			default:
				pods[account] = slices.Insert(known, 0, pod)
			}
		}); err != nil {
			delete(byNamespace, namespace)
		}
	}
	return byNamespace
}

// hasLetGo reports whether an operator was taken off the gateway on purpose, or has a sidecar instead.
func (g *Guard) hasLetGo(o status.Operator, pods []*corev1.Pod) bool {
	if len(pods) > 0 && !workload.UsesOwnCluster(pods[0].Spec) {
		_, _, hasSidecar := guardIn(pods[0].Spec)
		return hasSidecar
	}
	return g.Record != nil && !g.Record.Removed(o.Caller).IsZero() && o.LastRequest.Before(g.Record.Removed(o.Caller).Add(windDown))
}

func clientFault(row Row, o status.Operator, pods []*corev1.Pod, report Report) *Fault {
	switch {
	case workload.UsesOwnCluster(pods[0].Spec):
		command := func(verb string, flags ...string) string {
			return output.Command(append([]string{"replicaguard", verb, row.Name, "-n", row.Namespace}, flags...)...)
		}
		return &Fault{
			Bypassed, "none of its pods is pointed at the " + row.Guard, "point it at the gateway, or if it was meant to go, say so",
			[]string{command("install", "--gateway", "HOST"), command("uninstall")},
		}
	case o.Requests > 0 || report.Unreachable > 0:
		return nil
	case isSettled(pods[0], report.Now) && report.Now.Sub(report.Since) >= maxSilence:
		return noTraffic()
	}
	return &Fault{State: Starting}
}
