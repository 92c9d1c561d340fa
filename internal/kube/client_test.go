package kube

import (
	"cmp"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
)

var pods = Resource("", "v1", "pods").In("shop")

// reply is one scripted response. Its zero code is 200.
type reply struct {
	code   int
	header http.Header
	body   string
}

var (
	forbidden       = reply{code: http.StatusForbidden, body: `{"reason":"Forbidden","message":"quotes the body"}`}
	notFound        = reply{code: http.StatusNotFound}
	tooManyRequests = reply{code: http.StatusTooManyRequests, header: http.Header{"Retry-After": {"0"}}}
)

// scriptedServer is the client of a server that gives the replies in order, and expects no more and no fewer calls.
type scriptedServer struct {
	*Client
	requests []*http.Request
	bodies   []string
}

func serve(t *testing.T, replies ...reply) *scriptedServer {
	s := &scriptedServer{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		s.requests, s.bodies = append(s.requests, r), append(s.bodies, string(body))
		if i := len(s.requests) - 1; i < len(replies) {
			maps.Copy(w.Header(), replies[i].header)
			w.WriteHeader(cmp.Or(replies[i].code, http.StatusOK))
			_, _ = io.WriteString(w, replies[i].body)
		}
	}))
	t.Cleanup(func() {
		server.Close()
		assert.Len(t, s.requests, len(replies))
	})
	client, err := New(&rest.Config{Host: server.URL})
	require.NoError(t, err)
	s.Client = client
	return s
}

func TestARefusalKeepsTheServersMessageOutOfItsError(t *testing.T) {
	_, _, err := serve(t, forbidden).Read(t.Context(), Call{Path: "/"})

	require.EqualError(t, err, "the API server answered 403 Forbidden")
	assert.EqualError(t, WithServerMessage(err), "quotes the body")
}

func TestConfirmBelievesARefusalOnlyFromAReadyServerThatRepeatsIt(t *testing.T) {
	for name, test := range map[string]struct {
		replies        []reply
		fails, refused bool
	}{
		"no refusal":        {replies: []reply{{}}},
		"another code":      {replies: []reply{notFound}, fails: true},
		"a starting server": {replies: []reply{forbidden, forbidden}, fails: true},
		"it passes by now":  {replies: []reply{forbidden, {}, {}}},
		"it is repeated":    {replies: []reply{forbidden, {}, forbidden}, fails: true, refused: true},
	} {
		s := serve(t, test.replies...)
		err := s.Confirm(t.Context(), func() error {
			_, _, err := s.Read(t.Context(), Call{Path: pods.Path()})
			return err
		}, http.StatusForbidden)
		assert.Equal(t, test.fails, err != nil, name)
		assert.Equal(t, test.refused, Refused(err, http.StatusForbidden), name)
	}
}

func TestAdmitIsCalledOnlyForALargeResponse(t *testing.T) {
	s := serve(t, reply{body: "small"}, reply{body: strings.Repeat("x", SmallResponse+1)})
	call := Call{Path: "/", Admit: func() error { return assert.AnError }}

	_, _, err := s.Read(t.Context(), call)
	require.NoError(t, err)
	_, _, err = s.Read(t.Context(), call)
	assert.ErrorIs(t, err, assert.AnError)
}

func TestACallAsSomeoneCarriesOnlyTheirIdentity(t *testing.T) {
	s := serve(t, reply{})
	header := http.Header{"Authorization": {"Bearer made-up"}, "Impersonate-User": {"ann"}, "Cookie": {"a=b"}}

	require.NoError(t, s.As(IdentityOf(header)).Get(t.Context(), pods.Named("web"), nil))

	sent := s.requests[0].Header
	assert.Equal(t, "Bearer made-up", sent.Get("Authorization"))
	assert.Equal(t, "ann", sent.Get("Impersonate-User"))
	assert.Empty(t, sent.Get("Cookie"))
}
