package guards

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"replicaguard.io/replicaguard/internal/guard"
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

// Words returns the state as a table prints it.
func (s State) Words() string { return strings.ReplaceAll(string(s), "-", " ") }

// IsBroken reports whether the operator is unguarded by mistake.
func (s State) IsBroken() bool { return s == Lost || s == CannotStart || s == Bypassed }

// Runs reports whether any replica does.
func (g *Guard) Runs() bool { return slices.ContainsFunc(g.Replicas, Replica.runs) }

func (r Replica) runs() bool { return r.Pod.Status.Phase == corev1.PodRunning }

// RecordFix says how a guard comes to have a record.
func (g *Guard) RecordFix() (fix string, commands []string) {
	if g.Gateway {
		return "upgrade the gateway's manifests and its image", nil
	}
	return "upgrade the sidecar with install or inject, which add the Role for it",
		[]string{g.ID.Command("install", "--image", "IMAGE")}
}

// podFault returns nil unless a pod shows that it cannot start.
func (g *Guard) podFault() *Fault {
	for _, r := range g.Replicas {
		failure, failed := guard.FailureOf(r.Pod)
		age := time.Since(r.Pod.CreationTimestamp.Time)
		fault := &Fault{
			State: CannotStart, Cause: failure.String(), Fix: "see the pod's Events",
			Commands: []string{text.Command("kubectl", "describe", "pod", r.Pod.Name, "-n", r.Pod.Namespace)},
		}
		switch {
		case r.lacksRestartPolicy():
			fault.Cause = "the sidecar is an init container without restartPolicy, which a server before 1.29 drops, " +
				"so the operator never starts"
			fault.Fix, fault.Commands = "inject again with --legacy-sidecar", nil
		case failure.IsGuardImage() && !g.Gateway:
			fault.Fix = "name an image that the node can pull with the pod's imagePullSecrets"
			fault.Commands = []string{g.ID.Command("install", "--image", "IMAGE")}
		case failure.Reason == "CrashLoopBackOff":
			fault.Fix = "read why it exits"
			fault.Commands = []string{
				text.Command("kubectl", "logs", r.Pod.Name, "-n", r.Pod.Namespace, "-c", failure.Container,
					"--previous"),
			}
		case failed:
		case r.Pod.Status.Phase == corev1.PodPending && age > maxPending:
			fault.Cause = fmt.Sprintf("pod %s has been Pending for %s", r.Pod.Name, text.Span(age))
		default:
			continue
		}
		return fault
	}
	return nil
}

// lacksRestartPolicy reports whether the sidecar is an ordinary init container, which never ends.
func (r Replica) lacksRestartPolicy() bool {
	isSidecar := func(c corev1.Container) bool { return c.Name == r.Container.Name }
	return r.Container.RestartPolicy == nil && slices.ContainsFunc(r.Pod.Spec.InitContainers, isSidecar)
}
