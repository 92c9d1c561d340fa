// Package budget bounds the memory that all requests hold together: their bodies, the objects that are
// read for them, and the buffers of their responses.
//
// When it runs short, it cuts the requests that have waited longest for their own caller. So callers
// that stall cannot keep memory from those that do not, whatever tokens they show.
package budget

import (
	"container/list"
	"context"
	"slices"
	"sync"
	"time"
)

// Budget is safe for concurrent use, and so are its holds.
type Budget struct {
	limit int64

	mu      sync.Mutex
	used    int64
	byShare map[string]int64
	stalled list.List // of *Hold, by stalledSince
	// freed is closed when bytes come back. It is nil while nobody waits for that.
	freed chan struct{}
}

// New returns a budget of so many bytes.
func New(limit int64) *Budget { return &Budget{limit: limit, byShare: map[string]int64{}} }

// Share is a further limit on one use of the budget. Nothing is cut to make room in it.
type Share struct {
	Name  string
	Limit int64
}

// Hold is the memory of one request.
type Hold struct {
	budget *Budget
	grants []*grant
	// place, stalledSince and cut are set while the request waits for its caller.
	place         *list.Element
	stalledSince  time.Time
	cut           func()
	ended, wasCut bool
}

type grant struct {
	size   int64
	shares []Share
}

// Hold returns an empty hold, which must be closed.
func (b *Budget) Hold() *Hold { return &Hold{budget: b} }

// Take returns the function that gives the bytes back early, or nil if they are not to be had.
func (h *Hold) Take(size int64, shares ...Share) (release func()) {
	h.budget.mu.Lock()
	defer h.budget.mu.Unlock()
	return h.take(size, shares)
}

// Await is Take, but gives up only when ctx ends.
func (h *Hold) Await(ctx context.Context, size int64, shares ...Share) (release func()) {
	b := h.budget
	for {
		b.mu.Lock()
		if release = h.take(size, shares); release != nil || h.ended {
			b.mu.Unlock()
			return release
		}
		if b.freed == nil {
			b.freed = make(chan struct{})
		}
		freed := b.freed
		b.mu.Unlock()
		select {
		case <-freed:
		case <-ctx.Done():
			return nil
		}
	}
}

// Charge is for memory that is in use already, so it is never refused.
func (h *Hold) Charge(size int64, shares ...Share) (release func()) {
	h.budget.mu.Lock()
	defer h.budget.mu.Unlock()
	if h.ended {
		return func() {}
	}
	h.makeRoom(size)
	return h.add(&grant{size, shares})
}

// Stall says that the request waits for its caller. Until Resume or Close, cut may be called to end it.
// cut must neither block nor use the budget.
func (h *Hold) Stall(cut func()) { h.StallWithGrace(0, cut) }

// StallWithGrace is Stall for a request that a cut would do more harm. Its wait counts from the end of
// the grace period, so until then it is cut only if cutting the others does not make enough room.
func (h *Hold) StallWithGrace(grace time.Duration, cut func()) {
	h.budget.mu.Lock()
	defer h.budget.mu.Unlock()
	h.cut = cut
	if h.place != nil || h.ended {
		return
	}
	h.stalledSince = time.Now().Add(grace)
	stalled := &h.budget.stalled
	for earlier := stalled.Back(); earlier != nil; earlier = earlier.Prev() {
		if !earlier.Value.(*Hold).stalledSince.After(h.stalledSince) {
			h.place = stalled.InsertAfter(h, earlier)
			return
		}
	}
	h.place = stalled.PushFront(h)
}

// Resume says that the wait is over.
func (h *Hold) Resume() {
	h.budget.mu.Lock()
	defer h.budget.mu.Unlock()
	h.resume()
}

// WasCut reports whether the request was cut to make room.
func (h *Hold) WasCut() bool {
	h.budget.mu.Lock()
	defer h.budget.mu.Unlock()
	return h.wasCut
}

// Close gives everything back. The hold takes nothing afterwards.
func (h *Hold) Close() {
	h.budget.mu.Lock()
	defer h.budget.mu.Unlock()
	h.end()
}

func (h *Hold) take(size int64, shares []Share) (release func()) {
	full := func(s Share) bool { return h.budget.byShare[s.Name]+size > s.Limit }
	if h.ended || slices.ContainsFunc(shares, full) || !h.makeRoom(size) {
		return nil
	}
	return h.add(&grant{size, shares})
}

func (h *Hold) makeRoom(size int64) bool {
	b := h.budget
	for next := b.stalled.Front(); next != nil && b.used+size > b.limit; {
		other := next.Value.(*Hold)
		if next = next.Next(); other != h {
			other.wasCut = true
			other.cut()
			other.end()
		}
	}
	return b.used+size <= b.limit
}

func (h *Hold) add(g *grant) (release func()) {
	h.grants = append(h.grants, g)
	h.budget.count(g, 1)
	return func() {
		h.budget.mu.Lock()
		defer h.budget.mu.Unlock()
		if i := slices.Index(h.grants, g); i >= 0 {
			h.grants = slices.Delete(h.grants, i, i+1)
			h.budget.count(g, -1)
		}
	}
}

func (h *Hold) resume() {
	if h.place != nil {
		h.budget.stalled.Remove(h.place)
		h.place = nil
	}
}

func (h *Hold) end() {
	h.resume()
	for _, g := range h.grants {
		h.budget.count(g, -1)
	}
	h.grants, h.ended = nil, true
}

func (b *Budget) count(g *grant, sign int64) {
	b.used += sign * g.size
	for _, share := range g.shares {
		if b.byShare[share.Name] += sign * g.size; b.byShare[share.Name] == 0 {
			delete(b.byShare, share.Name)
		}
	}
	if sign < 0 && b.freed != nil {
		close(b.freed)
		b.freed = nil
	}
}
