package proxy

import (
	"context"
	"net"
	"net/http"
	"sync"

	"k8s.io/client-go/rest"

	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/internal/rule"
	"replicaguard.io/replicaguard/internal/view"
	"replicaguard.io/replicaguard/pkg/ownership"
)

// Proxy is the http.Handler. Serve it over TLS: client-go sends no token to a plain HTTP server.
type Proxy struct {
	http.Handler
	handler *handler
	guard   *guardTransport
}

// New returns a proxy for the API server in config, and starts nothing.
// The credentials in config are the proxy's own, and are never used for a caller's request.
func New(config *rest.Config, options Options) (*Proxy, error) {
	options.setDefaults()
	reporter := finding.KeepProblems(options.Reporter)
	options.Reporter = reporter
	// A caller's Accept-Encoding and the server's answer to it pass as they are.
	config = rest.CopyConfig(config)
	config.DisableCompression = true
	upstream, err := newUpstream(config)
	if err != nil {
		return nil, err
	}

	// The view needs the tracker, which reports no change before Run.
	g := &guardTransport{upstream: upstream}
	changed := func(t ownership.Target, before, after *ownership.Autoscaler) {
		g.view.AutoscalerChanged(t, before, after)
	}
	tracker, err := ownership.NewTracker(config, trackerOptions(options, changed))
	if err != nil {
		return nil, err
	}
	g.resolver = newResolver(options, tracker)
	g.publisher = &publisher{reporter: reporter, resolver: g.resolver, upstream: upstream}
	g.shutdowns = newShutdowns(g.resolver, upstream, g.publisher)
	g.writes = writeReporter{
		upstream: upstream, publisher: g.publisher, shutdowns: g.shutdowns, writeBacks: newWriteBackQueue(),
	}
	g.view = view.New(view.Options{
		Client: upstream.callers, Tracker: tracker, Resolver: g.resolver, Policy: options.Policy, Reporter: reporter,
	})
	h := newHandler(options, upstream, g)
	return &Proxy{Handler: h, handler: h, guard: g}, nil
}

// Run does the work in the background until ctx ends, and returns when its goroutines have.
// Writes to workloads are held up until it has been called. It must be called at most once.
func (p *Proxy) Run(ctx context.Context) {
	g := p.guard
	owners := ownerWriter{resolver: g.resolver, upstream: g.upstream, publisher: g.publisher}
	var running sync.WaitGroup
	running.Go(func() { g.resolver.tracker.Run(ctx) })
	running.Go(func() { g.writes.writeBacks.run(ctx, owners.run) })
	running.Go(func() { g.publisher.run(ctx) })
	running.Go(func() { g.view.Run(ctx) })
	running.Wait()
	g.upstream.closeIdleConnections()
}

// Ready returns nil once the proxy knows which workloads are autoscaled. It then stays nil.
func (p *Proxy) Ready() error { return p.guard.resolver.Ready() }

// Shown lists the active views that this process knows of.
func (p *Proxy) Shown() []Shown { return p.guard.view.Shown() }

// EndWatches ends every watch, now and from now on, in the way that makes clients resume it elsewhere.
// Register it with http.Server.RegisterOnShutdown, since Shutdown would wait for them.
func (p *Proxy) EndWatches() { p.handler.drain() }

// ConnState lets the proxy close connections that carry no request when its memory runs short.
// Set it as http.Server.ConnState. Without it, the memory of such connections has no bound.
func (p *Proxy) ConnState(conn net.Conn, state http.ConnState) { p.handler.connState(conn, state) }

// AutoscalerOf returns what owns the count of a workload, given by its group, kind, namespace and name.
// It does no I/O, and its answer means nothing until the proxy is ready.
func (p *Proxy) AutoscalerOf(workload Object) (Autoscaler, bool) {
	a := p.guard.resolver.tracker.AutoscalerOf(ownership.Target{
		Group: workload.Group, Kind: workload.Kind, Namespace: workload.Namespace, Name: workload.Name,
	})
	if a == nil {
		return Autoscaler{}, false
	}
	return rule.Describe(*a), true
}
