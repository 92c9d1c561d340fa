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

	"replicaguard.io/replicaguard/internal/cli/guards"
	"replicaguard.io/replicaguard/internal/cli/inject"
	"replicaguard.io/replicaguard/internal/cli/workload"
	"replicaguard.io/replicaguard/internal/guard"
	"replicaguard.io/replicaguard/internal/kube"
	"replicaguard.io/replicaguard/internal/text"
)

const (
	pollEvery = 500 * time.Millisecond
	// failureGrace outlasts the kubelet's first back-off, so that one failed pull or start is forgiven.
	failureGrace = 15 * time.Second
	// overdue is how long past its grace period a pod is waited for. One on a lost node never goes.
	overdue = 30 * time.Second
)

type podSet map[types.UID]bool

// pods returns those of a workload that run or may come to.
func (r *Runner) pods(ctx context.Context, live *workload.Live) (pods []*corev1.Pod, err error) {
	selector := metav1.FormatLabelSelector(live.Spec.Selector)
	_, err = kube.List(ctx, r.Client, workload.Pods.In(live.Namespace), selector, func(pod *corev1.Pod) {
		ended := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
		if !ended && guards.WorkloadOf(pod) == live.ID.String() {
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

// rollout follows one.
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

// condition says what is still lacking, or nothing.
type condition func(context.Context, *workload.Live) (string, error)

// finalError is one that waiting will not end.
type finalError struct{ error }

// awaitRollout waits until all pods have the present template and the old ones have gone, and then
// until missing, unless it is nil, names nothing more. It outlasts an API server that is briefly away.
func (r *Runner) awaitRollout(ctx context.Context, f rollout, missing condition) error {
	f.Runner, f.failingSince = r, map[types.UID]time.Time{}
	waitingFor := "the API server has not answered"
	err := wait.PollUntilContextTimeout(ctx, pollEvery, r.Timeout, true, func(ctx context.Context) (bool, error) {
		live, state, err := f.look(ctx)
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

// look says what the rollout has yet to do, or nothing.
func (f *rollout) look(ctx context.Context) (live *workload.Live, state string, err error) {
	if live, err = workload.Read(ctx, f.Client, f.id); err != nil {
		return nil, "", err
	}
	if refusal := live.Refusal(); refusal != "" && f.lasts(live.UID) {
		return live, "", finalError{fmt.Errorf("the new pod is refused: %s", refusal)}
	}
	pods, err := f.pods(ctx, live)
	if err != nil {
		return live, "", err
	}
	f.unready, state = nil, live.Rollout()
	alive, ending := 0, 0
	for _, pod := range pods {
		if pod.DeletionTimestamp != nil {
			if time.Since(pod.DeletionTimestamp.Time) < overdue {
				ending++
			}
			continue
		}
		alive++
		if _, ready := workload.ReadySince(pod); ready {
			continue
		} else if blocksStatefulSet(pod, live) {
			return live, "pod " + pod.Name + " is being replaced", f.deletePod(ctx, pod)
		} else if f.leaving[pod.UID] {
			continue
		}
		f.unready = pod
		if failure, failed := workload.FailureOf(pod); failed && f.lasts(pod.UID) {
			return live, "", finalError{errors.New(failure.String())}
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
func (f *rollout) evictNext(ctx context.Context, live *workload.Live, pods []*corev1.Pod) (string, error) {
	var outdated []*corev1.Pod
	var available int32
	for _, pod := range pods {
		_, ready := workload.ReadySince(pod)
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
	return f.Client.Delete(ctx, workload.Pods.In(pod.Namespace).Named(pod.Name))
}

// lasts notes that something fails, and reports whether it has for too long.
func (f *rollout) lasts(uid types.UID) bool {
	if f.failingSince[uid].IsZero() {
		f.failingSince[uid] = time.Now()
	}
	return time.Since(f.failingSince[uid]) > failureGrace
}

// blocksStatefulSet is for a pod that is not ready. A StatefulSet waits for such a pod for ever, even if its template has changed since.
func blocksStatefulSet(pod *corev1.Pod, live *workload.Live) bool {
	return live.ID.Kind == "StatefulSet" && live.Observed() && inject.IsInjected(pod.Spec) &&
		pod.Labels[appsv1.ControllerRevisionHashLabelKey] != live.Status.UpdateRevision
}

func firstLine(err error) string {
	line, _, _ := strings.Cut(err.Error(), "\n")
	return line
}
