package proxy

import (
	"context"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpguts"

	"replicaguard.io/replicaguard/internal/rule"
	"replicaguard.io/replicaguard/internal/view"
)

// exchange is the state of one request. It travels in the context, from the handler to the transport.
type exchange struct {
	view.Exchange
	// control reaches the caller's connection. The ResponseWriter is never wrapped, so flush and hijack work.
	control *http.ResponseController
	memory  *allocation
	// guarded says that a rule applies to the request, so its body was inspected.
	guarded bool
	// watchCtx is set for a watch, and is cancelled to close it cleanly.
	watchCtx context.Context
	// bodyErr says why the body could not be read. What is left of it must then not be sent.
	bodyErr error
	// sent says that a POST or PATCH may have reached the server.
	sent atomic.Bool
}

type exchangeKey struct{}

func exchangeOf(req *http.Request) *exchange { return req.Context().Value(exchangeKey{}).(*exchange) }

// writesObject reports whether a request creates or changes an object, its scale or its status.
func (x *exchange) writesObject() bool {
	info := x.Info
	if info.IsResourceRequest && info.Verb == "create" {
		return info.Subresource == "" && info.Name == ""
	}
	return (info.Verb == "update" || info.Verb == "patch") && info.Name != "" && x.IsWholeObject()
}

func (x *exchange) deletesObject() bool {
	return x.Info.IsResourceRequest && x.Info.Verb == "delete" && x.Info.Subresource == ""
}

// isUpgrade leaves out writes. The server ignores the header on those, so it must not take them past the guard.
func isUpgrade(req *http.Request) bool {
	return httpguts.HeaderValuesContainsToken(req.Header["Connection"], "Upgrade") && !exchangeOf(req).writesObject()
}

// verbs bounds the values of a metric label: for a path that is no resource, the verb is any method that was sent.
var verbs = []string{"get", "list", "watch", "create", "update", "patch", "delete", "deletecollection"}

func (x *exchange) answer(code int) Answer {
	answer := Answer{Verb: "other", Code: code, Guarded: x.guarded, Took: time.Since(x.Started)}
	if slices.Contains(verbs, x.Info.Verb) {
		answer.Verb = x.Info.Verb
	}
	if code/100 == 2 {
		answer.Caller = x.Caller
		answer.Routed, answer.Viewed = x.Policy.Covers(x.Caller), x.Policy.HasViewAsked(x.Caller)
	}
	return answer
}

// write is what the rules know of a request, with the means to act on it.
type write struct {
	rule.Write
	// identity holds the headers that say on whose behalf the request is made.
	identity http.Header
	// keptFrom is the count that the accepted write asked for, if nothing else in it was corrected.
	keptFrom *int64

	// The rest is unset in a detached write.
	x                         *exchange
	dryRunPassed, awaitedZero bool
	// refusalProblem is the problem to report for a write that the proxy has refused.
	refusalProblem Finding
	// releaseLarge is set while the write has room in the budget to read large objects.
	releaseLarge func()
}

// detached returns a copy that may outlive the request.
func (w *write) detached() *write {
	detached := &write{Write: w.Write, identity: w.identity, keptFrom: w.keptFrom}
	detached.Body = nil
	return detached
}
