package proxy

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"
)

// What the parts of a request cost in the budget.
const (
	// The garbage collector lets the heap grow to twice what is live, and a sidecar's limit is 256 MiB.
	memoryBudget = 64 << 20

	// requestCost stands for a request's goroutines.
	requestCost = 32 << 10
	// connectionCost stands for a caller's connection, with its TLS buffers.
	connectionCost = 96 << 10
	// requestWindow is how much of a body the HTTP/2 server takes in before anything reads it.
	// connectionWindow is the same for all the bodies on one connection. internal/server sets both.
	requestWindow    = 128 << 10
	connectionWindow = 4 << 20
	// streamCost is the largest buffer that the transport takes for a body that it streams.
	streamCost = 256 << 10
	// yamlWeight is how many times its size a YAML body may take up once converted.
	yamlWeight = 64
	// largeReadCost covers an object as large as etcd stores, and the copies that planning makes.
	largeReadCost = 6 << 20
)

const (
	// bodyTimeout is how long a request waits for its own body, or for room to read a large object.
	bodyTimeout = 30 * time.Second
	// stallAfter is how long a caller may take over one piece of a response before its buffers count.
	stallAfter = 200 * time.Millisecond
	// abortGrace is for connections and responses. Clients do not retry a write when one of those is aborted,
	// but they do when its body is, so in a burst the bodies go first.
	abortGrace = 2 * time.Second
	// slowObjectAfter is how long a caller may take over one object before its other responses stop waiting for it.
	slowObjectAfter = 5 * time.Second
)

var (
	largeReads      = quota{"reads", 4 * largeReadCost}
	largeBodies     = quota{"bodies", 24 << 20}
	unguardedBodies = quota{"unguarded bodies", 8 << 20}

	errNoRoom = errors.New("there is no room for a large object")

	// longAgo as a deadline fails a blocked read or write at once.
	longAgo = time.Unix(1, 0)
)

// tryReserveLarge is called when an object that is being read turns out to be large.
func (w *write) tryReserveLarge() error {
	if w.releaseLarge == nil {
		w.releaseLarge = w.x.memory.tryReserve(largeReadCost, largeReads)
	}
	if w.releaseLarge == nil {
		return errNoRoom
	}
	return nil
}

func (w *write) awaitLarge() bool {
	ctx, cancel := context.WithTimeout(w.x.Request.Context(), bodyTimeout)
	defer cancel()
	w.releaseLarge = w.x.memory.reserve(ctx, largeReadCost, largeReads)
	return w.releaseLarge != nil
}

func (w *write) releaseReads() {
	if w.releaseLarge != nil {
		w.releaseLarge()
	}
}

// sizeUpTo returns how much of a buffer a request's body can fill.
func sizeUpTo(req *http.Request, limit int64) int64 {
	if req.ContentLength < 0 {
		return limit
	}
	return min(limit, req.ContentLength)
}

// trackRequestBody charges for a request that has a body, and lets the budget abort it until all of that has arrived.
func (x *exchange) trackRequestBody(req *http.Request) {
	if req.Body == nil {
		return
	}
	x.memory.charge(requestCost)
	cost := int64(connectionCost)
	// HTTP/1.1 leaves an unread body with the kernel.
	if req.ProtoMajor > 1 {
		cost += sizeUpTo(req, requestWindow)
	}
	// A full quota means that other requests have paid for all that this connection can hold.
	x.memory.tryReserve(cost, quota{"connection of " + req.RemoteAddr, connectionWindow})
	x.memory.stall(0, func() { _ = x.control.SetReadDeadline(longAgo) })
	req.Body = &requestBody{ReadCloser: req.Body, memory: x.memory, remaining: req.ContentLength}
}

// requestBody withholds its last bytes after an abort. So the API server cannot have acted on an aborted request,
// and a retry is safe.
type requestBody struct {
	io.ReadCloser
	memory *allocation
	// remaining is negative if the length is not known.
	remaining int64
}

func (b *requestBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.remaining -= int64(n)
	if err == nil && b.remaining != 0 {
		return n, nil
	}
	b.memory.resume()
	if b.memory.wasAborted() {
		return 0, errBodyAborted
	}
	return n, err
}

// streamedBody releases the cost of the transport's buffer once the transport has read all of it.
type streamedBody struct {
	io.ReadCloser
	release func()
}

func (b streamedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil {
		b.release()
	}
	return n, err
}

// responseBody charges for the HTTP/2 window of a response that its caller has stopped reading, and lets the budget
// abort it. The time between two reads is the time that the caller took to accept the first.
type responseBody struct {
	io.ReadCloser
	// It does not refer to the exchange, which its timer would keep alive.
	memory  *allocation
	control *http.ResponseController
	window  int64

	mu      sync.Mutex
	passed  int
	writing bool
	timer   *time.Timer
	release func() // set while the response is stalled
}

func (b *responseBody) Read(p []byte) (int, error) {
	b.resume()
	n, err := b.ReadCloser.Read(p)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.passed += n
	// Every caller has room for the start of a response, and most responses end there.
	if b.passed < 16<<10 || err != nil {
		return n, err
	}
	b.writing = true
	if b.timer == nil {
		b.timer = time.AfterFunc(stallAfter, b.stall)
	} else {
		b.timer.Reset(stallAfter)
	}
	return n, nil
}

func (b *responseBody) stall() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.writing && b.release == nil {
		b.release = b.memory.charge(b.window + connectionCost/2)
		b.memory.stall(abortGrace, func() {
			_ = b.control.SetWriteDeadline(longAgo)
			go b.ReadCloser.Close()
		})
	}
}

func (b *responseBody) resume() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.writing {
		b.writing = false
		b.timer.Stop()
	}
	if b.release != nil {
		b.memory.resume()
		b.release()
		b.release = nil
	}
}

func (b *responseBody) Close() error {
	b.resume()
	return b.ReadCloser.Close()
}

// objectTiers are the reservations that an object in a response needs as it grows, since its size is not known until
// it is whole. Each tier has a quota for each caller, so that responses that wait for the next cannot deadlock.
var objectTiers = []struct {
	above, cost int
	quota       string
}{
	// Below this, a thousand watches that all get one event stay within the budget.
	{above: 16 << 10, cost: 1 << 20, quota: "responses to "},
	{above: 256 << 10, cost: largeReadCost, quota: "large responses to "},
}

// responseMemory is the view.Memory of one request.
type responseMemory struct {
	x *exchange
	// tiers counts those of objectTiers that are reserved.
	tiers    int
	releases []func()
}

func (m *responseMemory) quota(tier int) quota {
	return quota{objectTiers[tier].quota + m.x.Caller, 2 * largeReadCost}
}

func (m *responseMemory) Grow(size int) error {
	for ; m.tiers < len(objectTiers) && size > objectTiers[m.tiers].above; m.tiers++ {
		release := m.x.memory.reserve(m.x.Request.Context(), int64(objectTiers[m.tiers].cost), m.quota(m.tiers))
		if release == nil {
			return errNoRoom
		}
		m.releases = append(m.releases, release)
	}
	return nil
}

// Hold swaps the reservations for what the object really takes.
func (m *responseMemory) Hold(size int) {
	reserved := m.releases
	m.tiers, m.releases = 0, nil
	if size > objectTiers[0].above {
		// The runtime keeps a stopped timer for seconds, so its function must not hold the exchange with its bodies.
		memory := m.x.memory
		release := memory.charge(int64(size), m.quota(0))
		// A slow object leaves the quota. From then on, the budget aborts its response if it runs short.
		releaseSlow := make(chan func(), 1)
		timer := time.AfterFunc(slowObjectAfter, func() {
			release()
			releaseSlow <- memory.charge(int64(size))
		})
		m.releases = append(m.releases, func() {
			if timer.Stop() {
				release()
			} else {
				(<-releaseSlow)()
			}
		})
	}
	for _, release := range reserved {
		release()
	}
}
