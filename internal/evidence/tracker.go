package evidence

import (
	"cmp"
	"crypto/rand"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/internal/policy"
)

// What one proxy holds. Past a limit, the least recently used entry is evicted.
const (
	MaxWorkloads       = 2000
	maxOperators       = 500
	maxUnroutedCallers = 20
	maxProcesses       = 10
)

// Proxy is what a Tracker asks the running proxy.
type Proxy interface {
	Ready() error
	AutoscalerOf(finding.Object) (finding.Autoscaler, bool)
	Shown() []finding.Shown
}

// Tracker builds the Status of one process from the proxy's findings. It is safe for concurrent use.
type Tracker struct {
	// Proxy must be set before the first call of Status or Snapshot.
	Proxy Proxy
	// Problems are the open ones. Whoever adds or removes one calls ProblemsChanged.
	Problems *finding.Problems

	policy  func() *policy.Policy
	now     func() time.Time
	changed chan struct{}

	mu sync.Mutex
	// state holds all of the Status but the tables below.
	state Status
	// Callers that no route matches have a table of their own, so that they evict no operator.
	operators, unrouted *simplelru.LRU[string, *operator]
	workloads           *simplelru.LRU[Key, *workload]
	// No write has passed unseen since completeSince, so a scale after it tells where a count came from.
	completeSince time.Time
	// image is that of the operator beside this process. state may have inherited a later one.
	image string
	// passing says that a mode override of pass was in force at the last change of the policy.
	passing bool
}

type operator struct {
	Operator
	// called says that it has used this process. watchedFrom starts a span that has not ended.
	called      bool
	watchedFrom time.Time
}

// NewTracker starts an empty Status for a process of a version, on a host.
func NewTracker(version, host string, policy func() *policy.Policy, now func() time.Time) *Tracker {
	self := Process{ID: strings.ToLower(rand.Text()[:10]), Host: host, Started: now()}
	t := &Tracker{
		Problems: finding.NewProblems(now), policy: policy, now: now, changed: make(chan struct{}, 1),
		state:         Status{Version: version, Since: self.Started, Processes: []Process{self}},
		completeSince: self.Started,
	}
	// NewLRU fails only for a size below 1.
	t.operators, _ = simplelru.NewLRU[string, *operator](maxOperators, nil)
	t.unrouted, _ = simplelru.NewLRU[string, *operator](maxUnroutedCallers, nil)
	t.workloads, _ = simplelru.NewLRU(MaxWorkloads, func(_ Key, w *workload) {
		t.state.Forgotten++
		if o, found := t.operators.Peek(w.Caller); found && w.inDoubt() {
			o.LastForgotten = t.now()
		}
	})
	return t
}

func getOrAdd[K comparable, V any](table *simplelru.LRU[K, *V], key K) *V {
	value, found := table.Get(key)
	if !found {
		value = new(V)
		table.Add(key, value)
	}
	return value
}

// CallerName is how a Status and the metrics name a caller.
func CallerName(caller string) string { return cmp.Or(caller, OtherCaller) }

// accountOf undoes CallerName.
func accountOf(name string) string {
	if name == OtherCaller {
		return ""
	}
	return name
}

// keyOf copies the strings, so that they keep no request's buffer alive.
func keyOf(caller string, object finding.Object) Key {
	return Key{
		Caller: CallerName(caller), Namespace: strings.Clone(object.Namespace), Group: strings.Clone(object.Group),
		Resource: strings.Clone(object.Resource), Name: strings.Clone(object.Name),
	}
}

// Changed delivers a value after something has happened that a verdict rests on.
func (t *Tracker) Changed() <-chan struct{} { return t.changed }

func (t *Tracker) signalChange() {
	select {
	case t.changed <- struct{}{}:
	default:
	}
}

// Observe takes in a finding, unless it is one for Release or Problems.
func (t *Tracker) Observe(f finding.Finding) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := t.now()
	switch f := f.(type) {
	case finding.Answer:
		t.countRequest(f, now)
	case finding.Decision:
		if !f.DryRun {
			t.countWrite(f, now)
		}
	case finding.WroteBack:
		if w, found := t.workloads.Peek(keyOf(f.Kept.Caller, f.Kept.Object)); found {
			w.wroteBack(f.Kept.Live, now)
			t.signalChange()
		}
	case finding.Annotated:
		for _, w := range t.rowsOf(f.Workload) {
			w.annotation = f.Mode
		}
	case finding.ViewChanged:
		t.routedOperator(f.Caller, now).LastViewed = now
		t.signalChange()
	}
}

func (t *Tracker) countRequest(answer finding.Answer, now time.Time) {
	t.state.Requests++
	var o *operator
	switch {
	case answer.Routed:
		o = t.routedOperator(answer.Caller, now)
		if answer.Viewed {
			o.LastViewed = now
		}
	case answer.Caller != "":
		// A new policy may have dropped its route, and then what was seen of it no longer holds.
		t.operators.Remove(answer.Caller)
		o = getOrAdd(t.unrouted, answer.Caller)
		o.Caller, o.FirstRequest = answer.Caller, cmp.Or(o.FirstRequest, now)
	default:
		return
	}
	t.state.Processes[0].Answered++
	o.Requests++
	o.LastRequest = now
}

func (t *Tracker) routedOperator(caller string, now time.Time) *operator {
	caller = CallerName(caller)
	o := getOrAdd(t.operators, caller)
	if !o.Routed {
		t.unrouted.Remove(caller)
		*o = operator{Operator: Operator{Caller: caller, Routed: true, FirstRequest: now}}
	}
	if !o.called {
		o.called = true
		t.updateWatched(o)
		t.signalChange()
	}
	return o
}

func (t *Tracker) countWrite(d finding.Decision, now time.Time) {
	t.routedOperator(d.Caller, now).count(d, now)
	key := keyOf(d.Caller, d.Object)
	w := getOrAdd(t.workloads, key)
	before := w.verdictInputs()
	w.Key = key
	w.describe(d, now)
	w.weigh(d, t.completeSince, now)
	if w.verdictInputs() != before {
		t.signalChange()
	}
}

// rowsOf finds each caller's row for a workload, as an autoscaler names it.
func (t *Tracker) rowsOf(target finding.Object) []*workload {
	return slices.DeleteFunc(t.workloads.Values(), func(w *workload) bool {
		sameKind := w.Kind == "" || strings.EqualFold(w.Kind, target.Kind)
		return w.Name != target.Name || w.Namespace != target.Namespace || w.Group != target.Group || !sameKind
	})
}

// Release marks a workload as no longer autoscaled. It returns each caller's last write, if its count was overridden.
func (t *Tracker) Release(target finding.Object) (overridden []finding.Decision) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, w := range t.rowsOf(target) {
		if w.Autoscaler == "" {
			continue
		}
		if w.Trace.Overridden {
			count := finding.Asked{Value: w.Trace.Asked, Stated: w.Trace.Stated}
			overridden = append(overridden, finding.Decision{Caller: w.Caller, Object: w.object(), Asked: count})
		}
		w.Released, w.Trace.Overridden = true, false
		t.signalChange()
	}
	return overridden
}

// SetRecord names the ConfigMap that snapshots are saved in, or with "" says that there is none.
func (t *Tracker) SetRecord(name string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.state.Record = name
}

// Record returns what SetRecord was given.
func (t *Tracker) Record() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.state.Record
}

// SetOperatorImage names the image of the operator beside this process. It must come before Inherit.
func (t *Tracker) SetOperatorImage(name string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.image, t.state.OperatorImage = name, Image{Name: name, Since: t.state.Processes[0].Started}
}

// OperatorImage returns what SetOperatorImage was given.
func (t *Tracker) OperatorImage() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.image
}
