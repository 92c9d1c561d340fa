package proxy

import (
	"log/slog"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/http/httputil"
	"slices"
	"strings"
	"sync"
)

// A response holds its buffer for as long as it lasts, and watches last, so theirs are small.
var (
	bulkBuffers  = &bufferPool{size: 32 << 10}
	watchBuffers = &bufferPool{size: 8 << 10}
)

// reverseProxy streams requests through a transport. The transport sees each request as it will really be sent,
// without the headers that Connection names, so that is where the guard looks at it.
func (p *Proxy) reverseProxy(transport http.RoundTripper, buffers httputil.BufferPool) http.Handler {
	return &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			x := exchangeOf(r.In)
			x.Caller, x.Policy = p.names.callerOf(r.Out.Header), p.options.Policy()
			x.awaitBody(r.Out)
			r.SetURL(p.callers.Server)
			r.Out.URL.RawQuery = r.In.URL.RawQuery
			recordPeer(r)
			if x.writesObject() {
				// The server ignores an upgrade here, and HTTP/2 cannot carry one.
				r.Out.Header.Del("Connection")
				r.Out.Header.Del("Upgrade")
			}
		},
		Transport:    p.answering(transport),
		BufferPool:   buffers,
		ErrorHandler: p.answerError,
		ErrorLog:     slog.NewLogLogger(slog.Default().Handler(), slog.LevelDebug),
	}
}

// answering reports each answer from the server.
func (p *Proxy) answering(next http.RoundTripper) http.RoundTripper {
	return roundTripper(func(req *http.Request) (*http.Response, error) {
		resp, err := next.RoundTrip(req)
		if err == nil {
			p.options.Reporter.Report(exchangeOf(req).answer(resp.StatusCode))
		}
		return resp, err
	})
}

// unflushed keeps ReverseProxy from flushing each piece of a body of unknown length, which only a stream needs.
// It uses the length for nothing else.
func unflushed(next http.RoundTripper) http.RoundTripper {
	return roundTripper(func(req *http.Request) (*http.Response, error) {
		resp, err := next.RoundTrip(req)
		if accepted(resp) && exchangeOf(req).IsWholeObject() {
			resp.ContentLength = max(resp.ContentLength, 0)
		}
		return resp, err
	})
}

// pass sends a request on as it is. It holds the body where it can, so that the request survives a GOAWAY.
// Else it streams it, so nobody is refused or held up here.
func (p *Proxy) pass(req *http.Request) (*http.Response, error) {
	x := exchangeOf(req)
	if req.Body != nil && req.GetBody == nil {
		if err := x.bufferForReplay(req); err != nil {
			return nil, err
		}
	}
	if req.Method == http.MethodPost || req.Method == http.MethodPatch {
		req = req.WithContext(httptrace.WithClientTrace(req.Context(), &httptrace.ClientTrace{WroteHeaders: func() { x.sent.Store(true) }}))
	}
	return p.callers.Transport.RoundTrip(req)
}

// recordPeer keeps the address of a caller on another host in the server's audit log.
func recordPeer(r *httputil.ProxyRequest) {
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
