package proxy

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"

	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/internal/kube"
	"replicaguard.io/replicaguard/pkg/rewrite"
)

const (
	// These two bound memory while the server is slow.
	maxWaitingWriteBacks, maxRunningWriteBacks = 1000, 64
	// maxWriteBackTries is for an owner that keeps changing, as it does while its operator updates its status.
	maxWriteBackTries = 8
)

// writeBack is the job of copying one kept count into the workload's owner, as the caller whose write was corrected.
// A failed job is not retried: the operator's next write is corrected too, and brings a new one.
type writeBack struct {
	WriteBack
	write *write
	kept  Decision
}

func (j *writeBack) subject() string {
	return fmt.Sprintf("%s to .%s of its %s", j.kept.Object, strings.Join(j.Path, "."), j.Owner.Kind)
}

// finding returns the problem that the job failed, or its resolution if err is nil.
func (j *writeBack) finding(err error) Finding {
	if err == nil {
		return Resolved{Kind: finding.WriteBackFailed, Subject: j.subject()}
	}
	return Problem{
		Kind: finding.WriteBackFailed, Subject: j.subject(), Object: j.kept.Object,
		Message: fmt.Sprintf("cannot write back the replica count of %s: %v", j.subject(), err),
	}
}

// writeBackQueue runs jobs in the background. Those of one workload and rule take turns, so a slow owner holds up
// only its own. Of the jobs that wait for their turn, the latest wins.
type writeBackQueue struct {
	subjects workqueue.TypedInterface[string]
	mu       sync.Mutex
	latest   map[string]*writeBack
}

func newWriteBackQueue() *writeBackQueue {
	return &writeBackQueue{subjects: workqueue.NewTyped[string](), latest: map[string]*writeBack{}}
}

// add does not block. It returns false if the queue is full.
func (q *writeBackQueue) add(job *writeBack) bool {
	subject := job.subject()
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.latest[subject] == nil && len(q.latest) == maxWaitingWriteBacks {
		return false
	}
	q.latest[subject] = job
	q.subjects.Add(subject)
	return true
}

// run works until ctx ends, and returns when its goroutines have.
func (q *writeBackQueue) run(ctx context.Context, do func(context.Context, *writeBack)) {
	context.AfterFunc(ctx, q.subjects.ShutDown)
	var running errgroup.Group
	running.SetLimit(maxRunningWriteBacks)
	for subject, shutDown := q.subjects.Get(); !shutDown; subject, shutDown = q.subjects.Get() {
		running.Go(func() error {
			defer q.subjects.Done(subject)
			q.mu.Lock()
			job := q.latest[subject]
			delete(q.latest, subject)
			q.mu.Unlock()
			if job != nil {
				do(ctx, job)
			}
			return nil
		})
	}
	_ = running.Wait()
}

// ownerWriter does the jobs of a writeBackQueue.
type ownerWriter struct {
	resolver  *resolver
	upstream  *upstream
	publisher *publisher
}

func (o ownerWriter) run(ctx context.Context, j *writeBack) {
	err := o.writeToOwner(ctx, j)
	if ctx.Err() == nil {
		o.publisher.publish(j.write, j.finding(err))
	}
}

func (o ownerWriter) writeToOwner(ctx context.Context, j *writeBack) error {
	client := o.upstream.callers.As(j.write.identity)
	var workload metav1.PartialObjectMetadata
	if err := client.Decode(ctx, kube.Call{Path: j.write.URLPath(j.write.Workload())}, &workload); err != nil {
		return fmt.Errorf("reading the workload: %w", err)
	}
	i := slices.IndexFunc(workload.OwnerReferences, func(ref metav1.OwnerReference) bool {
		return schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind() == j.Owner
	})
	if i < 0 {
		return nil
	}
	ref := workload.OwnerReferences[i]
	owner, err := resolveOwner(ctx, client, ref, j.write.Namespace)
	if err != nil {
		return err
	}
	for range maxWriteBackTries {
		err = o.patchOwner(ctx, j, ref, owner.Path())
		if !isConflict(err) {
			break
		}
	}
	switch {
	case kube.Refused(err, http.StatusForbidden):
		return fmt.Errorf("%w; unless an admission rule forbids it, add to a role of the operator's account: "+
			`{apiGroups: [%q], resources: [%q], verbs: ["get", "patch"]}`, err, owner.Group, owner.Resource)
	case kube.Refused(err, http.StatusBadRequest, http.StatusUnprocessableEntity):
		return fmt.Errorf("%w; check that the rule's path is an integer field of %s, and that it may be %d",
			err, ref.Kind, j.kept.Live)
	}
	return err
}

// resolveOwner finds the resource of an owner reference by discovery.
func resolveOwner(ctx context.Context, c *kube.Client, ref metav1.OwnerReference, namespace string) (kube.Ref, error) {
	gv := schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupVersion()
	if len(content.IsPathSegmentName(ref.Name))+len(content.IsPathSegmentName(gv.Version)) > 0 {
		return kube.Ref{}, errors.New("the owner reference can name no object; correct it")
	}
	resources, err := c.Resources(ctx, gv)
	if err != nil {
		return kube.Ref{}, fmt.Errorf("looking up %s: %w", gv, err)
	}
	for _, r := range resources {
		if r.Kind == ref.Kind && !strings.Contains(r.Name, "/") {
			if !r.Namespaced {
				namespace = ""
			}
			return kube.Ref{GroupVersionResource: gv.WithResource(r.Name), Namespace: namespace, Name: ref.Name}, nil
		}
	}
	return kube.Ref{}, fmt.Errorf("the API server has no kind %s in %s; correct the owner reference", ref.Kind, gv)
}

func (o ownerWriter) patchOwner(ctx context.Context, j *writeBack, ref metav1.OwnerReference, urlPath string) error {
	client := o.upstream.callers.As(j.write.identity)
	owner, err := fetch(ctx, client, rewrite.Resource{}, kube.Call{Path: urlPath})
	if err != nil {
		return fmt.Errorf("reading %s %q: %w", ref.Kind, ref.Name, err)
	}
	if owner.Text("metadata", "uid") != string(ref.UID) {
		return fmt.Errorf("%s %q is not the one that owns the workload: its UID differs; "+
			"wait for the operator to adopt or replace the workload", ref.Kind, ref.Name)
	}
	if j.isStoredIn(owner) {
		return nil
	}
	if now, err := o.resolver.current(ctx, j.write); err != nil || now.Claim == nil || !now.Enforced() {
		slog.Debug("write-back dropped", "subject", j.subject(),
			"reason", "no autoscaler's replica count is being kept any more")
		return nil //nolint:nilerr // the next corrected write brings a new job
	}
	// A merge patch would replace a list on the way, or an object at the end.
	for depth := range j.Path {
		value := owner.Value(j.Path[:depth+1]...)
		if len(value) > 0 && (value[0] == '[' || value[0] == '{' && depth == len(j.Path)-1) {
			return errors.New("the rule's path must lead through objects alone to an integer; correct it")
		}
	}
	owner, err = fetch(ctx, client, rewrite.Resource{}, kube.Call{
		Method: http.MethodPatch, Path: urlPath, ContentType: string(types.MergePatchType),
		Query: url.Values{"fieldManager": {kube.FieldManager}, "fieldValidation": {metav1.FieldValidationStrict}},
		Body:  rewrite.NewMergePatch(owner.Precondition(), rewrite.Integer(j.Path, j.kept.Live)),
	})
	if err != nil {
		return fmt.Errorf("patching %s %q: %w", ref.Kind, ref.Name, err)
	}
	// Before 1.25 the server ignores fieldValidation, and silently prunes a misspelled field.
	if !j.isStoredIn(owner) {
		return fmt.Errorf("the API server did not store it; check that the rule's path is a field of %s", ref.Kind)
	}
	o.publisher.publish(j.write, WroteBack{Kept: j.kept, Owner: ref.Kind + "/" + ref.Name})
	return nil
}

func (j *writeBack) isStoredIn(owner *rewrite.Object) bool {
	count, exists := owner.Count(j.Path)
	return exists && count == j.kept.Live
}
