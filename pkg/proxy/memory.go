package proxy

import (
	"context"
	"io"
	"net/http"
	"sync"
	"time"

	"replicaguard.io/replicaguard/internal/serve/budget"
	"replicaguard.io/replicaguard/pkg/rewrite"
)

// What requests may hold. The garbage collector lets the heap grow to twice what is live, and a sidecar's limit is 256 MiB.
const (
	memoryBudget = 64 << 20

	// requestCost stands for a request's goroutines.
	requestCost = 32 << 10
	// connectionCost stands for a caller's connection, with its TLS buffers.
	connectionCost = 96 << 10
	// requestWindow is how much of a body the server takes in before anything reads it.
	// connectionWindow is the same for all the bodies on one HTTP/2 connection.
	requestWindow    = 128 << 10
	connectionWindow = 4 << 20
	// streamCost is the largest buffer that the transport takes for a body that it streams.
	streamCost = 256 << 10
	// yamlWeight is how many times its size a YAML body may take up once converted.
	yamlWeight = 64
	// largeReadCost covers an object as large as etcd stores, and the copies that planning makes.
	largeReadCost = 6 << 20
	// stallAfter is how long a caller may take over one piece of a response before its buffers count.
	stallAfter = 200 * time.Millisecond
	// cutGrace is for connections and responses. Clients do not retry a write when one of those is cut,
	// but they do when its body is, so in a burst the bodies go first.
	cutGrace = 2 * time.Second
)

var (
	largeReads = budget.Share{Name: "reads", Limit: 4 * largeReadCost}
	// replays is for the large bodies of writes that are not guarded.
	replays = budget.Share{Name: "replays", Limit: 8 << 20}
)

func bodyShares(caller string) []budget.Share {
	return []budget.Share{{Name: "bodies", Limit: 24 << 20}, {Name: "bodies of " + caller, Limit: 12 << 20}}
}

// costOf returns what a guarded body needs beyond that of a small one. body is nil unless it is whole.
func costOf(req *http.Request, body []byte, whole bool) int64 {
	switch {
	case !whole && req.ContentLength < 0:
		return maxBody
	case !whole:
		return min(req.ContentLength, maxBody)
	case rewrite.NeedsConversion(req.Header.Get("Content-Type"), body):
		return min(yamlWeight*int64(len(body)), maxBody)
	}
	return 0
}

// takeRoom is asked when an object that is being read turns out to be large.
func (w *write) takeRoom() error {
	if w.releaseLarge == nil {
		w.releaseLarge = exchangeOf(w.req).hold.Take(largeReadCost, largeReads)
	}
	if w.releaseLarge == nil {
		return errNoRoom
	}
	return nil
}

func (w *write) awaitRoom() bool {
	ctx, cancel := context.WithTimeout(w.req.Context(), bodyTimeout)
	defer cancel()
	w.releaseLarge = exchangeOf(w.req).hold.Await(ctx, largeReadCost, largeReads)
	return w.releaseLarge != nil
}

func (w *write) releaseReads() {
	if w.releaseLarge != nil {
		w.releaseLarge()
	}
}

// awaitBody charges for a request that has a body, and lets the budget cut it until all of that has arrived.
func (x *exchange) awaitBody(req *http.Request) {
	if req.Body == nil {
		return
	}
	x.hold.Charge(requestCost)
	cost := int64(connectionCost)
	// HTTP/1.1 leaves an unread body with the kernel.
	if req.ProtoMajor > 1 {
		cost += bufferFor(req, requestWindow)
	}
	// A full share means that other requests have paid for all that this connection can hold.
	x.hold.Take(cost, budget.Share{Name: "connection of " + req.RemoteAddr, Limit: connectionWindow})
	x.hold.Stall(func() { _ = x.control.SetReadDeadline(time.Unix(1, 0)) })
	req.Body = &arrivingBody{ReadCloser: req.Body, hold: x.hold, remaining: req.ContentLength}
}

// bufferFor returns how much of a buffer a request's body can fill.
func bufferFor(req *http.Request, size int64) int64 {
	if req.ContentLength < 0 {
		return size
	}
	return min(size, req.ContentLength)
}

// arrivingBody never gives out its last bytes after a cut. So the API server cannot have acted on a request
// that was cut, and a retry is safe.
type arrivingBody struct {
	io.ReadCloser
	hold *budget.Hold
	// remaining is negative if the length is not known.
	remaining int64
}

func (b *arrivingBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.remaining -= int64(n)
	if err == nil && b.remaining != 0 {
		return n, nil
	}
	b.hold.Resume()
	if b.hold.WasCut() {
		return 0, bodyWasCut()
	}
	return n, err
}

func bodyWasCut() error {
	return tooManyRequests("too many request bodies are on their way, and this one has taken longest")
}

// streamedBody gives back the cost of the transport's buffer when the transport has sent all of it.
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

// cuttable charges for the window of a response that its caller has stopped reading, and lets the budget cut it.
// A request whose body was cut gets a 429, whatever error the transport made of that.
func cuttable(next http.RoundTripper, window int) http.RoundTripper {
	return roundTripper(func(req *http.Request) (*http.Response, error) {
		resp, err := next.RoundTrip(req)
		if err != nil && exchangeOf(req).hold.WasCut() {
			return nil, bodyWasCut()
		}
		if err == nil && resp.StatusCode != http.StatusSwitchingProtocols {
			resp.Body = &leavingBody{ReadCloser: resp.Body, exchange: exchangeOf(req), window: int64(window)}
		}
		return resp, err
	})
}

// leavingBody takes the time between two reads for the time that the caller took to accept the first.
type leavingBody struct {
	io.ReadCloser
	exchange *exchange
	window   int64

	mu      sync.Mutex
	passed  int
	writing bool
	timer   *time.Timer
	release func() // set while the response is stalled
}

func (b *leavingBody) Read(p []byte) (int, error) {
	b.resume()
	n, err := b.ReadCloser.Read(p)
	b.mu.Lock()
	defer b.mu.Unlock()
	// Every caller has room for the start of a response, and most responses end there.
	if b.passed += n; b.passed < 16<<10 || err != nil {
		return n, err
	}
	if b.writing = true; b.timer == nil {
		b.timer = time.AfterFunc(stallAfter, b.stall)
	} else {
		b.timer.Reset(stallAfter)
	}
	return n, nil
}

func (b *leavingBody) stall() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if x := b.exchange; b.writing && b.release == nil {
		b.release = x.hold.Charge(b.window + connectionCost/2)
		x.hold.StallWithGrace(cutGrace, func() {
			_ = x.control.SetWriteDeadline(time.Unix(1, 0))
			go b.ReadCloser.Close()
		})
	}
}

func (b *leavingBody) resume() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.writing {
		b.writing = false
		b.timer.Stop()
	}
	if b.release != nil {
		b.exchange.hold.Resume()
		b.release()
		b.release = nil
	}
}

func (b *leavingBody) Close() error {
	b.resume()
	return b.ReadCloser.Close()
}
