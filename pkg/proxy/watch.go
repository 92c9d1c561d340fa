package proxy

import (
	"context"
	"io"
	"net/http"

	"replicaguard.io/replicaguard/internal/view"
)

// endable lets a watch be ended in the way that makes its client resume it.
func (p *Proxy) endable(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		x := exchangeOf(req)
		x.watching, x.EndWatch = context.WithCancel(p.draining)
		defer x.EndWatch()
		next.ServeHTTP(w, req)
	})
}

// watch is the transport for watches, also those over WebSocket.
func (p *Proxy) watch(req *http.Request) (*http.Response, error) {
	watching, transport := exchangeOf(req).watching, p.watches
	if isUpgrade(req, nil) {
		transport = p.upgrades
	}
	resp, err := transport.RoundTrip(req)
	if err != nil || !accepted(resp) && resp.StatusCode != http.StatusSwitchingProtocols {
		return resp, err
	}
	body := resp.Body
	context.AfterFunc(watching, func() { _ = body.Close() })
	// A clean end, since after a cut stream informers would list everything again. Nothing that
	// arrives later may pass: a server answers the close of a WebSocket with a close of its own.
	view.ReplaceBody(resp, func(buffer []byte) (int, error) {
		n, err := body.Read(buffer)
		if watching.Err() != nil {
			return 0, io.EOF
		}
		return n, err
	})
	return resp, nil
}
