package proxy

import (
	"errors"
	"io"
	"log/slog"
	"net/http"

	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/internal/rule"
	"replicaguard.io/replicaguard/pkg/ownership"
	"replicaguard.io/replicaguard/pkg/rewrite"
)

// refreshAutoscalers follows an accepted request. If that changed an autoscaler, the caller's next write
// may come before the watch has brought the change, so it is read now, before the caller has its answer.
func (p *Proxy) refreshAutoscalers(req *http.Request) {
	x := exchangeOf(req)
	resource, name := x.Resource(), x.Info.Name
	if req.Method == http.MethodGet || !p.tracker.Watches(resource.GroupResource(), x.Info.Namespace) || !x.Policy.Covers(x.Caller) {
		return
	}
	if req.Method == http.MethodPost && req.GetBody != nil {
		reader, _ := req.GetBody()
		body, _ := io.ReadAll(reader) // it is in memory
		if create, err := rewrite.Parse(req.Method, req.Header.Get("Content-Type"), resource, body); err == nil {
			name = nameIn(create)
		}
	}
	if err := p.tracker.Refresh(req.Context(), resource.GroupResource(), x.Info.Namespace, name); err != nil {
		slog.Debug("a caller's change to an autoscaler counts only once the watch brings it", "error", err)
	}
	if !req.URL.Query().Has("dryRun") {
		p.finishShutdowns(req, name)
	}
}

// trackerOptions turn what the tracker sees into findings.
func (p *Proxy) trackerOptions() ownership.Options {
	report := p.options.Reporter.Report
	objectOf := func(t ownership.Target) Object {
		return Object{Group: t.Group, Kind: t.Kind, Namespace: t.Namespace, Name: t.Name}
	}
	return ownership.Options{
		Namespaces: p.options.Namespaces,
		Released:   func(a ownership.Autoscaler) { report(Released{Workload: objectOf(a.Target), By: rule.Describe(a)}) },
		Changed: func(t ownership.Target, before, after *ownership.Autoscaler) {
			if modeOf(before) != modeOf(after) {
				report(Annotated{Workload: objectOf(t), Mode: modeOf(after)})
			}
			p.view.AutoscalerChanged(t, before, after)
		},
		Fault: func(subject string, err error) {
			kind, other := finding.BrokenWatch, finding.MissingRight
			if errors.Is(err, ownership.ErrMissingRight) {
				kind, other = other, kind
			}
			report(Resolved{Kind: other, Subject: subject})
			if err == nil {
				report(Resolved{Kind: kind, Subject: subject})
			} else {
				report(Problem{Kind: kind, Subject: subject, Message: err.Error()})
			}
		},
	}
}

func modeOf(a *ownership.Autoscaler) string {
	if a == nil {
		return ""
	}
	return a.Mode
}

// AutoscalerOf returns what owns the count of a workload, given by its group, kind, namespace and name.
// It does no I/O, and its answer means nothing until the proxy is ready.
func (p *Proxy) AutoscalerOf(workload Object) (Autoscaler, bool) {
	a := p.tracker.AutoscalerOf(ownership.Target{Group: workload.Group, Kind: workload.Kind, Namespace: workload.Namespace, Name: workload.Name})
	if a == nil {
		return Autoscaler{}, false
	}
	return rule.Describe(*a), true
}
