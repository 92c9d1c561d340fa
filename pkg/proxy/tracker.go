package proxy

import (
	"cmp"
	"errors"
	"io"
	"log/slog"
	"net/http"

	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/internal/rule"
	"replicaguard.io/replicaguard/pkg/ownership"
	"replicaguard.io/replicaguard/pkg/rewrite"
)

// trackerOptions turn what the tracker sees into findings. changed is also told of each change of an autoscaler.
func trackerOptions(
	options Options, changed func(t ownership.Target, before, after *ownership.Autoscaler),
) ownership.Options {
	report := options.Reporter.Report
	objectOf := func(t ownership.Target) Object {
		return Object{Group: t.Group, Kind: t.Kind, Namespace: t.Namespace, Name: t.Name}
	}
	return ownership.Options{
		Namespaces: options.Namespaces,
		Released: func(a ownership.Autoscaler) {
			report(Released{Workload: objectOf(a.Target), By: rule.Describe(a)})
		},
		Changed: func(t ownership.Target, before, after *ownership.Autoscaler) {
			none := &ownership.Autoscaler{}
			if mode := cmp.Or(after, none).Mode; mode != cmp.Or(before, none).Mode {
				report(Annotated{Workload: objectOf(t), Mode: mode})
			}
			changed(t, cmp.Or(before, none), after)
		},
		Fault: func(subject string, err error) {
			switch {
			case err == nil:
				report(Resolved{Kind: finding.MissingPermission, Subject: subject})
				report(Resolved{Kind: finding.BrokenWatch, Subject: subject})
			case errors.Is(err, ownership.ErrMissingRight):
				report(Resolved{Kind: finding.BrokenWatch, Subject: subject})
				report(Problem{Kind: finding.MissingPermission, Subject: subject, Message: err.Error()})
			default:
				report(Resolved{Kind: finding.MissingPermission, Subject: subject})
				report(Problem{Kind: finding.BrokenWatch, Subject: subject, Message: err.Error()})
			}
		},
	}
}

// refreshAutoscalers reads an autoscaler that an accepted request has changed, before the caller has its response.
// The caller's next write could otherwise arrive before the watch has delivered the change.
// The name is empty if the request was for all in a namespace.
func (r *resolver) refreshAutoscalers(x *exchange) (name string, changed bool) {
	req, resource, name := x.Request, x.Resource().GroupResource(), x.Info.Name
	if req.Method == http.MethodGet || !r.tracker.Watches(resource, x.Info.Namespace) || !x.Policy.Covers(x.Caller) {
		return "", false
	}
	if req.Method == http.MethodPost && req.GetBody != nil {
		reader, _ := req.GetBody()
		body, _ := io.ReadAll(reader) // it is in memory
		if create, err := rewrite.Parse(req.Method, req.Header.Get("Content-Type"), x.Resource(), body); err == nil {
			name = create.Name()
		}
	}
	if err := r.tracker.Refresh(req.Context(), resource, x.Info.Namespace, name); err != nil {
		slog.Debug("a caller's change to an autoscaler counts only once the watch brings it", "error", err)
	}
	return name, !req.URL.Query().Has("dryRun")
}
