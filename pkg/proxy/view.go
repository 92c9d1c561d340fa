package proxy

import (
	"fmt"
	"io"
	"net/http"
	"strings"

	"replicaguard.io/replicaguard/internal/asked"
	"replicaguard.io/replicaguard/internal/decision"
	"replicaguard.io/replicaguard/internal/reply"
	"replicaguard.io/replicaguard/internal/rule"
	"replicaguard.io/replicaguard/pkg/rewrite"
)

// viewer shows the reply to one request as its caller asked.
type viewer struct {
	*Proxy
	req *http.Request
	x   *exchange
}

// viewerOf returns nil unless the reply may hold a workload that a route has a view of.
// It then also asks for that reply in a form that can be edited.
func (p *Proxy) viewerOf(req *http.Request) (*viewer, error) {
	x := exchangeOf(req)
	// A table is for a person.
	if !isWholeObject(x.info.Subresource) || !views(x.policy, x.caller, x.resource().GroupResource()) ||
		!p.covers(x.info.Namespace) || strings.Contains(req.Header.Get("Accept"), "as=Table") {
		return nil, nil
	}
	path, err := p.tracker.Path(req.Context(), x.resource().GroupVersionResource, x.info.Namespace)
	if err != nil {
		return nil, unavailable("cannot tell yet which counts to show: %v", err)
	} else if path == nil {
		return nil, nil
	}
	req.Header.Del("Accept-Encoding")
	if accept := req.Header.Get("Accept"); accept != "" {
		req.Header.Set("Accept", reply.Accept(accept))
	}
	return &viewer{p, req, x}, nil
}

// show edits a successful response as it streams by, and reports whether it does. A nil viewer leaves it as it is.
func (v *viewer) show(resp *http.Response) bool {
	if v == nil || v.req.Method == http.MethodHead {
		return false
	}
	editor := reply.Editor{Marker: asked.Key, Edit: v.edit, Memory: replyMemory{v.req.Context(), v.x.hold}}
	if v.x.resource().Scale {
		editor.Marker = ""
	}
	edited, err := editor.Stream(resp.Body, resp.Header.Get("Content-Type"), shapeOf(v.x, resp))
	if err != nil {
		v.fail(err)
		return false
	}
	replaceBody(resp, edited)
	return true
}

func shapeOf(x *exchange, resp *http.Response) reply.Shape {
	switch {
	case resp.StatusCode == http.StatusSwitchingProtocols:
		return reply.WebSocket
	case x.info.Verb == "watch":
		return reply.Watch
	case x.info.Verb == "list" || x.info.Verb == "deletecollection":
		return reply.List
	}
	return reply.Object
}

// replaceBody keeps the way to close the response, and to write to one that was upgraded.
func replaceBody(resp *http.Response, body io.Reader) {
	writer, _ := resp.Body.(io.Writer)
	resp.Body = struct {
		io.Reader
		io.Writer
		io.Closer
	}{body, writer, resp.Body}
	if resp.StatusCode != http.StatusSwitchingProtocols {
		resp.ContentLength = -1
		resp.Header.Del("Content-Length")
	}
}

func (v *viewer) edit(contentType string, data []byte) []byte {
	object, err := rewrite.ParseObject(contentType, v.x.resource(), data)
	var members []rewrite.Member
	if err == nil {
		members, err = v.changesTo(object)
	}
	if err == nil && len(members) == 0 {
		return data
	}
	var shown []byte
	if err == nil {
		shown, err = object.With(members)
	}
	if err != nil {
		v.fail(err)
		return data
	}
	return shown
}

func (v *viewer) changesTo(object *rewrite.Object) (_ []rewrite.Member, err error) {
	w := &rule.Write{Caller: v.x.caller, Resource: v.x.resource(), Namespace: object.Text("metadata", "namespace"), Name: object.Text("metadata", "name")}
	var matched bool
	if w.Route, matched = v.x.policy.Match(w.Caller, w.Namespace); !matched || !v.covers(w.Namespace) {
		return nil, nil
	}
	if err := v.locate(v.req.Context(), w); err != nil {
		return nil, err
	}
	sight, workload := w.View(), object
	if sight == nil || w.Resource.Scale && w.Claim == nil {
		return nil, nil
	}
	if w.Resource.Scale {
		// A Scale has no annotations.
		if workload, err = readObject(v.req.Context(), v.callers.As(identityOf(v.req.Header)), w, w.Workload()); err != nil {
			return nil, fmt.Errorf("reading the workload of a scale: %w; its account needs the permission to get that too", err)
		}
	} else if !v.req.URL.Query().Has("dryRun") {
		v.shown.remember(w, object)
	}
	sight.Pending = v.x.unnoted
	if !w.Resource.Scale {
		return sight.Workload(object), nil
	} else if asked, exists := sight.Asked(workload); exists {
		return sight.Scale(object, asked), nil
	}
	return nil, nil
}

func (v *viewer) fail(err error) {
	if v.req.Context().Err() != nil {
		return
	}
	subject := v.x.resource().GroupResource().String() + " for " + rule.Who(v.x.caller)
	v.options.Reporter.Report(Problem{Kind: decision.ViewFailed, Subject: subject, Caller: new(v.x.caller), Message: fmt.Sprintf(
		"a reply with %s could not be shown as asked, so it showed the live spec.replicas: %v", subject, err)})
}
