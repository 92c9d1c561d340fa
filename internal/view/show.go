package view

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"

	"k8s.io/apimachinery/pkg/runtime"

	"replicaguard.io/replicaguard/internal/asked"
	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/internal/rule"
	"replicaguard.io/replicaguard/pkg/rewrite"
)

const (
	onlyMetadata = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1," + runtime.ContentTypeJSON
	// maxParsedEvent bounds the time that an event without the annotation can take.
	maxParsedEvent = 64 << 10
)

var (
	specReplicas  = []string{"spec", "replicas"}
	annotationKey = []byte(asked.Key)
)

// show edits a successful response. A list or a watch is edited as it streams by.
func (v *View) show(x *Exchange) {
	contentType, verb := x.Response.Header.Get("Content-Type"), x.Info.Verb
	switch {
	case x.Response.StatusCode == http.StatusSwitchingProtocols:
		v.showStream(x, contentType, webSocketFraming)
	case !canEdit(contentType):
		v.reportNotShown(x, errors.New("the caller accepts neither JSON nor protobuf"))
	case verb == "watch":
		v.showStream(x, contentType, watchFraming)
	case verb == "list" || verb == "deletecollection":
		v.showStream(x, contentType, listFraming)
	default:
		if verb == "delete" && !x.isDryRun() {
			v.invalidate(x.key(x.Info.Namespace, x.Info.Name))
		}
		if edited := v.edit(x, x.ResponseObject(), verb == "delete"); edited != nil {
			x.setBody(edited)
		}
		x.object = nil // A slow caller then holds only one copy.
	}
}

func (v *View) showStream(x *Exchange, contentType string, framing framing) {
	wants := func(encoded []byte) bool {
		// Events are parsed for cacheSummary too: an operator's next PUT is likely to be of a version from its watch.
		return x.Info.Verb == "watch" && len(encoded) <= maxParsedEvent || bytes.Contains(encoded, annotationKey)
	}
	edit := func(contentType string, data []byte, deleted bool) []byte {
		object, err := rewrite.ParseObject(contentType, x.Resource(), data)
		if err != nil {
			v.reportNotShown(x, err)
		}
		return v.edit(x, object, deleted || x.Info.Verb == "deletecollection")
	}
	ReplaceBody(x.Response, editor{wants, edit, x.Memory}.stream(x.Response.Body, contentType, framing).Read)
}

// edit returns an object as the caller is to see it, or nil if that is as it is. The object may be nil.
func (v *View) edit(x *Exchange, object *rewrite.Object, deleted bool) (edited []byte) {
	members, err := v.editsFor(x, object, !deleted && !x.isDryRun())
	if err == nil && len(members) > 0 {
		edited, err = object.With(members)
	}
	if err != nil {
		v.reportNotShown(x, err)
	}
	return edited
}

// editsFor returns the fields to change in an object of a response. If that is the stored object, it also caches it
// and queues a check of whether its view is to stop. For a Scale, it may have to get the workload.
func (v *View) editsFor(x *Exchange, object *rewrite.Object, isStored bool) (_ []rewrite.Member, err error) {
	k := x.key(object.Text("metadata", "namespace"), object.Text("metadata", "name"))
	// Neither a bookmark nor a Status has a name.
	if k.name == "" {
		return nil, nil
	}
	workload, path, isScale := object, specReplicas, x.Resource().Scale
	if isScale {
		workload, err = v.parentOfScale(x, k)
		if workload == nil {
			return nil, err
		}
	}
	annotation := workload.Value(asked.Path...)
	if isStored && !isScale && x.Info.Verb != "list" {
		v.cacheSummary(k, workload, annotation)
	}
	if annotation == nil && x.pendingEntry == nil {
		v.invalidate(k)
		return nil, nil
	}

	entryKey := k.write().EntryKey()
	entry := entryKey.Read(workload)
	if x.pendingEntry != nil {
		entry = *x.pendingEntry
	}
	if entry.Replicas != 0 && !isScale {
		path, err = v.options.Tracker.CountPath(x.Request.Context(), x.Resource().GroupVersionResource)
	}
	live, exists := object.Count(path)
	if isStored && entry.Replicas != 0 && exists {
		v.cacheShown(k, entry, live, workload)
		v.queue().Add(k)
	} else {
		v.invalidate(k)
	}
	return append(entryKey.Hide(object), entry.Show(object, path)...), err
}

// parentOfScale reads the metadata of a workload, since its Scale has no annotations. It returns nil where the
// caller cannot have the view.
func (v *View) parentOfScale(x *Exchange, k key) (*rewrite.Object, error) {
	ctx, w := x.Request.Context(), k.write()
	w.Route, _ = x.Policy.Match(w.Caller, w.Namespace)
	// Resolve would hold the read up while the guard starts.
	mayShow := w.Route.Mode != "" && w.Route.Views(w.Resource.GroupResource())
	if v.options.Resolver.Ready() == nil && v.options.Resolver.Resolve(ctx, w) == nil {
		mayShow = w.MayShow()
	}
	if !mayShow && !v.mayBeShown(k) {
		return nil, nil
	}
	if err := v.calls.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer v.calls.Release(1)
	workload, err := readWorkload(ctx, v.clientOf(x), w, onlyMetadata)
	if err != nil {
		return nil, fmt.Errorf("reading the workload of a scale: %w; "+
			"its account needs the permission to get that too", err)
	}
	return workload, nil
}

// reportNotShown is silent for a caller that has no view to lose.
func (v *View) reportNotShown(x *Exchange, err error) {
	if x.Request.Context().Err() != nil || !x.Policy.HasViewAsked(x.Caller) && !v.showsAnyTo(x.key("", "")) {
		return
	}
	subject := x.Resource().GroupResource().String() + " for " + rule.Who(x.Caller)
	v.options.Reporter.Report(finding.Problem{
		Kind: finding.ViewFailed, Subject: subject, Caller: new(x.Caller),
		Message: fmt.Sprintf("a reply with %s could not be shown as asked, so it showed the live spec.replicas: %v",
			subject, err),
	})
}
