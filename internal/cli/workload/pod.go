package workload

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// failures are the kubelet's reasons for a container that waiting is unlikely to start.
var failures = []string{
	"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "CrashLoopBackOff",
	"CreateContainerConfigError", "CreateContainerError", "RunContainerError", "PostStartHookError",
}

// Failure is a container that does not start.
type Failure struct{ Pod, Container, Reason, Message string }

func (f Failure) String() string {
	return strings.TrimSuffix(fmt.Sprintf("container %s of pod %s is in %s: %s", f.Container, f.Pod, f.Reason, f.Message), ": ")
}

// AboutImage reports whether the kubelet cannot get the container's image.
func (f Failure) AboutImage() bool { return strings.Contains(f.Reason, "Image") }

// FailureOf returns the first container of a pod that does not start.
func FailureOf(pod *corev1.Pod) (Failure, bool) {
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if waiting := c.State.Waiting; waiting != nil && slices.Contains(failures, waiting.Reason) {
			return Failure{pod.Name, c.Name, waiting.Reason, waiting.Message}, true
		}
		// Between two back-offs, and on some kubelets during them, the status shows only the last exit.
		if ended := c.State.Terminated; ended != nil && ended.ExitCode != 0 && c.RestartCount > 0 {
			return Failure{pod.Name, c.Name, "CrashLoopBackOff", fmt.Sprint("exit status ", ended.ExitCode)}, true
		}
	}
	return Failure{}, false
}

// ReadySince is by the clock of the pod's node.
func ReadySince(pod *corev1.Pod) (time.Time, bool) {
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue {
			return c.LastTransitionTime.Time, true
		}
	}
	return time.Time{}, false
}

// GatewayVariable holds the HOST:PORT of the gateway that an operator's kubeconfig names.
const GatewayVariable = "REPLICAGUARD_GATEWAY"

// Variable returns the value that a container's spec states for one, or "".
func Variable(c corev1.Container, name string) string {
	for _, variable := range c.Env {
		if variable.Name == name {
			return variable.Value
		}
	}
	return ""
}

// ContainerHost returns the host that a container's spec points it at, if any.
func ContainerHost(c corev1.Container) string {
	gateway, _, _ := net.SplitHostPort(Variable(c, GatewayVariable)) // Most containers have none.
	return cmp.Or(Variable(c, "KUBERNETES_SERVICE_HOST"), gateway)
}

// ServerHost returns the host that a pod's spec points a container at, if any.
func ServerHost(pod corev1.PodSpec) string {
	for _, c := range pod.Containers {
		if host := ContainerHost(c); host != "" {
			return host
		}
	}
	return ""
}

// UsesOwnCluster reports whether nothing in a pod's spec could point a client at another API server than the kubelet names.
func UsesOwnCluster(pod corev1.PodSpec) bool {
	return ServerHost(pod) == "" && len(pod.HostAliases) == 0 && !slices.ContainsFunc(pod.Containers, func(c corev1.Container) bool {
		return ServerFlag(strings.Join(slices.Concat(c.Command, c.Args), " ")) != "" ||
			slices.ContainsFunc(c.Env, func(v corev1.EnvVar) bool { return v.Name == "KUBECONFIG" })
	})
}
