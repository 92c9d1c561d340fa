package proxy

import (
	"container/list"
	"context"
	"slices"
	"sync"
	"time"
)

// budget bounds the memory that all requests hold together: their bodies, the objects that are read for them,
// and the buffers of their responses. It and its allocations are safe for concurrent use.
//
// When it runs short, it aborts the requests that have waited longest for their own caller. So callers
// that stall cannot keep memory from those that do not, whatever tokens they show.
type budget struct {
	limit int64

	mu      sync.Mutex
	used    int64
	byQuota map[string]int64
	stalled list.List // of *allocation, by stalledSince
	// freed is closed when memory is released. It is nil while nobody waits for that.
	freed chan struct{}
}

func newBudget(limit int64) *budget { return &budget{limit: limit, byQuota: map[string]int64{}} }

// quota is a further limit on one use of the budget. No request is aborted to make room in it.
type quota struct {
	name  string
	limit int64
}

// allocation is the memory of one request.
type allocation struct {
	*budget
	grants []*grant
	// element, stalledSince and abort are set while the request waits for its caller.
	element         *list.Element
	stalledSince    time.Time
	abort           func()
	closed, aborted bool
}

type grant struct {
	size   int64
	quotas []quota
}

// newAllocation returns an empty allocation, which must be closed.
func (b *budget) newAllocation() *allocation { return &allocation{budget: b} }

// tryReserve returns the function that releases the memory early, or nil if there is no room.
func (a *allocation) tryReserve(size int64, quotas ...quota) (release func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.reserveLocked(size, quotas)
}

// reserve is tryReserve, but waits for room until ctx ends.
func (a *allocation) reserve(ctx context.Context, size int64, quotas ...quota) (release func()) {
	for {
		a.mu.Lock()
		release = a.reserveLocked(size, quotas)
		if release != nil || a.closed {
			a.mu.Unlock()
			return release
		}
		if a.freed == nil {
			a.freed = make(chan struct{})
		}
		freed := a.freed
		a.mu.Unlock()
		select {
		case <-freed:
		case <-ctx.Done():
			return nil
		}
	}
}

// charge is for memory that is in use already, so it is never refused.
func (a *allocation) charge(size int64, quotas ...quota) (release func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.closed {
		return func() {}
	}
	a.makeRoomLocked(size)
	return a.grantLocked(&grant{size, quotas})
}

// stall says that the request waits for its caller. Until resume or close, abort may be called to end it,
// and must neither block nor use the budget. The wait counts from the end of the grace period.
func (a *allocation) stall(grace time.Duration, abort func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.closed {
		return
	}
	a.abort = abort
	if a.element != nil {
		return
	}
	a.stalledSince = time.Now().Add(grace)
	for earlier := a.stalled.Back(); earlier != nil; earlier = earlier.Prev() {
		if !earlier.Value.(*allocation).stalledSince.After(a.stalledSince) {
			a.element = a.stalled.InsertAfter(a, earlier)
			return
		}
	}
	a.element = a.stalled.PushFront(a)
}

func (a *allocation) resume() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.resumeLocked()
}

func (a *allocation) wasAborted() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.aborted
}

// close releases everything. The allocation gets nothing afterwards.
func (a *allocation) close() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.closeLocked()
}

func (a *allocation) reserveLocked(size int64, quotas []quota) (release func()) {
	isFull := func(q quota) bool { return a.byQuota[q.name]+size > q.limit }
	if a.closed || slices.ContainsFunc(quotas, isFull) || !a.makeRoomLocked(size) {
		return nil
	}
	return a.grantLocked(&grant{size, quotas})
}

func (a *allocation) makeRoomLocked(size int64) bool {
	for next := a.stalled.Front(); next != nil && a.used+size > a.limit; {
		other := next.Value.(*allocation)
		next = next.Next()
		if other != a {
			other.aborted = true
			other.abort()
			other.closeLocked()
		}
	}
	return a.used+size <= a.limit
}

func (a *allocation) grantLocked(g *grant) (release func()) {
	a.grants = append(a.grants, g)
	a.addLocked(g.size, g.quotas)
	return func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		if i := slices.Index(a.grants, g); i >= 0 {
			a.grants = slices.Delete(a.grants, i, i+1)
			a.addLocked(-g.size, g.quotas)
		}
	}
}

func (a *allocation) resumeLocked() {
	if a.element != nil {
		a.stalled.Remove(a.element)
		a.element, a.abort = nil, nil
	}
}

func (a *allocation) closeLocked() {
	a.resumeLocked()
	for _, g := range a.grants {
		a.addLocked(-g.size, g.quotas)
	}
	a.grants, a.closed = nil, true
}

func (b *budget) addLocked(size int64, quotas []quota) {
	b.used += size
	for _, q := range quotas {
		b.byQuota[q.name] += size
		if b.byQuota[q.name] == 0 {
			delete(b.byQuota, q.name)
		}
	}
	if size < 0 && b.freed != nil {
		close(b.freed)
		b.freed = nil
	}
}
