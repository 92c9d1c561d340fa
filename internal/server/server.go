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
	"net/url"
	"os"
	"os/signal"
	"runtime/debug"
	"sync"
	"syscall"
	"time"

	"k8s.io/client-go/rest"

	"replicaguard.io/replicaguard/internal/kube"
	"replicaguard.io/replicaguard/internal/policy"
	"replicaguard.io/replicaguard/internal/report"
	"replicaguard.io/replicaguard/internal/serve/credentials"
	"replicaguard.io/replicaguard/internal/serve/keeper"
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
	log         *slog.Logger
	logWriter   *logWriter
	policy      *livePolicy
	credentials *credentials.Credentials
	reporter    *report.Reporter
	proxy       *proxy.Proxy
	// keeper is nil without a record.
	keeper *keeper.Keeper
}

// Run serves until ctx ends, finishes the requests in flight, and returns nil. Bad options make it fail at once.
func Run(ctx context.Context, options Options, logTo io.Writer) (err error) {
	// Else a write to a closed standard error would end the process.
	signal.Ignore(syscall.SIGPIPE)
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(softMemoryLimit)
	}
	s := server{logWriter: newLogWriter(logTo)}
	defer s.logWriter.flush()
	if s.log, err = setUpLog(s.logWriter, options.LogLevel, options.LogFormat); err != nil {
		return err
	}
	if err := options.validate(); err != nil {
		return err
	}
	if s.policy, err = loadPolicy(options); err != nil {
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
	if server, err := url.Parse(config.Host); err == nil && server.Host == listener.Addr().String() {
		return fmt.Errorf("the API server's address, %s, is the proxy's own; name the real server with --kubeconfig", config.Host)
	}
	admin, err := listen(ctx, "--admin-listen", options.AdminListen)
	if err != nil {
		return err
	}
	defer func() { _ = admin.Close() }()
	if err := s.build(options, config, listener.Addr(), admin.Addr()); err != nil {
		return err
	}
	s.log.Info("serving", "listen", listener.Addr().String(), "admin", admin.Addr().String(), "upstream", redacted(config.Host), "version", version.Get().Version)
	ctx, listener, cancel := options.Linger.Wrap(ctx, listener)
	defer cancel()
	return s.serve(ctx, listener, admin)
}

func listen(ctx context.Context, flag, address string) (net.Listener, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w; give %s a free HOST:PORT of this machine, or stop the program that holds the port", err, flag)
	}
	return listener, nil
}

func redacted(address string) string {
	if parsed, err := url.Parse(address); err == nil {
		return parsed.Redacted()
	}
	return address
}

func (s *server) build(options Options, config *rest.Config, listen, admin net.Addr) error {
	own, err := kube.New(config)
	if err != nil {
		return err
	}
	if s.credentials, err = credentials.Prepare(options.Credentials, listen.String(), config); err != nil {
		return err
	}
	workload, err := options.recordedWorkload()
	if err != nil {
		return err
	}
	s.reporter = report.New(report.Options{
		Log: s.log, Version: version.Get().Version, Policy: s.policy.Load, Certificate: s.credentials.GetCertificate,
		Client:       own,
		DroppedLines: s.logWriter.dropped.Load,
		Ready:        func() bool { return s.proxy.Ready() == nil },
		AutoscalerOf: func(workload proxy.Object) (proxy.Autoscaler, bool) { return s.proxy.AutoscalerOf(workload) },
		Shown:        func() []proxy.Shown { return s.proxy.Shown() },
		Command: func(setting string) string {
			return deployment{options, workload, s.reporter.OperatorImage() != ""}.command(setting)
		},
	})
	proxyOptions := proxy.Options{
		Namespaces: options.Namespaces, Policy: s.policy.Load, Reporter: s.reporter,
		OperatorImage: s.reporter.OperatorImage,
	}
	if workload.Name != "" {
		loaded := make(chan struct{})
		proxyOptions.Loaded = loaded
		s.keeper = &keeper.Keeper{
			Client: own, Workload: workload, Address: admin.String(), Reporter: s.reporter,
			Loaded: sync.OnceFunc(func() { close(loaded) }),
			Switch: func(switches []policy.Switch) {
				s.policy.setSwitches(switches)
				s.reporter.PolicyChanged()
			},
		}
	}
	s.proxy, err = proxy.New(config, proxyOptions)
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
	running.Go(func() { s.credentials.Run(background) })
	running.Go(func() { s.policy.follow(background, s.log, s.reporter) })
	if s.keeper != nil {
		running.Go(func() { s.keeper.Run(background) })
	}

	// There is no timeout for a whole request or response: it would cut watches.
	errorLog := slog.NewLogLogger(s.log.Handler(), slog.LevelWarn)
	front := &http.Server{
		Handler: s.proxy, MaxHeaderBytes: maxHeaderBytes, ConnState: s.proxy.ConnState, ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout, ErrorLog: errorLog,
		TLSConfig: &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: s.credentials.GetCertificate},
		HTTP2: &http.HTTP2Config{
			MaxConcurrentStreams: maxStreams, MaxReceiveBufferPerStream: streamWindow, MaxReceiveBufferPerConnection: connectionWindow,
			MaxReadFrameSize: frameSize, SendPingTimeout: time.Minute,
		},
	}
	front.RegisterOnShutdown(s.proxy.EndWatches)
	admin := &http.Server{Handler: adminHandler(s.proxy.Ready, s.reporter), ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout, ErrorLog: errorLog}
	failed := make(chan error, 2)
	running.Go(func() { failed <- front.ServeTLS(listener, "", "") })
	running.Go(func() { failed <- admin.Serve(adminListener) })
	defer func() { _, _ = front.Close(), admin.Close() }()

	select {
	case err := <-failed:
		return fmt.Errorf("cannot go on serving: %w", err)
	case <-ctx.Done():
	}
	s.log.Info("shutting down")
	grace, cancel := context.WithTimeout(background, shutdownGrace)
	defer cancel()
	if err := front.Shutdown(grace); errors.Is(err, context.DeadlineExceeded) {
		s.log.Info("cutting the streams that are still open")
	}
	return nil
}
