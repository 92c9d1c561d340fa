package view

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"net/url"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"replicaguard.io/replicaguard/internal/asked"
	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/internal/kube"
	"replicaguard.io/replicaguard/internal/policy"
	"replicaguard.io/replicaguard/internal/rule"
	"replicaguard.io/replicaguard/pkg/rewrite"
)

// maxAnnotateTries is for an object that keeps changing, as a Deployment does during a rollout.
const maxAnnotateTries = 10

// updateFunc returns the entry that a workload is to have for the caller, and why, if that starts or stops the view.
type updateFunc func(workload *rewrite.Object, entry asked.Entry) (asked.Entry, finding.ViewReason)

// annotate updates the caller's entry in the annotation, and reports whether that took a write.
func (v *View) annotate(ctx context.Context, client *kube.Client, w *rule.Write, update updateFunc) (bool, error) {
	if err := v.calls.Acquire(ctx, 1); err != nil {
		return false, err
	}
	defer v.calls.Release(1)
	for try := 1; ; try++ {
		workload, err := readWorkload(ctx, client, w, runtime.ContentTypeJSON)
		if err != nil {
			return false, err
		}
		before := w.EntryKey().Read(workload)
		after, reason := update(workload, before)
		if after.Equal(before) {
			return false, nil
		}
		err = storeAnnotation(ctx, client, w, workload, w.EntryKey().Text(workload, after, ""))
		if err == nil {
			v.reportChange(w, workload, before.Replicas, after.Replicas, reason)
		}
		if !kube.Refused(err, http.StatusConflict) || try == maxAnnotateTries {
			return err == nil, err
		}
	}
}

func readWorkload(ctx context.Context, client *kube.Client, w *rule.Write, accept string) (*rewrite.Object, error) {
	body, contentType, err := client.Read(ctx, kube.Call{Path: w.URLPath(w.Workload()), Accept: accept})
	if err != nil {
		return nil, err
	}
	resource := w.Resource
	resource.Scale = false
	return rewrite.ParseObject(contentType, resource, body)
}

// storeAnnotation sets the annotation on this very version of a workload, or removes it if text is empty.
// It patches, since an apply would conflict with whichever write set the old one.
func storeAnnotation(ctx context.Context, c *kube.Client, w *rule.Write, workload *rewrite.Object, text string) error {
	annotation := rewrite.Member{Path: asked.Path}
	if text != "" {
		annotation.Value, _ = json.Marshal(text) // a string always marshals
	}
	call := kube.Call{
		Method: http.MethodPatch, Path: w.URLPath(w.Workload()), Query: url.Values{"fieldManager": {kube.FieldManager}},
		ContentType: string(types.MergePatchType), Accept: onlyMetadata,
		Body: rewrite.NewMergePatch(workload.Precondition(), annotation),
	}
	_, _, err := c.Read(ctx, call)
	if !kube.Refused(err, http.StatusForbidden) {
		return err
	}

	// Many operators may update their workloads, but not patch them.
	call.Method, call.ContentType = http.MethodPut, runtime.ContentTypeJSON
	call.Body, err = workload.With([]rewrite.Member{annotation})
	if err == nil {
		_, _, err = c.Read(ctx, call)
	}
	return err
}

// reportChange reports a start or a stop, if the counts before and after a write amount to one.
func (v *View) reportChange(w *rule.Write, workload *rewrite.Object, before, after int64, reason finding.ViewReason) {
	if (before == 0) == (after == 0) {
		return
	}
	object := w.Object()
	if workload != nil {
		object.Name, object.UID = workload.Text("metadata", "name"), workload.Text("metadata", "uid")
		object.Kind = cmp.Or(policy.KindOf(w.Resource.GroupResource()), workload.Text("kind"))
	}
	v.options.Reporter.Report(finding.ViewChanged{
		Shown:   finding.Shown{Caller: w.Caller, Object: object, Count: cmp.Or(after, before)},
		Started: after != 0, Reason: reason,
	})
}
