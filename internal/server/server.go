// Package server runs the proxy as a process: its flags, credentials, listeners, policy file, record and shutdown.
package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"runtime/debug"
	"sync"
	"syscall"
	"time"

	"github.com/gorilla/mux"
	"k8s.io/apiserver/pkg/server/healthz"
	"k8s.io/client-go/rest"

	"replicaguard.io/replicaguard/internal/evidence"
	"replicaguard.io/replicaguard/internal/kube"
	"replicaguard.io/replicaguard/internal/report"
	"replicaguard.io/replicaguard/internal/version"
	"replicaguard.io/replicaguard/pkg/proxy"
)

const (
	// shutdownGrace is for requests in flight. What outlasts it is a stream, such as logs -f, and is cut.
	shutdownGrace = 3 * time.Second
	headerTimeout = 30 * time.Second
	// idleTimeout is longer than client-go's 90 s, so that the client closes first and no request races with a close.
	idleTimeout = 2 * time.Minute
	// A body that nobody reads yet can fill its stream's window. That must leave room on the connection for a Lease.
	// The budget in pkg/proxy/memory.go assumes these sizes. net/http ignores a connection window of 4 MiB or more.
	streamWindow     = 128 << 10
	connectionWindow = 4<<20 - 1
	maxStreams       = 1000
	// maxHeaderBytes is about what the proxy's budget charges for a connection.
	maxHeaderBytes = 128 << 10
	// Each connection keeps a buffer as large as the largest frame that it has read.
	frameSize = 16 << 10
	// softMemoryLimit keeps garbage from taking a busy guard past its pod's default limit of 256 MiB.
	softMemoryLimit = 160 << 20
)

// server is all that runs in one serve process.
type server struct {
	options     Options
	log         *logWriter
	policy      *livePolicy
	credentials *credentials
	tracker     *evidence.Tracker
	reporter    *report.Reporter
	proxy       *proxy.Proxy
	// record is nil if the guard keeps none.
	record *recordSync
}

// Run serves until ctx ends, finishes the requests in flight, and returns nil. Bad options make it fail at once.
func Run(ctx context.Context, options Options, logTo io.Writer) error {
	// Else a write to a closed standard error would end the process.
	signal.Ignore(syscall.SIGPIPE)
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(softMemoryLimit)
	}
	s := server{options: options, log: newLogWriter(logTo), policy: &livePolicy{options: options}}
	defer s.log.flush()
	if err := setUpLog(s.log, options.LogLevel, options.LogFormat); err != nil {
		return err
	}
	if err := options.validate(); err != nil {
		return err
	}
	if err := s.policy.load(); err != nil {
		return err
	}
	config, err := options.upstream()
	if err != nil {
		return err
	}
	config.UserAgent = "replicaguard/" + version.Get().Version
	listener, err := listen(ctx, "--listen", options.Listen)
	if err != nil {
		return err
	}
	defer func() { _ = listener.Close() }()
	upstream, _, err := rest.DefaultServerUrlFor(config)
	if err == nil && upstream.Host == listener.Addr().String() {
		return fmt.Errorf("the API server's address, %s, is the proxy's own; name the real server with --kubeconfig",
			config.Host)
	}
	admin, err := listen(ctx, "--admin-listen", options.AdminListen)
	if err != nil {
		return err
	}
	defer func() { _ = admin.Close() }()
	if err := s.build(config, listener.Addr().String(), admin.Addr().String()); err != nil {
		return err
	}
	// build has refused an address that does not parse.
	slog.Info("serving", "listen", listener.Addr().String(), "admin", admin.Addr().String(),
		"upstream", upstream.Redacted(), "version", version.Get().Version)
	ctx, listener, cancel := options.linger.wrap(ctx, listener)
	defer cancel()
	return s.serve(ctx, listener, admin)
}

func listen(ctx context.Context, flag, address string) (net.Listener, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w; give %s a free HOST:PORT of this machine, "+
			"or stop the program that holds the port", err, flag)
	}
	return listener, nil
}

func (s *server) build(config *rest.Config, address, adminAddress string) error {
	client, err := kube.New(config)
	if err != nil {
		return err
	}
	s.credentials, err = newCredentials(s.options.Credentials, address, config)
	if err != nil {
		return err
	}
	workload, err := s.options.recordedWorkload()
	if err != nil {
		return err
	}
	host, _ := os.Hostname() // It only labels the process.
	s.tracker = evidence.NewTracker(version.Get().Version, host, s.policy.Load, time.Now)
	s.reporter = report.New(report.Options{
		Log: slog.Default(), Tracker: s.tracker, Client: client, Version: version.Get().Version,
		Policy: s.policy.Load, DroppedLines: s.log.dropped.Load,
		CertificateExpiry: func() time.Time { return s.credentials.serving.Load().certificate.Leaf.NotAfter },
		Command: func(setting string) string {
			return setup{s.options, workload, s.tracker.OperatorImage() != ""}.command(setting)
		},
	})
	proxyOptions := proxy.Options{
		Namespaces: s.options.Namespaces, Policy: s.policy.Load, Reporter: s.reporter,
		OperatorImage: s.tracker.OperatorImage,
	}
	if workload.Name != "" {
		loaded := make(chan struct{})
		proxyOptions.Loaded = loaded
		s.record = &recordSync{
			client: client, workload: workload, address: adminAddress, tracker: s.tracker, policy: s.policy,
			markLoaded: sync.OnceFunc(func() { close(loaded) }),
		}
	}
	s.proxy, err = proxy.New(config, proxyOptions)
	s.tracker.Proxy = s.proxy
	return err
}

func (s *server) serve(ctx context.Context, listener, adminListener net.Listener) error {
	// The background work outlives ctx, since writes that are still in flight need it.
	background, stopBackground := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	defer running.Wait()
	defer stopBackground()
	running.Go(func() { s.proxy.Run(background) })
	running.Go(func() { s.reporter.Run(background) })
	running.Go(func() { s.credentials.run(background) })
	running.Go(func() { s.followPolicy(background) })
	if s.record != nil {
		running.Go(func() { s.record.run(background) })
	}

	// There is no timeout for a whole request or response: it would cut watches.
	errorLog := slog.NewLogLogger(slog.Default().Handler(), slog.LevelWarn)
	front := &http.Server{
		Handler: s.proxy, MaxHeaderBytes: maxHeaderBytes, ConnState: s.proxy.ConnState,
		ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout, ErrorLog: errorLog,
		TLSConfig: &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: s.credentials.getCertificate},
		HTTP2: &http.HTTP2Config{
			MaxConcurrentStreams: maxStreams, MaxReadFrameSize: frameSize, SendPingTimeout: time.Minute,
			MaxReceiveBufferPerStream: streamWindow, MaxReceiveBufferPerConnection: connectionWindow,
		},
	}
	front.RegisterOnShutdown(s.proxy.EndWatches)
	admin := &http.Server{
		Handler: s.adminHandler(), ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout, ErrorLog: errorLog,
	}
	failed := make(chan error, 2)
	running.Go(func() { failed <- front.ServeTLS(listener, "", "") })
	running.Go(func() { failed <- admin.Serve(adminListener) })
	defer func() { _, _ = front.Close(), admin.Close() }()

	select {
	case err := <-failed:
		return fmt.Errorf("cannot go on serving: %w", err)
	case <-ctx.Done():
	}
	slog.Info("shutting down")
	grace, cancel := context.WithTimeout(background, shutdownGrace)
	defer cancel()
	if err := front.Shutdown(grace); errors.Is(err, context.DeadlineExceeded) {
		slog.Info("cutting the streams that are still open")
	}
	return nil
}

// adminRouter lets apiserver's health checks, which want a ServeMux, register with gorilla's router.
type adminRouter struct{ *mux.Router }

func (r adminRouter) Handle(path string, handler http.Handler) { r.Router.Handle(path, handler) }

func (s *server) adminHandler() http.Handler {
	router := adminRouter{mux.NewRouter()}
	ready := func(*http.Request) error { return s.proxy.Ready() }
	healthz.InstallLivezHandler(router, healthz.PingHealthz)
	healthz.InstallReadyzHandler(router, healthz.NamedCheck("autoscalers", ready))
	router.Handle("/metrics", s.reporter.Metrics())
	router.HandleFunc("/status", s.reporter.ServeStatus)
	return router
}
