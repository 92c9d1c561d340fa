package install

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"replicaguard.io/replicaguard/internal/cli/guards"
	"replicaguard.io/replicaguard/internal/guard"
	"replicaguard.io/replicaguard/internal/kube"
)

const (
	// The server reloads its admission policies once a second.
	admissionPoll    = 200 * time.Millisecond
	admissionTimeout = 20 * time.Second
)

type podFilter func(*corev1.Pod) bool

// awaitAdmission waits until a dry-run pod of a template passes a filter. The server accepts a broken policy, and
// applies or drops one a moment late. It reports false if the time ran out, with the server's last refusal if any.
func (r *Runner) awaitAdmission(
	ctx context.Context, live *guard.LiveWorkload, template corev1.PodTemplateSpec, passes podFilter,
) (bool, error) {
	var refusal error
	timeout := wait.PollUntilContextTimeout(ctx, admissionPoll, admissionTimeout, true,
		func(context.Context) (bool, error) {
			pod, err := live.DryRunPod(ctx, r.Client, template)
			refusal = explainWrite(live.ID, err)
			return err == nil && passes(pod), nil
		})
	return timeout == nil, refusal
}

// awaitPolicyRemoval waits until pods no longer get an admission policy's edit. It does not hold up the way out for a
// dry run that is refused, as under a full quota: by then the server has had its time.
func (r *Runner) awaitPolicyRemoval(ctx context.Context, live *guard.LiveWorkload, edited podFilter) error {
	gone, refusal := r.awaitAdmission(ctx, live, live.Spec.Template, func(pod *corev1.Pod) bool { return !edited(pod) })
	if gone || refusal != nil {
		return ctx.Err()
	}
	return fmt.Errorf("new pods of %s still get the sidecar; something may have put the admission policy back",
		live.ID.Title())
}

// controllerOf names what would revert any change to a workload, or returns "".
func controllerOf(live *guard.LiveWorkload) string {
	if tool := guards.DeployerOf(live); tool != nil && tool.Tool == guards.OLM {
		return tool.String()
	}
	if owner := metav1.GetControllerOfNoCopy(live); owner != nil {
		return "the " + owner.Kind + " " + owner.Name
	}
	return ""
}

// replacePods starts to replace a workload's pods: by an edit of its template, which may be nil, and else by a
// restart if any pod is outdated. It returns the outdated pods, of which awaitRollout evicts those that stay.
func (r *Runner) replacePods(
	ctx context.Context, live *guard.LiveWorkload, change edit, verb string, isOutdated podFilter,
) (podSet, error) {
	pods, err := r.pods(ctx, live)
	if err != nil {
		return nil, err
	}
	outdated := setOf(pods, isOutdated)
	if change != nil {
		before, after, err := editTemplate(ctx, r.writer(), live.ID, change)
		if err != nil {
			return nil, err
		}
		if after.Generation != before.Generation {
			r.printAction(live.ID, verb)
			return outdated, nil
		}
	}
	staying := slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return !outdated[pod.UID] || !live.WouldKeep(pod) })
	if len(staying) == 0 {
		return outdated, nil
	}
	return outdated, r.restart(ctx, live, staying)
}

func (r *Runner) restart(ctx context.Context, live *guard.LiveWorkload, pods []*corev1.Pod) error {
	if controllerOf(live) == "" {
		// With nanoseconds, so that two restarts in one second differ.
		restart := withRestartedAt(templateOf, time.Now().UTC().Format(time.RFC3339Nano))
		if _, _, err := editTemplate(ctx, r.writer(), live.ID, restart); err != nil {
			return err
		}
		r.printAction(live.ID, "restarted")
		return nil
	}
	if r.Wait || r.DryRun {
		return nil
	}
	if len(pods) > 1 {
		r.warn("only one pod of %d is evicted without --wait; run this again for the others", len(pods))
	}
	return r.evict(ctx, pods[0])
}

// evict honours PodDisruptionBudgets.
func (r *Runner) evict(ctx context.Context, pod *corev1.Pod) error {
	eviction := policyv1.Eviction{
		TypeMeta:      metav1.TypeMeta{APIVersion: policyv1.SchemeGroupVersion.String(), Kind: "Eviction"},
		ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		DeleteOptions: &metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(pod.UID))},
	}
	body, err := json.Marshal(eviction)
	if err != nil {
		return err
	}
	path := guard.Pods.In(pod.Namespace).Named(pod.Name).Path() + "/eviction"
	call := kube.Call{Method: http.MethodPost, Path: path, ContentType: "application/json", Body: body}
	_, _, err = r.Client.Read(ctx, call)
	err = kube.WithServerMessage(err)
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("evict pod %s: %w", pod.Name, err)
	}
	r.Out.Line("pod/%s evicted", pod.Name)
	return nil
}
