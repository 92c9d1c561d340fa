package keeper

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"os"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"

	"replicaguard.io/replicaguard/internal/guard"
	"replicaguard.io/replicaguard/internal/kube"
	"replicaguard.io/replicaguard/internal/podenv"
)

const (
	firstRetry   = 500 * time.Millisecond
	longestRetry = 30 * time.Second
	// sharedVolume is mounted by the sidecar and by the container that it guards.
	sharedVolume = "replicaguard-shared"
)

// sighting is the record as it was last seen. That is nil if there was none.
type sighting struct {
	record *guard.Record
	clock  kube.Clock
}

// follow delivers each version of the record until ctx ends. It keeps trying, since the right to it may come later.
func (k *Keeper) follow(ctx context.Context, sightings chan<- sighting) {
	opened, complained, refusedSince := false, false, time.Now()
	try := func() error {
		if !opened {
			if err := k.open(ctx); err != nil {
				return err
			}
			opened = true
		}
		return k.watch(ctx, sightings)
	}
	for pause := firstRetry; ; pause = min(2*pause, longestRetry) {
		err := try()
		// A server that is down or starting says nothing of the record, and a switch must count as soon as it is back.
		// But one that serves for long without being ready must not hold up writes for good.
		var refusal apierrors.APIStatus
		if !errors.As(err, &refusal) {
			refusedSince = time.Now()
		}
		if err != nil && (k.Client.Ready(ctx) == nil || time.Since(refusedSince) > longestRetry) {
			err = try()
		} else {
			err = nil
		}
		if err == nil {
			pause = firstRetry
		} else if !complained && ctx.Err() == nil {
			slog.Warn("cannot use the record; guarding goes on, but the mode cannot be switched", "configmap", k.Workload.Record().Name, "error", err)
			k.Loaded()
		}
		complained = err != nil
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

// open makes the record if there is none. That happens once: after a removal, a guard that is still winding down must not bring it back.
func (k *Keeper) open(ctx context.Context) error {
	var workload struct {
		metav1.ObjectMeta `json:"metadata"`
		Spec              struct{ Template corev1.PodTemplateSpec }
	}
	if err := k.Client.Get(ctx, k.Workload.Ref(), &workload); err != nil {
		return err
	}
	k.Reporter.SetOperatorImage(cmp.Or(os.Getenv(podenv.OperatorImage), operatorImage(workload.Spec.Template.Spec)))
	if err := k.Client.Get(ctx, k.Workload.Record(), nil); !apierrors.IsNotFound(err) {
		return err
	}
	return k.Client.Apply(ctx, k.Workload.Record(), kube.FieldManager, guard.NewRecord(k.Workload, workload.UID))
}

// operatorImage is empty for a gateway, and for a sidecar that was added at admission.
func operatorImage(pod corev1.PodSpec) string {
	for _, c := range pod.Containers {
		if slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == sharedVolume && m.ReadOnly }) {
			return c.Image
		}
	}
	return ""
}

func (k *Keeper) watch(ctx context.Context, sightings chan<- sighting) error {
	clock, err := k.Client.Clock(ctx)
	if err != nil {
		return err
	}
	deliver := func(r *guard.Record) {
		select {
		case sightings <- sighting{r, clock}:
		case <-ctx.Done():
		}
	}
	ref := k.Workload.Record()
	// With no version, a watch begins with the object as it is.
	options := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector(metav1.ObjectNameField, ref.Name).String()}
	events, err := k.Client.Watch(ctx, ref.Named(""), options, func(data []byte) (runtime.Object, error) {
		object := new(corev1.ConfigMap)
		return object, json.Unmarshal(data, object)
	})
	if err != nil {
		return ref.Right("watch").Explain(err)
	}
	defer events.Stop()
	// Of an object that went while nothing watched, it says nothing.
	if err := k.Client.Get(ctx, ref, nil); apierrors.IsNotFound(err) {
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
