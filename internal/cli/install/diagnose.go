package install

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"replicaguard.io/replicaguard/internal/guard"
	"replicaguard.io/replicaguard/internal/kube"
)

// diagnose tells what is known of a pod that is not ready, before a rollback deletes it.
// It leaves out what cannot be read.
func (r *Runner) diagnose(ctx context.Context, pod *corev1.Pod) error {
	var lines []string
	failure, failed := guard.FailureOf(pod)
	if failure.IsGuardImage() {
		lines = append(lines, "check --image, and that the node can pull it with the pod's imagePullSecrets")
	}
	if warning := r.longestWarning(ctx, pod); warning != "" {
		lines = append(lines, fmt.Sprintf("an Event of pod %s says: %s", pod.Name, warning))
	}
	statuses := slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
	isCause := func(c corev1.ContainerStatus) bool { return c.Name == failure.Container || !failed && !c.Ready }
	if i := slices.IndexFunc(statuses, isCause); i >= 0 {
		if log := r.logTail(ctx, pod, statuses[i].Name); log != "" {
			log = strings.ReplaceAll(log, "\n", "\n  ")
			lines = append(lines, fmt.Sprintf("the log of container %s ends:\n  %s", statuses[i].Name, log))
		}
	}
	if lines == nil {
		return nil
	}
	return errors.New(strings.Join(lines, "\n"))
}

func (r *Runner) longestWarning(ctx context.Context, pod *corev1.Pod) string {
	var events corev1.EventList
	query := url.Values{"fieldSelector": {"type=Warning,involvedObject.uid=" + string(pod.UID)}}
	call := kube.Call{Path: kube.Resource("", "v1", "events").In(pod.Namespace).Path(), Query: query}
	if r.Client.Decode(ctx, call, &events) != nil || len(events.Items) == 0 {
		return ""
	}
	// The kubelet follows a long account of a failed pull with short ones that say less.
	return slices.MaxFunc(events.Items, func(a, b corev1.Event) int { return len(a.Message) - len(b.Message) }).Message
}

func (r *Runner) logTail(ctx context.Context, pod *corev1.Pod, container string) string {
	query := url.Values{"container": {container}, "tailLines": {"5"}, "limitBytes": {strconv.Itoa(4 << 10)}}
	path := guard.Pods.In(pod.Namespace).Named(pod.Name).Path() + "/log"
	log, _, _ := r.Client.Read(ctx, kube.Call{Path: path, Query: query, Accept: "*/*"})
	return strings.TrimSpace(string(log))
}
