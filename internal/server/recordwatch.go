package server

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"os"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"

	"replicaguard.io/replicaguard/internal/guard"
	"replicaguard.io/replicaguard/internal/kube"
)

const (
	firstRetry   = 500 * time.Millisecond
	longestRetry = 30 * time.Second
)

// recordUpdate is the record as it was last seen, or nil if there was none, with the API server's clock.
type recordUpdate struct {
	record *guard.Record
	clock  kube.Clock
}

// follow delivers each version of the record until ctx ends. It retries, since the permission may be granted later.
func (r *recordSync) follow(ctx context.Context, updates chan<- recordUpdate) {
	opened, logged, refusedSince := false, false, time.Now()
	try := func() error {
		if !opened {
			if err := r.open(ctx); err != nil {
				return err
			}
			opened = true
		}
		return r.watch(ctx, updates)
	}
	for pause := firstRetry; ; pause = min(2*pause, longestRetry) {
		err := try()
		// A server that is down or starting says nothing of the record, and an override must apply as soon
		// as it is back. But one that serves for long without being ready must not block writes for good.
		var refusal apierrors.APIStatus
		if !errors.As(err, &refusal) {
			refusedSince = time.Now()
		}
		if err != nil && (r.client.Ready(ctx) == nil || time.Since(refusedSince) > longestRetry) {
			err = try()
		} else {
			err = nil
		}
		if err == nil {
			pause = firstRetry
		} else if !logged && ctx.Err() == nil {
			slog.Warn("cannot use the record; guarding goes on, but the mode cannot be switched",
				"configmap", r.workload.Record().Name, "error", err)
			r.markLoaded()
		}
		logged = err != nil
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

// open makes the record if there is none. That happens only once,
// since a guard that is still shutting down after an uninstall must not bring it back.
func (r *recordSync) open(ctx context.Context) error {
	var workload struct {
		metav1.ObjectMeta `json:"metadata"`
		Spec              struct{ Template corev1.PodTemplateSpec }
	}
	if err := r.client.Get(ctx, r.workload.Ref(), &workload); err != nil {
		return err
	}
	image := cmp.Or(os.Getenv(guard.OperatorImageVariable), guard.OperatorImage(workload.Spec.Template.Spec))
	r.tracker.SetOperatorImage(image)
	if err := r.client.Get(ctx, r.workload.Record(), nil); !apierrors.IsNotFound(err) {
		return err
	}
	return r.client.Apply(ctx, r.workload.Record(), kube.FieldManager, guard.NewRecord(r.workload, workload.UID))
}

func (r *recordSync) watch(ctx context.Context, updates chan<- recordUpdate) error {
	clock, err := r.client.Clock(ctx)
	if err != nil {
		return err
	}
	deliver := func(record *guard.Record) {
		select {
		case updates <- recordUpdate{record, clock}:
		case <-ctx.Done():
		}
	}
	ref := r.workload.Record()
	// With no version, a watch begins with the object as it is.
	options := metav1.SingleObject(metav1.ObjectMeta{Name: ref.Name})
	events, err := r.client.Watch(ctx, ref.Named(""), options, func(data []byte) (runtime.Object, error) {
		object := new(corev1.ConfigMap)
		return object, json.Unmarshal(data, object)
	})
	if err != nil {
		return ref.Permission("watch").Explain(err)
	}
	defer events.Stop()
	// A watch does not report an object that was deleted before it began.
	if err := r.client.Get(ctx, ref, nil); apierrors.IsNotFound(err) {
		deliver(nil)
	} else if err != nil {
		return err
	}
	for event := range events.ResultChan() {
		switch event.Type {
		case watch.Added, watch.Modified:
			deliver(&guard.Record{ConfigMap: *event.Object.(*corev1.ConfigMap)})
		case watch.Deleted:
			deliver(nil)
		case watch.Error:
			return apierrors.FromObject(event.Object)
		}
	}
	return nil
}
