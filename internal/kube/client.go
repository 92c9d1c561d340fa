// Package kube is the one API client, of the proxy and of the commands. It does without client-go's
// clientset and discovery packages, which would cost every proxy process 10 MiB of memory.
package kube

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"time"

	"k8s.io/client-go/rest"
)

const (
	defaultTimeout = 30 * time.Second
	// maxResponse is far above any one object. A page of a list can be larger, so ReadList streams it.
	maxResponse = 64 << 20
	// SmallResponse is more than most objects have.
	SmallResponse = 64 << 10
)

// FieldManager is the name under which the proxy writes on its own initiative.
const FieldManager = "replicaguard"

// Client makes calls under one identity.
type Client struct {
	// Server may have a path, which comes before that of every call.
	Server    *url.URL
	Transport *Transport
	// Config is what the client was made from.
	Config *rest.Config
	header http.Header
	dryRun bool
}

// New returns a client with the config's credentials.
func New(config *rest.Config) (*Client, error) {
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, fmt.Errorf("the API server's address is not valid: %w; correct it in the kubeconfig", err)
	}
	transport, err := NewTransport(config, Multiplexed)
	if err != nil {
		return nil, err
	}
	return &Client{Server: server, Transport: transport, Config: config}, nil
}

// Timeout is how long one call may take, unless it is a stream.
func (c *Client) Timeout() time.Duration { return cmp.Or(c.Config.Timeout, defaultTimeout) }

// As returns a client that sends these headers with each call.
func (c *Client) As(header http.Header) *Client {
	return &Client{Server: c.Server, Transport: c.Transport, Config: c.Config, header: header}
}

// IdentityOf returns the headers that say on whose behalf a request is made.
func IdentityOf(header http.Header) http.Header {
	identity := http.Header{}
	for name, values := range header {
		if name == "Authorization" || name == "User-Agent" || name == "X-Forwarded-For" ||
			strings.HasPrefix(name, "Impersonate-") {
			identity[name] = values
		}
	}
	return identity
}

// Call is one request. Its zero Method is GET, and its zero Accept is JSON.
type Call struct {
	Method, Path        string // the path is not escaped
	Query               url.Values
	Accept, ContentType string
	Body                []byte
	// Admit, if set, is called before Read buffers more than SmallResponse bytes. Its error ends the call.
	Admit func() error
}

// URL returns where a call goes.
func (c *Client) URL(call Call) *url.URL {
	target := *c.Server
	target.Path, target.RawPath = strings.TrimRight(target.Path, "/")+call.Path, ""
	target.RawQuery = call.Query.Encode()
	return &target
}

// Open returns a response of 2xx, whose body the caller must close. Any other is a *RefusalError.
func (c *Client) Open(ctx context.Context, call Call) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, call.Method, c.URL(call).String(), bytes.NewReader(call.Body))
	if err != nil {
		return nil, err
	}
	maps.Copy(req.Header, c.header)
	req.Header.Set("Accept", cmp.Or(call.Accept, "application/json"))
	if call.ContentType != "" {
		req.Header.Set("Content-Type", call.ContentType)
	}
	resp, err := c.Transport.RoundTrip(req)
	if err != nil || resp.StatusCode/100 == 2 {
		return resp, err
	}
	return nil, ReadRefusal(resp)
}

// Read returns the body and the content type of a response of 2xx. Any other is a *RefusalError.
func (c *Client) Read(ctx context.Context, call Call) (body []byte, contentType string, err error) {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout())
	defer cancel()
	resp, err := c.Open(ctx, call) //nolint:bodyclose // readBody closes it
	if err != nil {
		return nil, "", err
	}
	body, err = readBody(resp, call.Admit)
	return body, resp.Header.Get("Content-Type"), err
}

// Decode is Read for a response in JSON.
func (c *Client) Decode(ctx context.Context, call Call, into any) error {
	body, _, err := c.Read(ctx, call)
	if err != nil {
		return err
	}
	return json.Unmarshal(body, into)
}

func readBody(resp *http.Response, admit func() error) ([]byte, error) {
	defer func() { _ = resp.Body.Close() }()
	body := bytes.NewBuffer(make([]byte, 0, min(max(resp.ContentLength, 4<<10), SmallResponse)+bytes.MinRead))
	if read, err := body.ReadFrom(io.LimitReader(resp.Body, SmallResponse)); err != nil || read < SmallResponse {
		return body.Bytes(), err
	}
	if admit != nil {
		if err := admit(); err != nil {
			return nil, err
		}
	}
	_, err := body.ReadFrom(http.MaxBytesReader(nil, resp.Body, maxResponse))
	return body.Bytes(), err
}

// Confirm runs try, and doubts a refusal with one of these codes. A starting server answers 403 until it
// has loaded RBAC and 404 until it has loaded CRDs. So the refusal stands only if this client then finds
// the server ready and a second try agrees.
func (c *Client) Confirm(ctx context.Context, try func() error, codes ...int) error {
	if err := try(); !Refused(err, codes...) {
		return err
	}
	if err := c.Ready(ctx); err != nil {
		return err
	}
	return try()
}

// Ready returns an error unless the server's /readyz passes.
func (c *Client) Ready(ctx context.Context) error {
	if _, _, err := c.Read(ctx, Call{Path: "/readyz", Accept: "*/*"}); err != nil {
		// Not wrapped: a 403 from /readyz must not be mistaken for the answer to another call.
		return fmt.Errorf("the API server is not ready, so its refusal cannot be believed yet (/readyz: %s)",
			err.Error())
	}
	return nil
}
