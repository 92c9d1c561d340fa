// Package view shows an operator the replica count that it asked for, where another one is kept.
//
// What a caller is shown depends on the object alone: if the annotation of package asked holds a count for the
// caller, it is shown that count. So the view starts and stops by writing the annotation. That makes a new
// resourceVersion, which watches deliver and on which stale writes conflict, through whichever replica.
//
// Every call here carries a token of the caller that it is made for.
package view

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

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

// Options are what a View needs from the proxy around it.
type Options struct {
	// Client holds no credential.
	Client   *kube.Client
	Tracker  *ownership.Tracker
	Policy   func() *policy.Policy
	Reporter finding.Reporter
	// Ready returns nil once Locate no longer waits.
	Ready func() error
	// Locate fills in the route, the autoscaler and the image that a write would meet now.
	Locate func(context.Context, *rule.Write) error
}

// View edits replies, and starts and stops the view of each workload.
type View struct {
	options Options
	started time.Time
	calls   *semaphore.Weighted
	// queue has the workloads that may be due for a stop. Making it starts a goroutine, so that waits until it is used.
	queue func() workqueue.TypedDelayingInterface[key]
	// policy is the last one that was acted on.
	policy atomic.Pointer[policy.Policy]

	mu sync.Mutex
	memory
}

// New starts nothing.
func New(options Options) *View {
	return &View{
		options: options, started: time.Now(), calls: semaphore.NewWeighted(maxCalls),
		queue: sync.OnceValue(workqueue.NewTypedDelayingQueue[key]), memory: newMemory(),
	}
}

// Run stops views as they become due, until ctx ends.
func (v *View) Run(ctx context.Context) {
	var running sync.WaitGroup
	for range workers {
		running.Go(func() {
			for v.checkNext(ctx) {
			}
		})
	}
	wait.Until(v.followPolicy, policyPoll, ctx.Done())
	v.queue().ShutDown()
	running.Wait()
}

// Wrap returns a transport that shows the replies of next as the annotation says.
// The context of each request must carry a Request. A *kube.RefusalError from next becomes the response.
func (v *View) Wrap(next http.RoundTripper) http.RoundTripper { return transport{v, next} }

type transport struct {
	*View
	next http.RoundTripper
}

func (t transport) RoundTrip(req *http.Request) (*http.Response, error) {
	x := newExchange(req)
	t.followPolicy()
	if x.edits {
		x.askForEditableReply()
		t.beforeWrite(x)
	}
	t.trackWatch(x)

	resp, err := t.next.RoundTrip(req)
	if refusal, isRefusal := errors.AsType[*kube.RefusalError](err); isRefusal {
		resp = refusal.Response()
	} else if err != nil {
		return nil, err
	}
	x.resp = resp
	if x.edits {
		x.inflate()
	}
	if resp.StatusCode/100 != 2 && resp.StatusCode != http.StatusSwitchingProtocols {
		return resp, nil
	}

	t.rememberCaller(x)
	t.afterAutoscalerDelete(x)
	if x.Accepted != nil {
		t.afterWrite(x)
	}
	if x.edits {
		t.show(x)
	}
	if x.readErr != nil {
		_ = resp.Body.Close()
		return nil, x.readErr
	}
	return resp, nil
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
	for k := range v.shown.All() {
		v.queue().Add(k)
	}
	for x := range v.watches {
		x.endUnlessEditedUnder(current)
	}
}

// trackWatch lets a new policy end a watch, since only a new one starts or ceases to be edited.
func (v *View) trackWatch(x *exchange) {
	if x.EndWatch == nil {
		return
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.watches[x] = struct{}{}
	x.endUnlessEditedUnder(v.options.Policy())
	context.AfterFunc(x.req.Context(), func() {
		v.mu.Lock()
		defer v.mu.Unlock()
		delete(v.watches, x)
	})
}
