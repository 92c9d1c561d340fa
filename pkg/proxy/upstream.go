package proxy

import (
	"cmp"
	"context"
	"net/http"
	"net/url"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"replicaguard.io/replicaguard/internal/kube"
	"replicaguard.io/replicaguard/pkg/rewrite"
)

// upstream is the API server. Its methods in read.go and forward.go make the calls for a request.
type upstream struct {
	// own has the proxy's credentials. callers has none, and neither have the transports.
	own, callers      *kube.Client
	upgrades, watches *kube.Transport
}

func newUpstream(config *rest.Config) (*upstream, error) {
	// client-go would add the config's token to a request that has none.
	anonymous := rest.AnonymousClientConfig(config)
	anonymous.UserAgent = ""

	var u upstream
	var errs [4]error
	u.own, errs[0] = kube.New(config)
	u.callers, errs[1] = kube.New(anonymous)
	u.upgrades, errs[2] = kube.NewTransport(anonymous, kube.Upgradable)
	u.watches, errs[3] = kube.NewTransport(anonymous, kube.Watching)
	return &u, cmp.Or(errs[:]...)
}

func (u *upstream) closeIdleConnections() {
	for _, transport := range []*kube.Transport{u.own.Transport, u.callers.Transport, u.upgrades, u.watches} {
		transport.CloseIdleConnections()
	}
}

// fetch makes a call whose response is one object.
func fetch(ctx context.Context, c *kube.Client, resource rewrite.Resource, call kube.Call) (*rewrite.Object, error) {
	body, contentType, err := c.Read(ctx, call)
	if err != nil {
		return nil, err
	}
	return rewrite.ParseObject(contentType, resource, body)
}

// countPatch returns a merge patch that sets the count of the object that w writes.
func countPatch(w *write, count int64) kube.Call {
	return kube.Call{
		Method: http.MethodPatch, Path: w.URLPath(w.Live()), Query: url.Values{"fieldManager": {w.Manager}},
		ContentType: string(types.MergePatchType), Body: rewrite.NewMergePatch(rewrite.Integer(w.CountPath(), count)),
	}
}

func succeeded(resp *http.Response) bool { return resp != nil && resp.StatusCode/100 == 2 }

func isConflict(err error) bool { return kube.Refused(err, http.StatusConflict) }
