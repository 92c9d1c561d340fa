package guard

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// startFailures are the kubelet's reasons for a container that waiting is unlikely to start.
var startFailures = []string{
	"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "CrashLoopBackOff",
	"CreateContainerConfigError", "CreateContainerError", "RunContainerError", "PostStartHookError",
}

// Failure is a container that does not start.
type Failure struct{ Pod, Container, Reason, Message string }

func (f Failure) String() string {
	message := fmt.Sprintf("container %s of pod %s is in %s: %s", f.Container, f.Pod, f.Reason, f.Message)
	return strings.TrimSuffix(message, ": ")
}

// IsGuardImage reports whether the kubelet cannot get the image of a container that was injected.
func (f Failure) IsGuardImage() bool {
	return strings.Contains(f.Reason, "Image") && strings.HasPrefix(f.Container, sidecarName)
}

// FailureOf returns the first container of a pod that does not start.
func FailureOf(pod *corev1.Pod) (Failure, bool) {
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if waiting := c.State.Waiting; waiting != nil && slices.Contains(startFailures, waiting.Reason) {
			return Failure{pod.Name, c.Name, waiting.Reason, waiting.Message}, true
		}
		// Between two back-offs, and on some kubelets during them, the status shows only the last exit.
		if ended := c.State.Terminated; ended != nil && ended.ExitCode != 0 && c.RestartCount > 0 {
			return Failure{pod.Name, c.Name, "CrashLoopBackOff", fmt.Sprint("exit status ", ended.ExitCode)}, true
		}
	}
	return Failure{}, false
}

// ReadySince reports whether a pod is ready, and since when by the clock of its node.
func ReadySince(pod *corev1.Pod) (time.Time, bool) {
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue {
			return c.LastTransitionTime.Time, true
		}
	}
	return time.Time{}, false
}

// IsActive reports whether a pod is running or on its way to that.
func IsActive(pod *corev1.Pod) bool { return pod.DeletionTimestamp == nil && !HasEnded(pod) }

// HasEnded reports whether all of a pod's containers have stopped for good.
func HasEnded(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}
