package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"replicaguard.io/replicaguard/internal/guard"
	"replicaguard.io/replicaguard/internal/kube"
	"replicaguard.io/replicaguard/internal/text"
)

const (
	pollEvery = 500 * time.Millisecond
	// failureGrace outlasts the kubelet's first back-off, so that one failed pull or start is forgiven.
	failureGrace = 15 * time.Second
	// maxOverdue is how long past its grace period a pod is waited for. One on a lost node never goes.
	maxOverdue = 30 * time.Second
)

type podSet map[types.UID]bool

// pods returns those of a workload that run or may come to.
func (r *Runner) pods(ctx context.Context, live *guard.LiveWorkload) (pods []*corev1.Pod, err error) {
	selector := metav1.FormatLabelSelector(live.Spec.Selector)
	_, err = kube.List(ctx, r.Client, guard.Pods.In(live.Namespace), selector, func(pod *corev1.Pod) {
		if !guard.HasEnded(pod) && guard.WorkloadOf(pod) == live.ID {
			pods = append(pods, pod)
		}
	})
	return pods, err
}

func setOf(pods []*corev1.Pod, accepts podFilter) podSet {
	set := podSet{}
	for _, pod := range pods {
		if accepts(pod) {
			set[pod.UID] = true
		}
	}
	return set
}

// rollout follows the replacement of a workload's pods.
type rollout struct {
	*Runner
	id guard.Workload
	// leaving are the pods whose failures do not count.
	leaving podSet
	// outdated are the pods that are evicted if their controller keeps them.
	outdated podSet
	// failingSince is by pod or workload. A crashing container runs now and then, so it is never reset.
	failingSince map[types.UID]time.Time
	// unready is a new pod that is being waited for.
	unready *corev1.Pod
}

// condition says what is still missing, or returns "".
type condition func(context.Context, *guard.LiveWorkload) (string, error)

// finalError is one that waiting will not end.
type finalError struct{ error }

func finalErrorf(format string, args ...any) error { return finalError{fmt.Errorf(format, args...)} }

// awaitRollout waits until all pods have the present template and the old ones have gone, and then
// until missing, unless it is nil, names nothing more. It outlasts an API server that is briefly away.
func (r *Runner) awaitRollout(ctx context.Context, f rollout, missing condition) error {
	f.Runner, f.failingSince = r, map[types.UID]time.Time{}
	waitingFor := "the API server has not answered"
	err := wait.PollUntilContextTimeout(ctx, pollEvery, r.Timeout, true, func(ctx context.Context) (bool, error) {
		live, state, err := f.poll(ctx)
		if err == nil && state == "" && missing != nil {
			state, err = missing(ctx, live)
		}
		switch {
		case ctx.Err() != nil:
			return false, ctx.Err()
		case errors.As(err, new(finalError)):
			return false, err
		case err != nil:
			state = err.Error()
		}
		if state != "" && state != waitingFor {
			waitingFor = state
			r.Progress.Note("Waiting: %s", state)
		}
		return state == "", nil
	})
	if err == nil || ctx.Err() != nil {
		return err
	}
	if !errors.As(err, new(finalError)) {
		err = fmt.Errorf("the --timeout of %s ran out: %s", r.Timeout, waitingFor)
	}
	if f.unready != nil {
		err = errors.Join(err, r.diagnose(ctx, f.unready))
	}
	return err
}

// poll says what the rollout has yet to do, or returns "". It replaces the pods that the controller would not.
func (f *rollout) poll(ctx context.Context) (live *guard.LiveWorkload, state string, err error) {
	live, err = guard.GetWorkload(ctx, f.Client, f.id)
	if err != nil {
		return nil, "", err
	}
	if refusal := live.ReplicaFailure(); refusal != "" && f.failsTooLong(live.UID) {
		return live, "", finalErrorf("the new pod is refused: %s", refusal)
	}
	pods, err := f.pods(ctx, live)
	if err != nil {
		return live, "", err
	}
	f.unready, state = nil, live.RolloutStatus()
	alive, ending := 0, 0
	for _, pod := range pods {
		if pod.DeletionTimestamp != nil {
			if time.Since(pod.DeletionTimestamp.Time) < maxOverdue {
				ending++
			}
			continue
		}
		alive++
		_, ready := guard.ReadySince(pod)
		if !ready && blocksStatefulSet(pod, live) {
			return live, "pod " + pod.Name + " is being replaced", f.deletePod(ctx, pod)
		}
		if ready || f.leaving[pod.UID] {
			continue
		}
		f.unready = pod
		if failure, failed := guard.FailureOf(pod); failed && f.failsTooLong(pod.UID) {
			return live, "", finalErrorf("%s", failure)
		} else if failed {
			return live, fmt.Sprintf("container %s of pod %s does not start", failure.Container, pod.Name), nil
		}
	}
	old := ending + max(0, alive-int(live.Desired()))
	if old == 0 && live.Updated() {
		evicting, err := f.evictNext(ctx, live, pods)
		return live, cmp.Or(evicting, state), err
	}
	if state == "" && old > 0 {
		state = text.Count(old, "old pod") + " still running"
	}
	return live, state, nil
}

// evictNext replaces one outdated pod, once all the others are ready. It says what is left to do, or nothing.
func (f *rollout) evictNext(ctx context.Context, live *guard.LiveWorkload, pods []*corev1.Pod) (string, error) {
	var outdated []*corev1.Pod
	var available int32
	for _, pod := range pods {
		_, ready := guard.ReadySince(pod)
		switch {
		case pod.DeletionTimestamp != nil:
			continue
		case ready:
			available++
		case f.outdated[pod.UID]:
			// It serves nothing, and a PodDisruptionBudget might keep it for ever.
			return "pod " + pod.Name + " is being replaced", f.deletePod(ctx, pod)
		}
		if f.outdated[pod.UID] {
			outdated = append(outdated, pod)
		}
	}
	switch {
	case available < live.Desired():
		// The workload's status may not show an eviction yet.
		return fmt.Sprintf("%d of %d pods are available", available, live.Desired()), nil
	case len(outdated) == 0:
		return "", nil
	}
	return text.Count(len(outdated), "old pod") + " still running", f.evict(ctx, outdated[0])
}

func (f *rollout) deletePod(ctx context.Context, pod *corev1.Pod) error {
	return f.Client.Delete(ctx, guard.Pods.In(pod.Namespace).Named(pod.Name))
}

// failsTooLong records that a pod or a workload fails, and reports whether it has done so for too long.
func (f *rollout) failsTooLong(uid types.UID) bool {
	if f.failingSince[uid].IsZero() {
		f.failingSince[uid] = time.Now()
	}
	return time.Since(f.failingSince[uid]) > failureGrace
}

// blocksStatefulSet is for a pod that is not ready.
// A StatefulSet waits for such a pod for ever, even if its template has changed since.
func blocksStatefulSet(pod *corev1.Pod, live *guard.LiveWorkload) bool {
	return live.ID.Kind == "StatefulSet" && live.Observed() && guard.IsInjected(pod.Spec) &&
		pod.Labels[appsv1.ControllerRevisionHashLabelKey] != live.Status.UpdateRevision
}

func firstLine(err error) string {
	line, _, _ := strings.Cut(err.Error(), "\n")
	return line
}
