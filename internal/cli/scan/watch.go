package scan

import (
	"context"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"

	"replicaguard.io/replicaguard/internal/kube"
	"replicaguard.io/replicaguard/internal/text"
)

// zeroGrace is how long a ScaledObject may lag behind a 0 that is meant to stay. KEDA scales first and says
// that it is idle second, and an operator that shuts a workload down may pause the ScaledObject second.
const zeroGrace = time.Second

// watch follows each collection on from its list, so that no version in between is missed.
func (s *scanner) watch(ctx context.Context) {
	listed := slices.DeleteFunc(slices.Collect(maps.Values(s.collections)), func(c *collection) bool {
		return c.resourceVersion == ""
	})
	if len(listed) == 0 {
		return
	}
	start := time.Now()
	ctx, cancel := context.WithTimeout(ctx, s.Watch)
	defer cancel()
	s.Progress.Note("Watching for resets for %s. Ctrl-C ends the watch early.", text.Span(s.Watch))
	ended := make(chan struct{})
	for _, c := range listed {
		go func() {
			if err := s.follow(ctx, c); err != nil {
				s.failed(c, c.Permission("watch").Explain(err))
			}
			ended <- struct{}{}
		}()
	}
	for running := len(listed); running > 0; {
		s.Progress.Update("%s left", text.Span(s.Watch-time.Since(start)))
		select {
		case <-ended:
			running--
		case <-time.After(time.Second):
		}
	}
	s.result.WatchedSeconds = time.Since(start).Round(time.Millisecond).Seconds()
}

// follow watches until ctx ends. It resumes after a transient failure, and returns one that lasted to the end,
// since a time that was not watched must not be reported as calm. A reflector would list again, and hide that.
func (s *scanner) follow(ctx context.Context, c *collection) (failure error) {
	decode := func(data []byte) (runtime.Object, error) { return decodeObject(data) }
	for ctx.Err() == nil {
		watcher, err := s.client.Watch(ctx, c.Ref, metav1.ListOptions{ResourceVersion: c.resourceVersion}, decode)
		if err == nil {
			failure, err = nil, s.drain(ctx, c, watcher)
		}
		if ctx.Err() != nil {
			break
		}
		failure = kube.WithServerMessage(err)
		if apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) ||
			apierrors.IsResourceExpired(err) || apierrors.IsGone(err) {
			break
		}
		select {
		case <-ctx.Done():
		case <-time.After(time.Second):
		}
	}
	return failure
}

func (s *scanner) drain(ctx context.Context, c *collection, watcher watch.Interface) error {
	defer watcher.Stop()
	for event := range watcher.ResultChan() {
		object, ok := event.Object.(*unstructured.Unstructured)
		if !ok || event.Type == watch.Error {
			return apierrors.FromObject(event.Object)
		}
		c.resourceVersion = object.GetResourceVersion()
		switch event.Type {
		case watch.Deleted:
			c.finder.forget(object)
		case watch.Added, watch.Modified:
			workload := c.workloads[nameOf(object)]
			if workload != nil {
				s.followCount(ctx, workload, workload.observe(object))
			}
			for _, fight := range c.finder.see(object, workload != nil) {
				s.Progress.Note("%s  %s: %s", time.Now().Format(time.TimeOnly), fight.subject().place(), fight.Evidence)
			}
		}
	}
	return nil
}

func (s *scanner) followCount(ctx context.Context, w *Workload, seen observation) {
	// The autoscalers are listed again, since their conditions have changed since the snapshot.
	// The end of the watch must not cut that short, or a reset that was seen would become a gap.
	anyAutoscaler := func(matches func(listedAutoscaler) bool) bool {
		all := s.listAutoscalers(context.WithoutCancel(ctx), w.Namespace)
		return slices.ContainsFunc(all, func(now listedAutoscaler) bool {
			sameTarget := func(then listedAutoscaler) bool { return then.Target == now.Target }
			return matches(now) && slices.ContainsFunc(w.autoscalers, sameTarget)
		})
	}
	zero := zeroQuestions{
		claimed: func() bool { return anyAutoscaler(func(a listedAutoscaler) bool { return a.ClaimsZero }) },
		undone: func() bool {
			// A workload that is known to be reset gets no grace, so that a fight does not hold up the watch.
			if undone := anyAutoscaler(undoesZero); !undone || w.Resets > 0 {
				return undone
			}
			time.Sleep(zeroGrace)
			return anyAutoscaler(undoesZero)
		},
	}
	if w.Replicas == nil {
		w.assess(seen, time.Now())
	} else if reset := w.follow(seen, time.Now(), zero); reset != nil {
		s.Progress.Note("%s  %s changed %s from %d to %d",
			reset.At.Format(time.TimeOnly), reset.who(), w.subject().place(), reset.From, reset.To)
	}
}

// gatherFights puts into the result what the watches found, once they have ended.
func (s *scanner) gatherFights() {
	r := &s.result
	for resource, c := range s.collections {
		r.Fields = append(r.Fields, c.finder.fights()...)
		if c.resourceVersion != "" {
			r.WatchedResources = append(r.WatchedResources, resource.String())
		}
		if c.finder.overflowed {
			s.note("followed only the first %d fields of %s whose field manager changed; "+
				"scan one namespace at a time for the rest", maxContests, resource)
		}
	}
	r.Policy = policyFor(r.Fields)
}
