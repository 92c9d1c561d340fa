package view

import (
	"bytes"
	"compress/gzip"
	"context"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/endpoints/request"

	"replicaguard.io/replicaguard/internal/asked"
	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/internal/policy"
	"replicaguard.io/replicaguard/internal/reply"
	"replicaguard.io/replicaguard/internal/rule"
	"replicaguard.io/replicaguard/pkg/rewrite"
)

// Request is what the proxy and the view tell each other of one request.
type Request struct {
	// The proxy sets these before the view gets the request.
	Info    *request.RequestInfo
	Started time.Time
	Caller  string
	Policy  *policy.Policy
	Memory  reply.Memory
	// EndWatch is set for a watch. It ends that in the way that makes its client resume it.
	EndWatch func()

	// The view sets these for a write, before the next transport gets it. Shown and MayStoreShown are as in rule.Write.
	Shown, MayStoreShown bool
	// LastRead is as much as brief rules need of the last version of the object that the caller read. It may be nil.
	LastRead *rewrite.Object

	// The next transport sets Accepted if rules had a say in the request, and the server accepted it.
	Accepted *Accepted
}

// Accepted is a write that the server has accepted.
type Accepted struct {
	Write *rule.Write
	Plan  rule.Plan
	// IsStuck says that the caller is reported as stuck on the object.
	IsStuck bool
	// Stored, if set, is given the object in the reply, as the server sent it.
	Stored func(*rewrite.Object)
	// Report takes a problem with this write, or the end of one.
	Report func(finding.Finding)
}

type requestKey struct{}

// WithRequest returns a context that carries r.
func WithRequest(ctx context.Context, r *Request) context.Context {
	return context.WithValue(ctx, requestKey{}, r)
}

// Resource returns what the request is for.
func (r *Request) Resource() rewrite.Resource {
	info := r.Info
	resource := schema.GroupVersionResource{Group: info.APIGroup, Version: info.APIVersion, Resource: info.Resource}
	return rewrite.Resource{GroupVersionResource: resource, Scale: info.Subresource == "scale"}
}

// IsWholeObject reports whether the request is for objects, their status or their scale.
func (r *Request) IsWholeObject() bool {
	subresource := r.Info.Subresource
	return r.Info.IsResourceRequest && (subresource == "" || subresource == "scale" || subresource == "status")
}

// exchange is a request on its way through the view.
type exchange struct {
	*Request
	req  *http.Request
	resp *http.Response
	// wantsTable says that the reply is for a person, who is to see the truth.
	wantsTable bool
	// edits says that the reply may hold an object that is shown differently.
	edits bool
	// pending is the entry that a dry run would have stored afterwards.
	pending *asked.Entry
	// object is the reply once it has been read, if it is one object that can be edited. readErr ends the request.
	object  *rewrite.Object
	readErr error
}

func newExchange(req *http.Request) *exchange {
	x := &exchange{Request: req.Context().Value(requestKey{}).(*Request), req: req}
	x.wantsTable = strings.Contains(req.Header.Get("Accept"), "as=Table")
	x.edits = x.isEditedUnder(x.Policy)
	return x
}

// isEditedUnder takes no account of views and modes, which only decide what the annotation holds.
func (x *exchange) isEditedUnder(p *policy.Policy) bool {
	if !x.IsWholeObject() || x.req.Method == http.MethodHead || x.wantsTable {
		return false
	}
	resource := x.Resource().GroupResource()
	for route := range p.RoutesOf(x.Caller) {
		if route.NamesViewResource(resource) {
			return true
		}
	}
	return resource == policy.Deployments
}

func (x *exchange) endUnlessEditedUnder(p *policy.Policy) {
	if x.isEditedUnder(p) != x.edits {
		x.EndWatch()
	}
}

func (x *exchange) isDryRun() bool {
	return x.req.URL.RawQuery != "" && x.req.URL.Query().Has("dryRun")
}

// askForEditableReply also asks for gzip, which makes a list some 20 times smaller.
func (x *exchange) askForEditableReply() {
	if accept := x.req.Header.Get("Accept"); accept != "" {
		x.req.Header.Set("Accept", reply.Accept(accept))
	}
	if x.Info.Verb != "watch" {
		x.req.Header.Set("Accept-Encoding", "gzip")
	}
}

// inflate takes the compression off the reply.
func (x *exchange) inflate() {
	if x.resp.Header.Get("Content-Encoding") != "gzip" {
		return
	}
	x.resp.Header.Del("Content-Encoding")
	compressed := x.resp.Body
	// Making the reader reads the header, which a watch may not have sent yet.
	open := sync.OnceValues(func() (*gzip.Reader, error) { return gzip.NewReader(compressed) })
	ReplaceBody(x.resp, func(buffer []byte) (int, error) {
		inflated, err := open()
		if err != nil {
			return 0, err
		}
		return inflated.Read(buffer)
	})
}

// readObject returns the one object in the reply, or nil if there is none that can be edited.
func (x *exchange) readObject() *rewrite.Object {
	contentType := x.resp.Header.Get("Content-Type")
	if x.object != nil || x.readErr != nil || !reply.CanEdit(contentType) {
		return x.object
	}
	x.inflate()
	var data []byte
	data, x.readErr = reply.ReadObject(x.resp.Body, x.Memory)
	if x.readErr == nil {
		x.setBody(data)
		x.object, _ = rewrite.ParseObject(contentType, x.Resource(), data) // what does not parse passes as it is
	}
	return x.object
}

func (x *exchange) setBody(data []byte) {
	_ = x.resp.Body.Close()
	x.resp.Body = io.NopCloser(bytes.NewReader(data))
	x.resp.ContentLength = int64(len(data))
	x.resp.Header.Set("Content-Length", strconv.Itoa(len(data)))
}

// ReplaceBody keeps the way to close a response, and to write to one that was upgraded.
func ReplaceBody(resp *http.Response, read func([]byte) (int, error)) {
	writer, _ := resp.Body.(io.Writer)
	resp.Body = struct {
		io.Reader
		io.Writer
		io.Closer
	}{readerFunc(read), writer, resp.Body}
	if resp.StatusCode != http.StatusSwitchingProtocols {
		resp.ContentLength = -1
		resp.Header.Del("Content-Length")
	}
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(buffer []byte) (int, error) { return f(buffer) }
