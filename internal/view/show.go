package view

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"

	"k8s.io/apimachinery/pkg/runtime"

	"replicaguard.io/replicaguard/internal/asked"
	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/internal/reply"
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
	errEncoding   = errors.New("the caller accepts neither JSON nor protobuf")
)

// show edits a successful reply. A list or a watch is edited as it streams by.
func (v *View) show(x *exchange) {
	contentType := x.resp.Header.Get("Content-Type")
	editor := reply.Editor{Memory: x.Memory, Wants: hasAnnotation, Edit: func(item reply.Item) []byte {
		object, err := rewrite.ParseObject(item.ContentType, x.Resource(), item.Data)
		if err != nil {
			v.reportUnshown(x, err)
			return nil
		}
		return v.edit(x, object, item.Deleted || x.Info.Verb == "deletecollection")
	}}
	if x.Info.Verb == "watch" {
		// An operator's next PUT is likely to be of a version that its watch brought.
		editor.Wants = func(event []byte) bool { return len(event) <= maxParsedEvent || hasAnnotation(event) }
	}
	switch {
	case x.resp.StatusCode == http.StatusSwitchingProtocols:
		ReplaceBody(x.resp, editor.Stream(x.resp.Body, contentType, reply.WebSocket).Read)
	case !reply.CanEdit(contentType):
		v.reportUnshown(x, errEncoding)
	case x.Info.Verb == "watch":
		ReplaceBody(x.resp, editor.Stream(x.resp.Body, contentType, reply.Watch).Read)
	case x.Info.Verb == "list" || x.Info.Verb == "deletecollection":
		ReplaceBody(x.resp, editor.Stream(x.resp.Body, contentType, reply.List).Read)
	case x.Info.Verb == "delete" && !x.isDryRun():
		v.recheck(x.key(x.Info.Namespace, x.Info.Name))
		fallthrough
	default:
		v.showObject(x)
	}
}

func hasAnnotation(encoded []byte) bool { return bytes.Contains(encoded, annotationKey) }

func (v *View) showObject(x *exchange) {
	object := x.readObject()
	if object == nil {
		return
	}
	if edited := v.edit(x, object, x.Info.Verb == "delete"); edited != nil {
		x.setBody(edited)
	}
	x.object = nil // A slow caller holds one copy.
}

// edit returns an object as the caller is to see it, or nil if that is as it is.
func (v *View) edit(x *exchange, object *rewrite.Object, deleted bool) []byte {
	members, err := v.changesTo(x, object, deleted)
	var edited []byte
	if err == nil && len(members) > 0 {
		edited, err = object.With(members)
	}
	if err != nil {
		v.reportUnshown(x, err)
		return nil
	}
	return edited
}

func (v *View) changesTo(x *exchange, object *rewrite.Object, deleted bool) (_ []rewrite.Member, err error) {
	k := x.key(object.Text("metadata", "namespace"), object.Text("metadata", "name"))
	// Neither a bookmark nor a Status has a name.
	if k.name == "" {
		return nil, nil
	}
	isStored := !deleted && !x.isDryRun()
	workload, path := object, specReplicas
	if x.Resource().Scale {
		workload, err = v.parentOfScale(x, k)
		if workload == nil {
			return nil, err
		}
	}
	annotation := workload.Text(asked.Path...)
	if isStored && !x.Resource().Scale && x.Info.Verb != "list" {
		v.rememberVersion(k, workload, annotation)
	}
	if annotation == "" && x.pending == nil {
		v.recheck(k)
		return nil, nil
	}

	subject := k.write().Subject()
	entry := subject.Read(workload)
	if x.pending != nil {
		entry = *x.pending
	}
	if entry.Replicas != 0 && !x.Resource().Scale {
		path, err = v.options.Tracker.CountPath(x.req.Context(), x.Resource().GroupVersionResource)
	}
	if live, exists := object.Count(path); isStored && entry.Replicas != 0 && exists {
		v.remember(k, entry, live, workload)
		v.queue().Add(k)
	} else {
		v.recheck(k)
	}
	return append(subject.Hide(object), entry.Show(object, path)...), err
}

// parentOfScale reads the metadata of a workload, since its Scale has no annotations. It returns nil where the
// caller cannot have the view.
func (v *View) parentOfScale(x *exchange, k key) (*rewrite.Object, error) {
	ctx, w := x.req.Context(), k.write()
	w.Route, _ = x.Policy.Match(w.Caller, w.Namespace)
	// Locate would hold the read up while the guard starts.
	mayShow := w.Route.Mode != "" && w.Route.Views(w.Resource.GroupResource())
	if v.options.Ready() == nil && v.options.Locate(ctx, w) == nil {
		mayShow = w.MayShow()
	}
	if !mayShow && !v.mayBeShown(k) {
		return nil, nil
	}
	if err := v.calls.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer v.calls.Release(1)
	workload, err := read(ctx, v.clientOf(x), w, onlyMetadata)
	if err != nil {
		return nil, fmt.Errorf("reading the workload of a scale: %w; "+
			"its account needs the permission to get that too", err)
	}
	return workload, nil
}

// reportUnshown is silent for a caller that has no view to lose.
func (v *View) reportUnshown(x *exchange, err error) {
	if x.req.Context().Err() != nil || !x.Policy.HasViewAsked(x.Caller) && !v.showsAny(x.key("", "")) {
		return
	}
	subject := x.Resource().GroupResource().String() + " for " + rule.Who(x.Caller)
	v.options.Reporter.Report(finding.Problem{
		Kind: finding.ViewFailed, Subject: subject, Caller: new(x.Caller),
		Message: fmt.Sprintf("a reply with %s could not be shown as asked, so it showed the live spec.replicas: %v",
			subject, err),
	})
}

func (v *View) showsAny(scope key) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	for k, state := range v.shown.All() {
		if k.viewer == scope.viewer && state.count != 0 {
			return true
		}
	}
	return false
}
