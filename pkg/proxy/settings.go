package proxy

import (
	"context"
	"errors"
	"net/http"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
)

// settingsWait is how long a write waits for Options.Loaded.
const settingsWait = 3 * time.Second

var errNotLoaded = errors.New("the guard has not read its mode yet")

// loaded returns nil once the policy and the operator's image are known.
func (p *Proxy) loaded() error {
	select {
	case <-p.options.Loaded:
		return nil
	default:
		return errNotLoaded
	}
}

func (p *Proxy) awaitLoaded(ctx context.Context) error {
	if p.loaded() == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, settingsWait)
	defer cancel()
	select {
	case <-p.options.Loaded:
		return nil
	case <-ctx.Done():
		return unavailable("%v", errNotLoaded)
	}
}

// awaitSettingsFor keeps a write from meeting a mode that has been switched. A Lease does not wait, so that
// the operator stays the leader.
func (p *Proxy) awaitSettingsFor(req *http.Request) error {
	x := exchangeOf(req)
	if !x.writesObject() || x.Info.APIGroup == coordinationv1.GroupName || !x.Policy.Covers(x.Caller) {
		return nil
	}
	err := p.awaitLoaded(req.Context())
	x.Policy = p.options.Policy()
	return err
}
