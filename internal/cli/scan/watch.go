package scan

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"

	"replicaguard.io/replicaguard/internal/kube"
	"replicaguard.io/replicaguard/internal/text"
)

// watch follows each collection on from its list, so that no version in between is missed.
func (s *scanner) watch(ctx context.Context, collections map[schema.GroupResource]*collection) {
	listed := slices.DeleteFunc(slices.Collect(maps.Values(collections)), func(c *collection) bool { return c.version == "" })
	if len(listed) == 0 {
		return
	}
	start := time.Now()
	ctx, cancel := context.WithTimeout(ctx, s.Watch)
	defer cancel()
	s.Progress.Note("Watching for resets for %s. Ctrl-C ends the watch early.", text.Span(s.Watch))
	var watches sync.WaitGroup
	for _, c := range listed {
		watches.Go(func() { s.failed(c, c.Right("watch").Explain(s.follow(ctx, c))) })
	}
	ended := make(chan struct{})
	go func() {
		watches.Wait()
		close(ended)
	}()
	for {
		s.Progress.Update("%s left", text.Span(s.Watch-time.Since(start)))
		select {
		case <-ended:
			s.result.WatchedSeconds = time.Since(start).Round(time.Millisecond).Seconds()
			return
		case <-time.After(time.Second):
		}
	}
}

// follow watches until ctx ends. It resumes after a passing failure, and returns one that lasted
// to the end, since the time that was not watched must not pass for calm.
func (s *scanner) follow(ctx context.Context, c *collection) error {
	var failure error
	for {
		watcher, err := s.client.Watch(ctx, c.Ref, metav1.ListOptions{ResourceVersion: c.version}, func(data []byte) (runtime.Object, error) {
			object := &unstructured.Unstructured{}
			return object, object.UnmarshalJSON(data)
		})
		if err = kube.InServersWords(err); err == nil {
			failure, err = nil, s.drain(ctx, c, watcher)
		}
		switch {
		case ctx.Err() != nil:
			return failure
		case apierrors.IsForbidden(err), apierrors.IsUnauthorized(err), apierrors.IsResourceExpired(err), apierrors.IsGone(err):
			return err
		}
		failure = err
		select {
		case <-ctx.Done():
			return failure
		case <-time.After(time.Second):
		}
	}
}

func (s *scanner) drain(ctx context.Context, c *collection, watcher watch.Interface) error {
	defer watcher.Stop()
	for event := range watcher.ResultChan() {
		object, ok := event.Object.(*unstructured.Unstructured)
		if !ok || event.Type == watch.Error {
			return apierrors.FromObject(event.Object)
		}
		c.version = object.GetResourceVersion()
		switch event.Type {
		case watch.Deleted:
			c.finder.forget(object)
		case watch.Added, watch.Modified:
			workload := c.workloads[nameOf(object)]
			if workload != nil {
				s.followCount(ctx, workload, workload.observe(object, c.count))
			}
			for _, fight := range c.finder.see(object, workload != nil) {
				s.Progress.Note("%s  %s: %s", time.Now().Format(time.TimeOnly), fight.place(), fight.Evidence)
			}
		}
	}
	return nil
}

func (s *scanner) followCount(ctx context.Context, workload *Workload, seen observation) {
	// The end of the watch must not cut a question short, or a reset that was seen would become a gap.
	ctx = context.WithoutCancel(ctx)
	zero := zeroQuestions{
		claimed: func() bool { return s.anyAutoscaler(ctx, workload, claimsZero) },
		undone:  func() bool { return s.stillUndoesZero(ctx, workload) },
	}
	if workload.Replicas == nil {
		workload.assess(seen, time.Now())
	} else if reset := workload.follow(seen, time.Now(), zero); reset != nil {
		s.Progress.Note("%s  %s changed %s in %s from %d to %d",
			reset.At.Format(time.TimeOnly), reset.who(), workload.title(), workload.Namespace, reset.From, reset.To)
	}
}

// gatherFights puts into the result what the watches found, once they have ended.
func (s *scanner) gatherFights(collections map[schema.GroupResource]*collection) {
	r := &s.result
	for resource, c := range collections {
		if r.Fields = append(r.Fields, c.finder.fights()...); c.version != "" {
			r.WatchedResources = append(r.WatchedResources, resource.String())
		}
		if c.finder.overflowed {
			s.note("followed only the first %d fields of %s whose field manager changed; scan one namespace at a time for the rest", mostContests, resource)
		}
	}
	slices.Sort(r.WatchedResources)
	slices.SortFunc(r.Fields, func(a, b FieldFight) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Group, b.Group),
			cmp.Compare(a.Path, b.Path), cmp.Compare(a.Operator, b.Operator), cmp.Compare(a.Manager, b.Manager))
	})
	r.Policy = settlingPolicy(r.Fields)
}
