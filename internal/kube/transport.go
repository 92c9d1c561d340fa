package kube

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
)

const (
	// A connection that has gone silent is closed after the sum of these.
	pingAfter   = 4 * time.Second
	pingTimeout = 5 * time.Second
	// reloadEvery limits how often a failure makes the transport read its files again.
	reloadEvery = time.Second
)

// Protocol says which HTTP versions a transport may speak.
type Protocol int

// The protocols.
const (
	// Multiplexed prefers HTTP/2.
	Multiplexed Protocol = iota
	// Upgradable is HTTP/1.1, the only version that can be upgraded to SPDY or WebSocket.
	Upgradable
	// Watching is Multiplexed for responses that last, of which there may be thousands.
	Watching
)

// Transport carries requests with the credentials of its config, if that has any.
// It reads the config's files again when the server's certificate or its own token is refused,
// and so follows a rotation of either.
type Transport struct {
	config   *rest.Config
	protocol Protocol
	current  atomic.Pointer[connections]
	reloads  sync.Mutex
}

type connections struct {
	http.RoundTripper
	pool  *http.Transport
	built time.Time
}

// NewTransport fails if the config's files cannot be read.
func NewTransport(config *rest.Config, protocol Protocol) (*Transport, error) {
	t := &Transport{config: config, protocol: protocol}
	if err := t.load(); err != nil {
		return nil, fmt.Errorf("cannot load the API server's certificate or the credentials for it: %w; "+
			"check the files that the kubeconfig names", err)
	}
	return t, nil
}

func (t *Transport) load() error {
	tlsConfig, err := rest.TLSConfigFor(t.config)
	if err != nil {
		return err
	}
	if tlsConfig != nil {
		tlsConfig.NextProtos = nil
	}
	pool := &http.Transport{
		Proxy:               t.config.Proxy,
		DialContext:         t.config.Dial,
		TLSClientConfig:     tlsConfig,
		TLSHandshakeTimeout: 10 * time.Second,
		IdleConnTimeout:     90 * time.Second,
		MaxIdleConnsPerHost: 25,
		DisableCompression:  t.config.DisableCompression,
		Protocols:           new(http.Protocols),
		HTTP2: &http.HTTP2Config{
			SendPingTimeout: pingAfter, PingTimeout: pingTimeout, MaxReceiveBufferPerStream: t.Window(),
		},
	}
	pool.Protocols.SetHTTP1(true)
	pool.Protocols.SetHTTP2(t.protocol != Upgradable)
	if pool.Proxy == nil {
		pool.Proxy = utilnet.NewProxierWithNoProxyCIDR(http.ProxyFromEnvironment)
	}
	if pool.DialContext == nil {
		pool.DialContext = (&net.Dialer{Timeout: 10 * time.Second, KeepAlive: 15 * time.Second}).DialContext
	}
	wrapped, err := rest.HTTPWrappersForConfig(t.config, pool)
	if err != nil {
		return err
	}
	if old := t.current.Swap(&connections{wrapped, pool, time.Now()}); old != nil {
		old.pool.CloseIdleConnections()
	}
	return nil
}

// Window is the HTTP/2 receive window: the most that is buffered of a response whose caller reads slowly.
// It is also what can arrive in one round trip.
func (t *Transport) Window() int {
	if t.protocol == Watching {
		return 64 << 10
	}
	return 256 << 10
}

// RoundTrip implements http.RoundTripper.
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	used := t.current.Load()
	resp, err := used.RoundTrip(req)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	staleToken := err == nil && resp.StatusCode == http.StatusUnauthorized && t.config.BearerTokenFile != ""
	if !untrusted && !staleToken || !t.reload(used) || req.Body != nil && req.GetBody == nil {
		return resp, err
	}
	if resp != nil {
		_ = resp.Body.Close()
	}
	if req.GetBody != nil {
		req = req.Clone(req.Context())
		req.Body, err = req.GetBody()
		if err != nil {
			return nil, err
		}
	}
	return t.current.Load().RoundTrip(req)
}

// reload reports whether there are newer connections than the ones that failed.
func (t *Transport) reload(failed *connections) bool {
	t.reloads.Lock()
	defer t.reloads.Unlock()
	return t.current.Load() != failed || time.Since(failed.built) >= reloadEvery && t.load() == nil
}

// CloseIdleConnections closes the connections that carry no request.
func (t *Transport) CloseIdleConnections() { t.current.Load().pool.CloseIdleConnections() }
