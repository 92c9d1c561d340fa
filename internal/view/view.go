// Package view shows an operator the replica count that it asked for, where another one is kept.
//
// What a caller is shown depends on the object alone: if the annotation of package asked holds a count for the
// caller, it is shown that count. So the view starts and stops by writing the annotation. That makes a new
// resourceVersion, which watches deliver and on which stale writes conflict, through whichever replica.
//
// The proxy calls Prepare before it forwards a request, and Finish with the response.
// Every API call here carries a token of the caller that it is made for.
package view

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"golang.org/x/sync/semaphore"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/workqueue"

	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/internal/kube"
	"replicaguard.io/replicaguard/internal/policy"
	"replicaguard.io/replicaguard/internal/rule"
	"replicaguard.io/replicaguard/pkg/ownership"
)

const (
	// maxCalls bounds the objects that the view has read for itself at one time, and so their memory.
	maxCalls = 8
	// workers stop views in the background.
	workers = 4
	// policyPoll is how soon a new policy is noticed if no request comes.
	policyPoll = 250 * time.Millisecond
)

// Resolver looks up what applies to a write.
type Resolver interface {
	// Ready returns nil once Resolve no longer waits.
	Ready() error
	// Resolve fills in the route, the autoscaler and the image that apply to a write now.
	Resolve(context.Context, *rule.Write) error
}

// Options are what a View shares with the proxy around it.
type Options struct {
	// Client holds no credential.
	Client   *kube.Client
	Tracker  *ownership.Tracker
	Resolver Resolver
	Policy   func() *policy.Policy
	Reporter finding.Reporter
}

// View edits responses, and starts and stops the view of each workload.
type View struct {
	options Options
	started time.Time
	calls   *semaphore.Weighted
	// queue has the workloads that may be due for a stop. It is made on first use, since that starts a goroutine.
	queue func() workqueue.TypedDelayingInterface[key]
	// policy is the last one that was acted on.
	policy atomic.Pointer[policy.Policy]

	mu      sync.Mutex
	watches map[*Exchange]struct{}
	// No response depends on these caches, so they may drop entries.
	shown    *simplelru.LRU[key, shownState]
	lastRead *simplelru.LRU[key, summary]
	loops    *simplelru.LRU[key, loop]
	callers  *simplelru.LRU[string, caller]
	// scopes has the identity of the latest request for a resource in a namespace, or in all. Its keys have no name.
	scopes *simplelru.LRU[key, http.Header]
	// The keys of changes and stops have no kind.
	changes *simplelru.LRU[ownership.Target, *autoscalerChange]
	stops   *simplelru.LRU[ownership.Target, [maxStops]time.Time]
}

// New starts nothing.
func New(options Options) *View {
	return &View{
		options:  options,
		started:  time.Now(),
		calls:    semaphore.NewWeighted(maxCalls),
		queue:    sync.OnceValue(workqueue.NewTypedDelayingQueue[key]),
		watches:  map[*Exchange]struct{}{},
		shown:    newLRU[key, shownState](maxShown),
		lastRead: newLRU[key, summary](maxWorkloads),
		loops:    newLRU[key, loop](maxWorkloads),
		callers:  newLRU[string, caller](maxCallers),
		scopes:   newLRU[key, http.Header](maxWorkloads),
		changes:  newLRU[ownership.Target, *autoscalerChange](maxWorkloads),
		stops:    newLRU[ownership.Target, [maxStops]time.Time](maxWorkloads),
	}
}

// Run stops views as they become due, until ctx ends.
func (v *View) Run(ctx context.Context) {
	var running sync.WaitGroup
	for range workers {
		running.Go(func() {
			for v.processNext(ctx) {
			}
		})
	}
	wait.Until(v.followPolicy, policyPoll, ctx.Done())
	v.queue().ShutDown()
	running.Wait()
}

// Prepare asks for a response that can be edited. Before a write, it stops the view if that is due.
func (v *View) Prepare(x *Exchange) {
	v.followPolicy()
	x.wantsTable = strings.Contains(x.Request.Header.Get("Accept"), "as=Table")
	x.mayEdit = x.isEditedUnder(x.Policy)
	if x.mayEdit {
		x.askForEditableResponse()
		v.beforeWrite(x)
	}
	if x.EndWatch != nil {
		v.trackWatch(x)
	}
}

// Finish edits the response. After a write, it starts the view if that is due, and returns the problems with that
// write and their resolutions. An error means that the response could not be read, and has been closed.
func (v *View) Finish(x *Exchange) ([]finding.Finding, error) {
	if x.mayEdit {
		x.decompress()
	}
	if code := x.Response.StatusCode; code/100 != 2 && code != http.StatusSwitchingProtocols {
		return nil, nil
	}
	v.cacheCaller(x)
	v.afterAutoscalerDelete(x)
	if x.Accepted != nil {
		v.afterWrite(x)
	}
	if x.mayEdit {
		v.show(x)
	}
	if x.readErr != nil {
		_ = x.Response.Body.Close()
	}
	return x.findings, x.readErr
}

// followPolicy acts on a new policy or mode.
func (v *View) followPolicy() {
	current := v.options.Policy()
	if v.policy.Load() == current {
		return
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.policy.Store(current)
	for _, k := range v.shown.Keys() {
		v.queue().Add(k)
	}
	for x := range v.watches {
		x.endWatchIfOutdated(current)
	}
}

// trackWatch lets a new policy end a watch, since whether a watch is edited is fixed at its start.
func (v *View) trackWatch(x *Exchange) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.watches[x] = struct{}{}
	x.endWatchIfOutdated(v.options.Policy())
	context.AfterFunc(x.Request.Context(), func() {
		v.mu.Lock()
		defer v.mu.Unlock()
		delete(v.watches, x)
	})
}
