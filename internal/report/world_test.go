package report

import (
	"log/slog"
	"time"

	"replicaguard.io/replicaguard/internal/evidence"
	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/internal/policy"
	"replicaguard.io/replicaguard/internal/rule"
	"replicaguard.io/replicaguard/pkg/ownership"
)

const caller = "ops/operator"

// The limits of a evidence.Tracker.
const (
	maxWorkloads, maxOperators, maxUnroutedCallers, maxProblems = evidence.MaxWorkloads, 500, 20, 100
	maxFields, maxFieldLength                                   = 5, 200
)

// world is one operator, one autoscaled Deployment and a clock.
type world struct {
	*Reporter
	clock      time.Time
	name       string
	live       int64
	audit      bool
	autoscaler finding.Autoscaler
}

// readyProxy knows an autoscaler for every workload.
type readyProxy struct{}

func (readyProxy) Ready() error           { return nil }
func (readyProxy) Shown() []finding.Shown { return nil }

func (readyProxy) AutoscalerOf(finding.Object) (finding.Autoscaler, bool) {
	return finding.Autoscaler{}, true
}

func newWorld() *world {
	w := &world{clock: time.Now(), name: "web", live: 2}
	w.autoscaler = finding.Autoscaler{Kind: "HorizontalPodAutoscaler", Name: "web"}
	noPolicy := func() *policy.Policy { return &policy.Policy{} }
	tracker := evidence.NewTracker("", "", noPolicy, func() time.Time { return w.clock })
	tracker.Proxy = readyProxy{}
	w.Reporter = New(Options{
		Log: slog.New(slog.DiscardHandler), Tracker: tracker, Policy: noPolicy,
		CertificateExpiry: time.Now, DroppedLines: func() int64 { return 0 },
	})
	w.Report(finding.Answer{Caller: caller, Routed: true, Verb: "watch", Code: 200})
	return w
}

func (w *world) wait(d time.Duration) { w.clock = w.clock.Add(d) }

func (w *world) scale(count int64) {
	w.wait(time.Minute)
	w.live, w.autoscaler.LastScale = count, w.clock.Truncate(time.Second)
}

func (w *world) decision(outcome finding.Outcome) finding.Decision {
	w.wait(time.Minute)
	return finding.Decision{
		Caller: caller, Write: "put", Audit: w.audit, Autoscaler: w.autoscaler, Outcome: outcome,
		Object: finding.Object{Group: "apps", Version: "v1", Resource: "deployments", Kind: "Deployment", Namespace: "shop", Name: w.name},
	}
}

// put is a write that states a count.
func (w *world) put(count int64) {
	asked := finding.Asked{Value: count, Stated: true}
	d := w.decision((&rule.Write{Claim: &ownership.Claim{}}).Decide(asked, w.live))
	d.Asked, d.Live = asked, w.live
	w.Report(d)
	if w.audit || !d.Outcome.Holds() {
		w.live = count
	}
}
