package proxy

import (
	"cmp"
	"context"
	"net/http"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"

	"replicaguard.io/replicaguard/internal/kube"
	"replicaguard.io/replicaguard/internal/rule"
	"replicaguard.io/replicaguard/internal/view"
	"replicaguard.io/replicaguard/pkg/ownership"
)

// Proxy is the http.Handler. Serve it over TLS: client-go sends no token to a plain HTTP server.
type Proxy struct {
	http.Handler
	options     Options
	tracker     *ownership.Tracker
	view        *view.View
	problems    problems
	writeBacks  writeBackQueue
	budget      *budget
	callerNames callerCache
	// deletedCounts has the replicas that autoscaled workloads had when their callers deleted them.
	deletedCounts *lru.Cache[workloadKey, deletedCount]
	// correctedZeros has each corrected write of 0 that is still the last count that its caller stated.
	correctedZeros *lru.Cache[workloadKey, *correctedZero]
	// idleConns maps each connection that waits for a request to its *allocation.
	idleConns sync.Map
	// own has the proxy's credentials. callers has none, and neither have the transports.
	own, callers      *kube.Client
	upgrades, watches *kube.Transport
	draining          context.Context
	drain             context.CancelFunc
}

// New returns a proxy for the API server in config, and starts nothing.
// The credentials in config are the proxy's own, and are never used for a caller's request.
func New(config *rest.Config, options Options) (*Proxy, error) {
	options.setDefaults()
	p := &Proxy{
		options:    options,
		problems:   problems{reporter: options.Reporter, open: map[Resolved]*openProblem{}},
		writeBacks: writeBackQueue{subjects: workqueue.NewTyped[string](), latest: map[string]*writeBack{}},
		budget:     newBudget(memoryBudget),
	}
	// lru.New fails only for a size below 1.
	p.deletedCounts, _ = lru.New[workloadKey, deletedCount](maxWorkloads)
	p.correctedZeros, _ = lru.New[workloadKey, *correctedZero](maxWorkloads)
	p.draining, p.drain = context.WithCancel(context.Background())
	if err := p.connect(config); err != nil {
		return nil, err
	}
	p.view = view.New(view.Options{
		Client: p.callers, Tracker: p.tracker, Policy: options.Policy, Reporter: options.Reporter,
		Ready: p.Ready, Resolve: p.resolve,
	})
	p.Handler = p.newHandler()
	return p, nil
}

func (p *Proxy) connect(config *rest.Config) error {
	// A caller's Accept-Encoding and the server's answer to it pass as they are.
	config = rest.CopyConfig(config)
	config.DisableCompression = true
	// client-go would add the config's token to a request that has none.
	anonymous := rest.AnonymousClientConfig(config)
	anonymous.UserAgent = ""

	var errs [5]error
	p.own, errs[0] = kube.New(config)
	p.callers, errs[1] = kube.New(anonymous)
	p.upgrades, errs[2] = kube.NewTransport(anonymous, kube.Upgradable)
	p.watches, errs[3] = kube.NewTransport(anonymous, kube.Watching)
	p.tracker, errs[4] = ownership.NewTracker(config, p.trackerOptions())
	return cmp.Or(errs[:]...)
}

// Run does the work in the background until ctx ends, and returns when its goroutines have.
// Writes to workloads are held up until it has been called. It must be called at most once.
func (p *Proxy) Run(ctx context.Context) {
	var running sync.WaitGroup
	running.Go(func() { p.tracker.Run(ctx) })
	running.Go(func() { p.writeBacks.run(ctx, p.runWriteBack) })
	running.Go(func() { wait.UntilWithContext(ctx, p.recheckNextProblem, recheckInterval) })
	running.Go(func() { p.view.Run(ctx) })
	running.Wait()
	for _, transport := range []*kube.Transport{p.own.Transport, p.callers.Transport, p.upgrades, p.watches} {
		transport.CloseIdleConnections()
	}
}

// Ready returns nil once the proxy knows which workloads are autoscaled. It then stays nil.
func (p *Proxy) Ready() error { return cmp.Or(p.tracker.Ready(), p.loaded()) }

// Shown lists the active views that this process knows of.
func (p *Proxy) Shown() []Shown { return p.view.Shown() }

// EndWatches ends every watch, now and from now on, in the way that makes clients resume it elsewhere.
// Register it with http.Server.RegisterOnShutdown, since Shutdown would wait for them.
func (p *Proxy) EndWatches() { p.drain() }

// AutoscalerOf returns what owns the count of a workload, given by its group, kind, namespace and name.
// It does no I/O, and its answer means nothing until the proxy is ready.
func (p *Proxy) AutoscalerOf(workload Object) (Autoscaler, bool) {
	a := p.tracker.AutoscalerOf(ownership.Target{
		Group: workload.Group, Kind: workload.Kind, Namespace: workload.Namespace, Name: workload.Name,
	})
	if a == nil {
		return Autoscaler{}, false
	}
	return rule.Describe(*a), true
}
