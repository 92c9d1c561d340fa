package proxy

import (
	"crypto/tls"
	"net"
	"net/http"

	"replicaguard.io/replicaguard/internal/serve/budget"
)

// ConnState lets the proxy close connections that carry no request when its memory runs short.
// Set it as http.Server.ConnState. Without it, the memory of such connections has no bound.
func (p *Proxy) ConnState(conn net.Conn, state http.ConnState) {
	if hold, waiting := p.idle.LoadAndDelete(conn); waiting {
		hold.(*budget.Hold).Close()
	}
	if state != http.StateNew && state != http.StateIdle {
		return
	}
	hold := p.memory.Hold()
	p.idle.Store(conn, hold)
	// Closing with TLS would first wait to send an alert.
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	hold.Charge(connectionCost)
	hold.StallWithGrace(cutGrace, func() { go conn.Close() })
}
