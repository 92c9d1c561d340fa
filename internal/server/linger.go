package server

import (
	"context"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// A client may close one connection just before it opens the next.
const quietPeriod = 500 * time.Millisecond

// lingering keeps the proxy serving for a while after it is told to stop. The zero value does not.
//
// A gateway's pod gets SIGTERM before its Service stops sending it connections. A legacy sidecar
// gets it together with the operator, which still has to release its lease through the sidecar.
type lingering struct {
	// delay always passes in full. wait follows it, and ends early once no client is connected.
	delay, wait time.Duration
}

// wrap returns the context and the listener to serve with. That context ends when the lingering after stop does.
func (o lingering) wrap(stop context.Context, listener net.Listener) (context.Context, net.Listener, func()) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(stop))
	counted := &countingListener{Listener: listener}
	context.AfterFunc(stop, func() {
		defer cancel()
		if o != (lingering{}) && ctx.Err() == nil {
			slog.Info("told to stop; serving a little longer", "delay", o.delay.String(), "wait", o.wait.String())
			o.linger(ctx, counted)
		}
	})
	return ctx, counted, cancel
}

func (o lingering) linger(ctx context.Context, listener *countingListener) {
	select {
	case <-ctx.Done():
	case <-time.After(o.delay):
	}
	ctx, cancel := context.WithTimeout(ctx, o.wait)
	defer cancel()
	for {
		accepted := listener.accepted.Load()
		idle := listener.closed.Load() == accepted
		select {
		case <-ctx.Done():
			return
		case <-time.After(quietPeriod):
		}
		if idle && listener.accepted.Load() == accepted {
			return
		}
	}
}

// countingListener sees hijacked connections too, which http.Server's ConnState loses.
type countingListener struct {
	net.Listener
	accepted, closed atomic.Int64
}

func (l *countingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	l.accepted.Add(1)
	return &countedConn{Conn: conn, count: sync.OnceValue(func() int64 { return l.closed.Add(1) })}, nil
}

type countedConn struct {
	net.Conn
	count func() int64
}

func (c *countedConn) Close() error {
	c.count()
	return c.Conn.Close()
}
