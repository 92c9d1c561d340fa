package proxy

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gorilla/mux"
	"golang.org/x/net/http/httpguts"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/endpoints/request"

	"replicaguard.io/replicaguard/internal/view"
)

// exchange is the state of one request. It travels in the context, from the handler to the transport.
type exchange struct {
	view.Exchange
	// control reaches the caller's connection. The ResponseWriter is never wrapped, so flush and hijack work.
	control *http.ResponseController
	memory  *allocation
	// guarded says that a rule applies to the request, so its body was inspected.
	guarded bool
	// watchCtx is set for a watch, and is cancelled to close it cleanly.
	watchCtx context.Context
	// bodyErr says why the body could not be read. What is left of it must then not be sent.
	bodyErr error
	// sent says that a POST or PATCH may have reached the server.
	sent atomic.Bool
}

type exchangeKey struct{}

func exchangeOf(req *http.Request) *exchange { return req.Context().Value(exchangeKey{}).(*exchange) }

// requestInfos parses a path as the API server does, so that no spelling of it slips past.
var requestInfos = request.RequestInfoFactory{
	APIPrefixes:          sets.NewString("api", "apis"),
	GrouplessAPIPrefixes: sets.NewString("api"),
}

// A response holds its buffer for as long as it lasts, so watches get small ones.
var (
	bulkBuffers  = &bufferPool{size: 32 << 10}
	watchBuffers = &bufferPool{size: 8 << 10}
)

// newHandler sends exec, attach and port-forward straight to the server, and every other request to roundTrip.
func (p *Proxy) newHandler() http.Handler {
	// The caller's own spelling of a path must reach the server, so the router may not clean or redirect.
	router := mux.NewRouter().SkipClean(true)
	router.MatcherFunc(isWatch).Handler(p.reverseProxy(p.roundTrip, watchBuffers))
	router.MatcherFunc(isUpgrade).Handler(p.reverseProxy(p.upgrades.RoundTrip, bulkBuffers))
	router.NewRoute().Handler(p.reverseProxy(p.roundTrip, bulkBuffers))

	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		x := &exchange{control: http.NewResponseController(w), memory: p.budget.newAllocation()}
		defer x.memory.close()
		// A path that does not parse here does not parse in the server, which will say so.
		x.Info, _ = requestInfos.NewRequestInfo(req)
		x.Started, x.Memory = time.Now(), &responseMemory{x: x}
		if req.Method == http.MethodGet && x.Info.Verb == "watch" {
			x.watchCtx, x.EndWatch = context.WithCancel(p.draining)
			defer x.EndWatch()
		}
		router.ServeHTTP(w, req.WithContext(context.WithValue(req.Context(), exchangeKey{}, x)))
	})
}

func isWatch(req *http.Request, _ *mux.RouteMatch) bool { return exchangeOf(req).watchCtx != nil }

// isUpgrade leaves out writes. The server ignores the header on those, so it must not take them past the guard.
func isUpgrade(req *http.Request, _ *mux.RouteMatch) bool {
	return httpguts.HeaderValuesContainsToken(req.Header["Connection"], "Upgrade") && !exchangeOf(req).writesObject()
}

// reverseProxy streams requests through a transport. The guard is a transport, and not a handler, because that sees
// each request as it will really be sent: without the headers that Connection names.
func (p *Proxy) reverseProxy(transport roundTripper, buffers httputil.BufferPool) http.Handler {
	return &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			x := exchangeOf(r.In)
			x.Caller, x.Policy = p.callerNames.callerOf(r.Out.Header), p.options.Policy()
			x.trackRequestBody(r.Out)
			r.SetURL(p.callers.Server)
			r.Out.URL.RawQuery = r.In.URL.RawQuery
			setForwardedFor(r)
			if x.writesObject() {
				// The server ignores an upgrade here, and HTTP/2 cannot carry one.
				r.Out.Header.Del("Connection")
				r.Out.Header.Del("Upgrade")
			}
		},
		Transport: roundTripper(func(req *http.Request) (*http.Response, error) {
			resp, err := transport(req)
			if err == nil {
				p.options.Reporter.Report(exchangeOf(req).answer(resp.StatusCode))
			}
			return resp, err
		}),
		BufferPool:   buffers,
		ErrorHandler: p.writeError,
		ErrorLog:     slog.NewLogLogger(slog.Default().Handler(), slog.LevelDebug),
	}
}

// setForwardedFor keeps the address of a caller on another host in the server's audit log.
func setForwardedFor(r *httputil.ProxyRequest) {
	peers := slices.Clone(r.In.Header["X-Forwarded-For"])
	if host, _, err := net.SplitHostPort(r.In.RemoteAddr); err == nil && !net.ParseIP(host).IsLoopback() {
		peers = append(peers, host)
	}
	if len(peers) > 0 {
		r.Out.Header.Set("X-Forwarded-For", strings.Join(peers, ", "))
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

type bufferPool struct {
	size int
	pool sync.Pool
}

func (p *bufferPool) Get() []byte {
	if buffer, ok := p.pool.Get().(*[]byte); ok {
		return *buffer
	}
	return make([]byte, p.size)
}

func (p *bufferPool) Put(buffer []byte) { p.pool.Put(&buffer) }
