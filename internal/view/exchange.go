package view

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/endpoints/request"

	"replicaguard.io/replicaguard/internal/asked"
	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/internal/policy"
	"replicaguard.io/replicaguard/internal/rule"
	"replicaguard.io/replicaguard/pkg/rewrite"
)

// Exchange is one request and its response, as the proxy and the view share them.
type Exchange struct {
	// The proxy sets these before Prepare.
	Request *http.Request
	Info    *request.RequestInfo
	Started time.Time
	// Caller is the service account that the token claims to be, as NAMESPACE/NAME.
	Caller string
	Policy *policy.Policy
	Memory Memory
	// EndWatch is set for a watch. It closes the stream cleanly, so the client resumes without a relist.
	EndWatch func()

	// Prepare sets these for a write. IsShown and MayStoreShown are as in rule.Write.
	IsShown, MayStoreShown bool
	// LastRead is a summary of the last version of the object that the caller read, or nil.
	LastRead *rewrite.Object

	// The proxy sets these before Finish. Accepted is nil unless the server accepted a write that a rule or
	// an autoscaler applies to.
	Response *http.Response
	Accepted *Accepted

	// wantsTable says that the response is for a person, who is to see the live count.
	wantsTable bool
	// mayEdit says that the response may hold an object that is shown differently.
	mayEdit bool
	// pendingEntry is the entry in the annotation that a dry run would have written.
	pendingEntry *asked.Entry
	// object caches ResponseObject, and readErr is why that could not be read.
	object   *rewrite.Object
	readErr  error
	findings []finding.Finding
}

// Accepted is a write that the server has accepted.
type Accepted struct {
	Write *rule.Write
	Plan  rule.Plan
	// IsStuck says that the caller is already reported as stuck on the object.
	IsStuck bool
}

// Resource returns what the request is for.
func (x *Exchange) Resource() rewrite.Resource {
	info := x.Info
	resource := schema.GroupVersionResource{Group: info.APIGroup, Version: info.APIVersion, Resource: info.Resource}
	return rewrite.Resource{GroupVersionResource: resource, Scale: info.Subresource == "scale"}
}

// IsWholeObject reports whether the request is for objects, their status or their scale.
func (x *Exchange) IsWholeObject() bool {
	subresource := x.Info.Subresource
	return x.Info.IsResourceRequest && (subresource == "" || subresource == "scale" || subresource == "status")
}

// isEditedUnder reports whether the response goes through the editor. It ignores a route's view and mode, which only
// decide what the annotation holds. Deployments always do, since an annotation may outlive the route that wrote it.
func (x *Exchange) isEditedUnder(p *policy.Policy) bool {
	if !x.IsWholeObject() || x.Request.Method == http.MethodHead || x.wantsTable {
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

func (x *Exchange) endWatchIfOutdated(p *policy.Policy) {
	if x.isEditedUnder(p) != x.mayEdit {
		x.EndWatch()
	}
}

func (x *Exchange) isDryRun() bool {
	return x.Request.URL.RawQuery != "" && x.Request.URL.Query().Has("dryRun")
}

// askForEditableResponse also asks for gzip, which makes a list some 20 times smaller.
func (x *Exchange) askForEditableResponse() {
	header := x.Request.Header
	if accept := header.Get("Accept"); accept != "" {
		header.Set("Accept", narrowAccept(accept))
	}
	if x.Info.Verb != "watch" {
		header.Set("Accept-Encoding", "gzip")
	}
}

// narrowAccept narrows an Accept header to the encodings that can be edited, unless that leaves none.
func narrowAccept(header string) string {
	var kept []string
	for choice := range strings.SplitSeq(header, ",") {
		choice = strings.TrimSpace(choice)
		if canEdit(choice) || strings.Contains(choice, "/*") {
			kept = append(kept, choice)
		}
	}
	return cmp.Or(strings.Join(kept, ","), header)
}

func canEdit(contentType string) bool {
	mediaType, _, _ := strings.Cut(contentType, ";")
	return mediaType == runtime.ContentTypeJSON || mediaType == runtime.ContentTypeProtobuf
}

func (x *Exchange) decompress() {
	if x.Response.Header.Get("Content-Encoding") != "gzip" {
		return
	}
	x.Response.Header.Del("Content-Encoding")
	compressed := x.Response.Body
	// Making the reader reads the gzip header, which a watch may not have sent yet.
	open := sync.OnceValues(func() (*gzip.Reader, error) { return gzip.NewReader(compressed) })
	ReplaceBody(x.Response, func(buffer []byte) (int, error) {
		reader, err := open()
		if err != nil {
			return 0, err
		}
		return reader.Read(buffer)
	})
}

// ResponseObject returns the one object in the response as the server sent it, or nil if that cannot be parsed.
func (x *Exchange) ResponseObject() *rewrite.Object {
	contentType := x.Response.Header.Get("Content-Type")
	if x.object != nil || x.readErr != nil || !canEdit(contentType) {
		return x.object
	}
	x.decompress()
	var data []byte
	data, x.readErr = readAll(x.Response.Body, x.Memory)
	if x.readErr == nil {
		x.setBody(data)
		x.object, _ = rewrite.ParseObject(contentType, x.Resource(), data) // what does not parse passes as it is
	}
	return x.object
}

func (x *Exchange) setBody(data []byte) {
	_ = x.Response.Body.Close()
	x.Response.Body = io.NopCloser(bytes.NewReader(data))
	x.Response.ContentLength = int64(len(data))
	x.Response.Header.Set("Content-Length", strconv.Itoa(len(data)))
}

// ReplaceBody changes how a response is read. It can still be closed, and written to if it was upgraded.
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
