package proxy

import (
	"cmp"
	"context"
	"net/http"
	"sync"

	"github.com/gorilla/mux"
	"k8s.io/client-go/rest"

	"replicaguard.io/replicaguard/internal/kube"
	"replicaguard.io/replicaguard/internal/serve/budget"
	"replicaguard.io/replicaguard/internal/serve/writeback"
	"replicaguard.io/replicaguard/internal/view"
	"replicaguard.io/replicaguard/pkg/ownership"
)

// Proxy is the http.Handler. Serve it over TLS: client-go sends no token to a plain HTTP server.
type Proxy struct {
	http.Handler
	options    Options
	tracker    *ownership.Tracker
	problems   *problems
	writeBacks *writeback.Queue
	deleted    *deletedCounts
	zeros      *correctedZeros
	view       *view.View
	memory     *budget.Budget
	names      callerCache
	// idle holds the memory of each connection that waits for a request.
	idle sync.Map
	// own has the proxy's identity. callers has none, and neither have the transports.
	own, callers      *kube.Client
	upgrades, watches *kube.Transport
	draining          context.Context
	drain             context.CancelFunc
}

// New returns a proxy for the API server in config, and starts nothing.
// The credentials in config are the proxy's own, and are never used for a caller's request.
func New(config *rest.Config, options Options) (*Proxy, error) {
	if options.Policy == nil {
		everyone := &Policy{}
		options.Policy = func() *Policy { return everyone }
	}
	if options.Reporter == nil {
		options.Reporter = silence{}
	}
	if options.OperatorImage == nil {
		options.OperatorImage = func() string { return "" }
	}
	if options.Loaded == nil {
		loaded := make(chan struct{})
		close(loaded)
		options.Loaded = loaded
	}
	p := &Proxy{
		options: options, problems: newProblems(options.Reporter), writeBacks: writeback.NewQueue(), memory: budget.New(memoryBudget),
		deleted: newDeletedCounts(), zeros: newCorrectedZeros(),
	}
	p.draining, p.drain = context.WithCancel(context.Background())
	if err := p.connect(config); err != nil {
		return nil, err
	}
	p.view = view.New(view.Options{
		Client: p.callers, Tracker: p.tracker, Policy: options.Policy, Reporter: options.Reporter,
		Ready: p.Ready, Locate: p.relocate,
	})
	watches := cuttable(p.view.Wrap(roundTripper(p.watch)), p.watches.Window())
	others := cuttable(unflushed(p.view.Wrap(roundTripper(p.guard))), p.callers.Transport.Window())

	// The server's own spelling of a path must reach it, so the router may not clean or redirect.
	router := mux.NewRouter().SkipClean(true)
	router.MatcherFunc(isWatch).Handler(p.endable(p.reverseProxy(watches, watchBuffers)))
	router.MatcherFunc(isUpgrade).Handler(p.reverseProxy(p.upgrades, bulkBuffers))
	router.NewRoute().Handler(p.reverseProxy(others, bulkBuffers))
	p.Handler = withExchange(p.memory, router)
	return p, nil
}

func (p *Proxy) connect(config *rest.Config) (err error) {
	// A caller's Accept-Encoding and the server's answer to it pass as they are.
	config = rest.CopyConfig(config)
	config.DisableCompression = true
	// client-go would add the config's token to a request that has none.
	anonymous := rest.AnonymousClientConfig(config)
	anonymous.UserAgent = ""
	if p.own, err = kube.New(config); err != nil {
		return err
	}
	if p.callers, err = kube.New(anonymous); err != nil {
		return err
	}
	if p.upgrades, err = kube.NewTransport(anonymous, kube.Upgradable); err != nil {
		return err
	}
	if p.watches, err = kube.NewTransport(anonymous, kube.Watching); err != nil {
		return err
	}
	p.tracker, err = ownership.NewTracker(config, p.trackerOptions())
	return err
}

// Run does the work in the background until ctx ends, and returns when its goroutines have.
// Writes to workloads are held up until it has been called. It must be called at most once.
func (p *Proxy) Run(ctx context.Context) {
	var running sync.WaitGroup
	running.Go(func() { p.tracker.Run(ctx) })
	running.Go(func() { p.writeBacks.Run(ctx) })
	running.Go(func() { p.problems.run(ctx, p.recheck) })
	running.Go(func() { p.view.Run(ctx) })
	running.Wait()
	for _, transport := range []*kube.Transport{p.own.Transport, p.callers.Transport, p.upgrades, p.watches} {
		transport.CloseIdleConnections()
	}
}

// Ready returns nil once the proxy knows which workloads are autoscaled. It then stays nil.
func (p *Proxy) Ready() error { return cmp.Or(p.tracker.Ready(), p.loaded()) }

// Shown lists the workloads of which the proxy has seen that a caller is shown its own count.
func (p *Proxy) Shown() []Shown { return p.view.Shown() }

// EndWatches ends every watch, now and from now on, in the way that makes clients resume it elsewhere.
// Register it with http.Server.RegisterOnShutdown, since Shutdown would wait for them.
func (p *Proxy) EndWatches() { p.drain() }
