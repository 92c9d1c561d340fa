package proxy

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gorilla/mux"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/endpoints/request"
)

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

// handler serves the callers. It sends exec, attach and port-forward straight to the server, and every other request
// through the guard.
type handler struct {
	options     Options
	upstream    *upstream
	router      *mux.Router
	budget      *budget
	callerNames callerCache
	// idleConns maps each connection that waits for a request to its *allocation.
	idleConns sync.Map
	// draining is the parent of every watch's context.
	draining context.Context
	drain    context.CancelFunc
}

func newHandler(options Options, upstream *upstream, guard http.RoundTripper) *handler {
	h := &handler{options: options, upstream: upstream, budget: newBudget(memoryBudget)}
	h.draining, h.drain = context.WithCancel(context.Background())
	// The caller's own spelling of a path must reach the server, so the router may not clean or redirect.
	h.router = mux.NewRouter().SkipClean(true)
	h.router.MatcherFunc(matchesWatch).Handler(h.reverseProxy(guard, watchBuffers))
	h.router.MatcherFunc(matchesUpgrade).Handler(h.reverseProxy(upstream.upgrades, bulkBuffers))
	h.router.NewRoute().Handler(h.reverseProxy(guard, bulkBuffers))
	return h
}

func (h *handler) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	x := &exchange{control: http.NewResponseController(w), memory: h.budget.newAllocation()}
	defer x.memory.close()
	// A path that does not parse here does not parse in the server, which will say so.
	x.Info, _ = requestInfos.NewRequestInfo(req)
	x.Started, x.Memory = time.Now(), &responseMemory{x: x}
	if req.Method == http.MethodGet && x.Info.Verb == "watch" {
		x.watchCtx, x.EndWatch = context.WithCancel(h.draining)
		defer x.EndWatch()
	}
	h.router.ServeHTTP(w, req.WithContext(context.WithValue(req.Context(), exchangeKey{}, x)))
}

func (h *handler) connState(conn net.Conn, state http.ConnState) {
	if idle, ok := h.idleConns.LoadAndDelete(conn); ok {
		idle.(*allocation).close()
	}
	if state != http.StateNew && state != http.StateIdle {
		return
	}
	idle := h.budget.newAllocation()
	h.idleConns.Store(conn, idle)
	// Closing with TLS would first wait to send an alert.
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	idle.charge(connectionCost)
	idle.stall(abortGrace, func() { go conn.Close() })
}

func matchesWatch(req *http.Request, _ *mux.RouteMatch) bool { return exchangeOf(req).watchCtx != nil }

func matchesUpgrade(req *http.Request, _ *mux.RouteMatch) bool { return isUpgrade(req) }

// reverseProxy streams requests through a transport. The guard is a transport, and not a handler, because that sees
// each request as it will really be sent: without the headers that Connection names.
func (h *handler) reverseProxy(transport http.RoundTripper, buffers httputil.BufferPool) http.Handler {
	return &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			x := exchangeOf(r.In)
			x.Caller, x.Policy = h.callerNames.callerOf(r.Out.Header), h.options.Policy()
			x.trackRequestBody(r.Out)
			r.SetURL(h.upstream.callers.Server)
			r.Out.URL.RawQuery = r.In.URL.RawQuery
			setForwardedFor(r)
			if x.writesObject() {
				// The server ignores an upgrade here, and HTTP/2 cannot carry one.
				r.Out.Header.Del("Connection")
				r.Out.Header.Del("Upgrade")
			}
		},
		Transport: roundTripper(func(req *http.Request) (*http.Response, error) {
			resp, err := transport.RoundTrip(req)
			if err == nil {
				h.options.Reporter.Report(exchangeOf(req).answer(resp.StatusCode))
			}
			return resp, err
		}),
		BufferPool:   buffers,
		ErrorHandler: h.handleError,
		ErrorLog:     slog.NewLogLogger(slog.Default().Handler(), slog.LevelDebug),
	}
}

func (h *handler) handleError(w http.ResponseWriter, req *http.Request, err error) {
	code := writeError(w, req, err)
	// A caller that hung up was not answered.
	if req.Context().Err() == nil {
		answer := exchangeOf(req).answer(code)
		answer.Own = true
		h.options.Reporter.Report(answer)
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
