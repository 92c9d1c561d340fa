package guards

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"replicaguard.io/replicaguard/internal/cli/output"
	"replicaguard.io/replicaguard/internal/cli/workload"
	"replicaguard.io/replicaguard/internal/text"
)

// maxPending is longer than it takes to add a node and pull an image.
const maxPending = 10 * time.Minute

// State is how an operator stands with its guard.
type State string

// The states.
const (
	Guarded     State = "guarded"
	Audit       State = "audit"
	Paused      State = "paused"
	Stuck       State = "stuck"
	Bypassed    State = "bypassed"
	CannotStart State = "cannot-start"
	Lost        State = "lost"
	Starting    State = "starting"
	Stopped     State = "stopped"
	Unknown     State = "unknown"
)

// Fault is a State, with what a person needs to know if it is a bad one.
type Fault struct {
	State State  `json:"state"`
	Cause string `json:"cause,omitempty"`
	// Fix says what to do. Commands, if there are any, do it.
	Fix      string   `json:"fix,omitempty"`
	Commands []string `json:"commands,omitempty"`
}

// Runs reports whether any replica does.
func (g *Guard) Runs() bool {
	return slices.ContainsFunc(g.Replicas, func(r Replica) bool { return r.Pod.Status.Phase == corev1.PodRunning })
}

func (g *Guard) command(verb string, flags ...string) string {
	return output.Command(append([]string{"replicaguard", verb, strings.TrimPrefix(g.Workload, "deployment/"), "-n", g.Namespace}, flags...)...)
}

// RecordFix says how a guard comes to have a record.
func (g *Guard) RecordFix() (fix string, commands []string) {
	if g.Gateway {
		return "upgrade the gateway's manifests and its image", nil
	}
	return "upgrade the sidecar with install or inject, which add the Role for it", []string{g.command("install", "--image", "IMAGE")}
}

func (g *Guard) podFault() *Fault {
	for _, r := range g.Replicas {
		describe := output.Command("kubectl", "describe", "pod", r.Pod.Name, "-n", g.Namespace)
		failure, failed := workload.FailureOf(r.Pod)
		switch pending := time.Since(r.Pod.CreationTimestamp.Time); {
		case r.lacksRestartPolicy():
			return &Fault{
				State: CannotStart, Fix: "inject again with --legacy-sidecar",
				Cause: "the sidecar is an init container without restartPolicy, which a server before 1.29 drops, " +
					"so the operator never starts",
			}
		case failed && failure.AboutImage() && strings.HasPrefix(failure.Container, "replicaguard") && !g.Gateway:
			return &Fault{CannotStart, failure.String(), "name an image that the node can pull with the pod's imagePullSecrets", []string{g.command("install", "--image", "IMAGE")}}
		case failed && failure.Reason == "CrashLoopBackOff":
			logs := output.Command("kubectl", "logs", r.Pod.Name, "-n", g.Namespace, "-c", failure.Container, "--previous")
			return &Fault{CannotStart, failure.String(), "read why it exits", []string{logs}}
		case failed:
			return &Fault{CannotStart, failure.String(), "see the pod's Events", []string{describe}}
		case r.Pod.Status.Phase == corev1.PodPending && pending > maxPending:
			return &Fault{CannotStart, fmt.Sprintf("pod %s has been Pending for %s", r.Pod.Name, text.Span(pending)), "see the pod's Events", []string{describe}}
		}
	}
	return nil
}

// lacksRestartPolicy reports whether the sidecar is an ordinary init container, which never ends.
func (r Replica) lacksRestartPolicy() bool {
	isSidecar := func(c corev1.Container) bool { return c.Name == r.Container.Name }
	return r.Container.RestartPolicy == nil && slices.ContainsFunc(r.Pod.Spec.InitContainers, isSidecar)
}
