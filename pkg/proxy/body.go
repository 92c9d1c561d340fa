package proxy

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"os"
	"time"

	"replicaguard.io/replicaguard/internal/kube"
	"replicaguard.io/replicaguard/internal/serve/budget"
)

const (
	// maxBody is the API server's own limit.
	maxBody = 3 << 20
	// smallBody counts towards no caller's share. Leases are far smaller.
	smallBody   = 64 << 10
	bodyTimeout = 30 * time.Second
)

// bufferSmall reads the body of a guarded write if it is small.
func (x *exchange) bufferSmall(req *http.Request) (body []byte, whole bool, err error) {
	size := req.ContentLength
	if size > smallBody {
		return nil, false, nil
	} else if size < 0 {
		size = smallBody
	}
	// A guarded write also reads the live object.
	if x.hold.Take(size+kube.SmallResponse) == nil {
		return nil, false, tooManyRequests("too many writes are in flight")
	}
	return x.buffer(req, smallBody)
}

// bufferForReplay reads the body of any other request, if there is room for it.
func (x *exchange) bufferForReplay(req *http.Request) error {
	var shares []budget.Share
	if req.ContentLength > smallBody {
		shares = append(shares, replays)
	}
	// What goes to a pod or a service through the server may be a conversation.
	if req.ContentLength < 0 || req.ContentLength > maxBody || x.Info.Subresource == "proxy" || x.hold.Take(req.ContentLength, shares...) == nil {
		req.Body = streamedBody{req.Body, x.hold.Charge(bufferFor(req, streamCost))}
		return x.bodyErr
	}
	_, _, err := x.buffer(req, maxBody)
	return err
}

// buffer reads a body if it has at most limit bytes, which the budget must cover. Whole or not, the request can still be sent.
func (x *exchange) buffer(req *http.Request, limit int64) (body []byte, whole bool, err error) {
	if req.ContentLength > limit || x.bodyErr != nil {
		return nil, false, x.bodyErr
	}
	if req.Body == nil {
		req.Body = http.NoBody
	}
	// A failed read keeps its deadline, or the server would go on to wait for the rest.
	_ = x.control.SetReadDeadline(time.Now().Add(bodyTimeout))
	read := bytes.NewBuffer(make([]byte, 0, max(req.ContentLength, 0)+bytes.MinRead))
	if !x.hold.WasCut() {
		_, err = read.ReadFrom(io.LimitReader(req.Body, limit+1))
	}
	switch {
	case x.hold.WasCut():
		_ = x.control.SetReadDeadline(time.Unix(1, 0))
		x.bodyErr = bodyWasCut()
	case errors.Is(err, os.ErrDeadlineExceeded):
		x.bodyErr = unavailable("the request's body did not arrive whole within %s", bodyTimeout)
	case err != nil:
		x.bodyErr = unavailable("cannot read the request's body: %v", err)
	}
	if x.bodyErr != nil {
		return nil, false, x.bodyErr
	}
	_ = x.control.SetReadDeadline(time.Time{})
	if int64(read.Len()) > limit {
		req.Body = struct {
			io.Reader
			io.Closer
		}{io.MultiReader(read, req.Body), req.Body}
		return nil, false, nil
	}
	setBody(req, read.Bytes())
	return read.Bytes(), true, nil
}

// setBody also sets GetBody, with which the transport repeats a request that a GOAWAY turned away.
func setBody(req *http.Request, body []byte) {
	req.ContentLength, req.TransferEncoding = int64(len(body)), nil
	req.GetBody = func() (io.ReadCloser, error) {
		if len(body) == 0 {
			return http.NoBody, nil
		}
		return io.NopCloser(bytes.NewReader(body)), nil
	}
	req.Body, _ = req.GetBody()
}
