package report

import (
	"log/slog"
	"time"

	"replicaguard.io/replicaguard/internal/evidence"
	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/internal/policy"
)

const caller = "ops/operator"

// The limits of an evidence.Tracker.
const (
	maxWorkloads, maxOperators, maxUnroutedCallers = evidence.MaxWorkloads, 500, 20
	maxFields, maxFieldLength                      = 5, 200
)

// testReporter has a clock that tests set.
type testReporter struct {
	*Reporter
	clock time.Time
}

// readyProxy knows an autoscaler for every workload.
type readyProxy struct{}

func (readyProxy) Ready() error           { return nil }
func (readyProxy) Shown() []finding.Shown { return nil }

func (readyProxy) AutoscalerOf(finding.Object) (finding.Autoscaler, bool) {
	return finding.Autoscaler{}, true
}

func newTestReporter() *testReporter {
	r := &testReporter{clock: time.Now()}
	noPolicy := func() *policy.Policy { return &policy.Policy{} }
	tracker := evidence.NewTracker("", "", noPolicy, func() time.Time { return r.clock })
	tracker.Proxy = readyProxy{}
	r.Reporter = New(Options{
		Log: slog.New(slog.DiscardHandler), Tracker: tracker, Policy: noPolicy,
		CertificateExpiry: time.Now, DroppedLines: func() int64 { return 0 },
	})
	r.Report(finding.Answer{Caller: caller, Routed: true, Verb: "watch", Code: 200})
	return r
}

// putOverFive is a write that states a count for a Deployment that an HPA has scaled to 5.
func putOverFive(name string, count int64) finding.Decision {
	d := finding.Decision{
		Caller: caller, Write: "put", Outcome: finding.Kept, Asked: finding.Asked{Value: count, Stated: true}, Live: 5,
		Autoscaler: finding.Autoscaler{Kind: "HorizontalPodAutoscaler", Name: name},
		Object: finding.Object{
			Group: "apps", Version: "v1", Resource: "deployments", Kind: "Deployment", Namespace: "shop", Name: name,
		},
	}
	if count == d.Live {
		d.Outcome = finding.Same
	}
	return d
}
