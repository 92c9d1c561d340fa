package main

import (
	"context"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	appsapply "k8s.io/client-go/applyconfigurations/apps/v1"
	coreapply "k8s.io/client-go/applyconfigurations/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

const (
	containerName = "app"
	// A shape that polls gives up after pollTimeout, and is requeued.
	pollEvery, pollTimeout = 100 * time.Millisecond, 5 * time.Second
)

// shape makes one pass at bringing a Deployment, as the informer's cache has it, to what its App says.
type shape func(ctx context.Context, c client.Client, app *App, live *appsv1.Deployment) (outcome, error)

// outcome says whether the release is finished, and else when to look again. A change to either object also starts a pass.
type outcome struct {
	reconcile.Result
	finished bool
}

var shapes = map[string]shape{
	"stepwise": stepwise, "patching": patching, "replacing": replacing, "blocking": blocking,
	"applying": applying, "scaling": scaling, "updating": updating, "waiting": waiting,
}

// stepwise mends one difference a pass, the count first, and requeues with a growing delay, as Kubebuilder's tutorial does.
func stepwise(ctx context.Context, c client.Client, app *App, live *appsv1.Deployment) (outcome, error) {
	switch {
	case *live.Spec.Replicas != app.Spec.Replicas:
		live.Spec.Replicas = new(app.Spec.Replicas)
	case containerOf(live).Image != app.Spec.Image:
		containerOf(live).Image = app.Spec.Image
	default:
		return outcome{finished: true}, nil
	}
	return outcome{Result: reconcile.Result{Requeue: true}}, c.Update(ctx, live)
}

// patching patches what differs, and looks again twice a second until nothing does.
func patching(ctx context.Context, c client.Client, app *App, live *appsv1.Deployment) (outcome, error) {
	if matches(app, live) {
		return outcome{finished: true}, nil
	}
	patch := client.StrategicMergeFrom(live.DeepCopy())
	live.Spec.Replicas, containerOf(live).Image = new(app.Spec.Replicas), app.Spec.Image
	return outcome{Result: reconcile.Result{RequeueAfter: 500 * time.Millisecond}}, c.Patch(ctx, live, patch)
}

// replacing puts a fresh object whenever something differs, as sample-controller does. That drops the Deployment
// controller's annotation, and the event for putting it back starts the next pass.
func replacing(ctx context.Context, c client.Client, app *App, live *appsv1.Deployment) (outcome, error) {
	if matches(app, live) {
		return outcome{finished: true}, nil
	}
	return outcome{}, c.Update(ctx, newDeployment(app))
}

// blocking updates what differs, and then waits for its own count of pods.
func blocking(ctx context.Context, c client.Client, app *App, live *appsv1.Deployment) (outcome, error) {
	if !matches(app, live) {
		live.Spec.Replicas, containerOf(live).Image = new(app.Spec.Replicas), app.Spec.Image
		if err := c.Update(ctx, live); err != nil {
			return outcome{}, err
		}
	}
	err := wait.PollUntilContextTimeout(ctx, pollEvery, pollTimeout, true, func(ctx context.Context) (bool, error) {
		err := c.Get(ctx, client.ObjectKeyFromObject(app), live)
		return matches(app, live) && isReady(app, live), err
	})
	if wait.Interrupted(err) {
		return outcome{Result: reconcile.Result{RequeueAfter: pollEvery}}, nil
	}
	return outcome{finished: true}, err
}

// applying applies on each pass, and looks again each second until exactly its own count of pods is ready.
func applying(ctx context.Context, c client.Client, app *App, live *appsv1.Deployment) (outcome, error) {
	finished := matches(app, live) && isReady(app, live)
	return outcome{Result: reconcile.Result{RequeueAfter: time.Second}, finished: finished}, applyRelease(ctx, c, app)
}

// scaling writes the scale subresource and polls that until it has its count, as Strimzi does. It then patches the image.
func scaling(ctx context.Context, c client.Client, app *App, live *appsv1.Deployment) (outcome, error) {
	if matches(app, live) {
		return outcome{finished: true}, nil
	}
	scale := &autoscalingv1.Scale{Spec: autoscalingv1.ScaleSpec{Replicas: app.Spec.Replicas}}
	if err := c.SubResource("scale").Update(ctx, live, client.WithSubResourceBody(scale)); err != nil {
		return outcome{}, err
	}
	err := wait.PollUntilContextCancel(ctx, pollEvery, true, func(ctx context.Context) (bool, error) {
		err := c.SubResource("scale").Get(ctx, live, scale)
		return scale.Spec.Replicas == app.Spec.Replicas, err
	})
	if err != nil {
		return outcome{}, err
	}
	patch := client.StrategicMergeFrom(live.DeepCopy())
	containerOf(live).Image = app.Spec.Image
	return outcome{}, c.Patch(ctx, live, patch)
}

// waiting applies each release once, and then waits until exactly its own count of pods is ready.
func waiting(ctx context.Context, c client.Client, app *App, live *appsv1.Deployment) (outcome, error) {
	if containerOf(live).Image != app.Spec.Image {
		return outcome{}, applyRelease(ctx, c, app)
	}
	return outcome{finished: isReady(app, live)}, nil
}

// updating updates whatever differs, and takes an accepted write for a finished release.
func updating(ctx context.Context, c client.Client, app *App, live *appsv1.Deployment) (outcome, error) {
	_, err := controllerutil.CreateOrUpdate(ctx, c, live, func() error {
		live.Spec.Replicas, containerOf(live).Image = new(app.Spec.Replicas), app.Spec.Image
		return nil
	})
	return outcome{finished: true}, err
}

func applyRelease(ctx context.Context, c client.Client, app *App) error {
	pod := coreapply.PodSpec().WithContainers(coreapply.Container().WithName(containerName).WithImage(app.Spec.Image))
	release := appsapply.Deployment(app.Name, app.Namespace).
		WithSpec(appsapply.DeploymentSpec().WithReplicas(app.Spec.Replicas).WithTemplate(coreapply.PodTemplateSpec().WithSpec(pod)))
	return c.Apply(ctx, release, client.FieldOwner("operator"), client.ForceOwnership)
}

func matches(app *App, live *appsv1.Deployment) bool {
	return *live.Spec.Replicas == app.Spec.Replicas && containerOf(live).Image == app.Spec.Image
}

func isReady(app *App, live *appsv1.Deployment) bool {
	s, want := live.Status, app.Spec.Replicas
	return s.ObservedGeneration == live.Generation && s.Replicas == want && s.UpdatedReplicas == want && s.ReadyReplicas == want
}

func containerOf(d *appsv1.Deployment) *corev1.Container { return &d.Spec.Template.Spec.Containers[0] }
