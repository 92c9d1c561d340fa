package proxy

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/gorilla/mux"
	"golang.org/x/net/http/httpguts"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/endpoints/request"

	"replicaguard.io/replicaguard/internal/serve/budget"
	"replicaguard.io/replicaguard/internal/view"
)

// exchange is what is known of one request. It travels in the context, from the handler to the transports.
type exchange struct {
	// Request has the service account that the token claims to be, as NAMESPACE/NAME, and the policy in force.
	view.Request
	// control reaches the caller's connection. The ResponseWriter is never wrapped, so flush and hijack work.
	control *http.ResponseController
	hold    *budget.Hold
	guarded bool
	// watching ends when a watch is to end cleanly.
	watching context.Context
	// bodyErr says why the body could not be read. What is left of it must then not be sent.
	bodyErr error
	// sent says that a request which changes something may have reached the server.
	sent atomic.Bool
}

type exchangeKey struct{}

// requestInfos reads a path as the API server does, so that no spelling of it slips past.
var requestInfos = request.RequestInfoFactory{APIPrefixes: sets.NewString("api", "apis"), GrouplessAPIPrefixes: sets.NewString("api")}

func withExchange(memory *budget.Budget, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		// A path that does not parse here does not parse in the server, which will say so.
		info, _ := requestInfos.NewRequestInfo(req)
		x := &exchange{control: http.NewResponseController(w), hold: memory.Hold()}
		defer x.hold.Close()
		x.Request = view.Request{Info: info, Started: time.Now(), Memory: &replyMemory{ctx: req.Context(), exchange: x}}
		ctx := context.WithValue(req.Context(), exchangeKey{}, x)
		next.ServeHTTP(w, req.WithContext(view.WithRequest(ctx, &x.Request)))
	})
}

func exchangeOf(req *http.Request) *exchange { return req.Context().Value(exchangeKey{}).(*exchange) }

func isWatch(req *http.Request, _ *mux.RouteMatch) bool {
	return req.Method == http.MethodGet && exchangeOf(req).Info.Verb == "watch"
}

// isUpgrade leaves out writes, on which the server ignores the header: they must not get round the guard by it.
func isUpgrade(req *http.Request, _ *mux.RouteMatch) bool {
	return httpguts.HeaderValuesContainsToken(req.Header["Connection"], "Upgrade") && !exchangeOf(req).writesObject()
}

// writesObject reports whether a request creates or changes an object, its scale or its status.
func (x *exchange) writesObject() bool {
	info := x.Info
	if info.IsResourceRequest && info.Verb == "create" {
		return info.Subresource == "" && info.Name == ""
	}
	return (info.Verb == "update" || info.Verb == "patch") && info.Name != "" && x.IsWholeObject()
}
