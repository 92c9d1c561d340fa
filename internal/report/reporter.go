package report

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/internal/kube"
	"replicaguard.io/replicaguard/internal/policy"
	"replicaguard.io/replicaguard/internal/status"
)

// Options are what a Reporter needs from the server around it. Only Log is required.
type Options struct {
	Log *slog.Logger
	// Client has the proxy's own identity, and records the Events.
	Client  *kube.Client
	Version string
	// Policy returns the policy in force, so that /status can name a routed account that never calls.
	Policy func() *policy.Policy
	// Ready says whether the autoscalers are known.
	Ready func() bool
	// AutoscalerOf says what has become of a workload that only an earlier process saw.
	AutoscalerOf func(finding.Object) (finding.Autoscaler, bool)
	// Shown lists the workloads of which a caller is shown its own count.
	Shown func() []finding.Shown
	// Command returns the command that gives a caller's route a setting.
	Command func(setting string) string
	// Certificate returns the serving certificate, whose expiry is a metric.
	Certificate func(*tls.ClientHelloInfo) (*tls.Certificate, error)
	// DroppedLines counts the lines that the log could not take.
	DroppedLines func() int64
}

// Reporter is the finding.Reporter of a running proxy.
type Reporter struct {
	options Options
	now     func() time.Time
	metrics *metrics
	events  *events

	changed chan struct{}

	mu       sync.Mutex
	ledger   *ledger
	problems problems
	// operatorImage is this process's own. The ledger may have another's.
	operatorImage string
	// switches were in force at the last change of the policy.
	switches []policy.Switch
}

var _ finding.Reporter = (*Reporter)(nil)

// New makes a Reporter whose memory begins now. It starts nothing.
func New(options Options) *Reporter {
	if options.Policy == nil {
		options.Policy = func() *policy.Policy { return &policy.Policy{} }
	}
	if options.Ready == nil {
		options.Ready = func() bool { return true }
	}
	if options.Shown == nil {
		options.Shown = func() []finding.Shown { return nil }
	}
	if options.Command == nil {
		options.Command = func(string) string { return "replicaguard install" }
	}
	r := &Reporter{options: options, now: time.Now, problems: newProblems(), changed: make(chan struct{}, 1)}
	r.ledger = newLedger(time.Now(), r.watches, r.noteChange)
	r.metrics = newMetrics(options, r.activeProblems, r.record)
	r.events = newEvents(r.eventSent)
	r.events.client = options.Client
	return r
}

// Run records Events until ctx ends, and then for a moment more those that still wait.
func (r *Reporter) Run(ctx context.Context) {
	if r.events.client != nil {
		r.events.run(ctx)
	}
}

func callerName(caller string) string { return cmp.Or(caller, status.OtherCaller) }

// callerOf undoes callerName.
func callerOf(name string) string {
	if name == status.OtherCaller {
		return ""
	}
	return name
}

// Report gives a finding to the log, the metrics, Events and /status.
func (r *Reporter) Report(f finding.Finding) {
	switch f := f.(type) {
	case finding.Answer:
		r.Answered(f)
	case finding.Decision:
		r.Decided(f)
	case finding.WroteBack:
		r.WroteBack(f.Kept, f.Owner)
	case finding.Released:
		r.Released(f.Workload, f.By)
	case finding.Annotated:
		r.annotated(f)
	case finding.ViewChanged:
		r.viewChanged(f)
	case finding.Problem:
		r.Raise(f)
	case finding.Resolved:
		r.Clear(f.Kind, f.Subject)
	}
}

func (r *Reporter) annotated(f finding.Annotated) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for w := range r.ledger.rowsOf(f.Workload) {
		w.annotation = f.Mode
	}
}

// Answered counts a request.
func (r *Reporter) Answered(answer finding.Answer) {
	r.metrics.answered(answer)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ledger.answered(answer, r.now())
}

// Decided reports a write. A dry run changes nothing, so it is only logged.
func (r *Reporter) Decided(d finding.Decision) {
	logDecision(r.options.Log, d)
	if d.DryRun {
		return
	}
	r.metrics.decided(d)
	if d.Corrected() {
		r.events.add(correctionEvent(d), r.now())
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ledger.decided(d, r.now())
}

// WroteBack reports that a kept count was copied into the workload's owner.
func (r *Reporter) WroteBack(d finding.Decision, owner string) {
	r.options.Log.Info("wrote the count back", "caller", d.Caller, "namespace", d.Object.Namespace,
		"resource", resourceOf(d.Object), "name", d.Object.Name, "owner", owner, "kept", d.Live)
	r.metrics.writeBacks.WithLabelValues(r.metrics.callerLabel(d.Caller)).Inc()
	r.events.add(event{
		object: d.Object, caller: d.Caller, reason: "ReplicasWrittenBack",
		message: fmt.Sprintf("Copied the replica count of %d that %s set into %s", d.Live, d.Autoscaler, owner),
	}, r.now())
	r.mu.Lock()
	defer r.mu.Unlock()
	if workload := r.ledger.workloads.Peek(keyOf(d)); workload != nil {
		workload.wroteBack(d.Live, r.now())
		r.noteChange()
	}
}

// Released warns if the workload's autoscaler has gone while an operator's last count was overridden.
func (r *Reporter) Released(workload finding.Object, by finding.Autoscaler) {
	r.mu.Lock()
	overridden := r.ledger.released(workload)
	r.mu.Unlock()
	for _, w := range overridden {
		message := fmt.Sprintf("%s no longer scales this workload. The last write of %s %s, which was overridden and is not replayed: "+
			"spec.replicas stays as it is until its next write", by, w.Caller, describeAsked(finding.Asked{Value: w.Trace.Asked, Stated: w.Trace.Stated}))
		r.options.Log.Warn("autoscaler gone after an overridden write", "caller", w.Caller, "namespace", w.Namespace,
			"resource", resourceOf(w.object()), "name", w.Name, "autoscaler", by.String(), "message", message)
		r.events.add(event{object: w.object(), caller: w.Caller, reason: "AutoscalerGone", message: message, warning: true}, r.now())
	}
}

// Raise records a problem. It is logged when it is new, and then at most every few minutes.
func (r *Reporter) Raise(problem finding.Problem) {
	problem.Subject, problem.Message = clip(problem.Subject, maxTextLength), clip(problem.Message, maxTextLength)
	if problem.Setting != "" {
		problem.Message += ". To set " + problem.Setting + " on its route, run: " + r.options.Command(problem.Setting)
	}
	r.metrics.problems.WithLabelValues(string(problem.Kind)).Inc()
	r.mu.Lock()
	news := r.problems.raise(problem, r.now())
	if news {
		r.ledger.clockAll(r.now())
	}
	r.mu.Unlock()
	if news {
		r.options.Log.Warn("problem", "kind", problem.Kind, "subject", problem.Subject, "message", problem.Message)
	}
	if problem.Object.Name != "" {
		r.events.add(problemEvent(problem), r.now())
	}
}

// Clear forgets a problem.
func (r *Reporter) Clear(kind finding.ProblemKind, subject string) {
	if len(subject) > maxTextLength {
		subject = clip(subject, maxTextLength)
	}
	r.mu.Lock()
	cleared := r.problems.remove(problemKey{kind, subject})
	if cleared {
		r.ledger.clockAll(r.now())
	}
	r.mu.Unlock()
	if cleared {
		r.options.Log.Info("problem gone", "kind", kind, "subject", subject)
	}
}

func (r *Reporter) activeProblems() []problem {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.problems.active(r.now())
}

// PolicyChanged stops the clock for a caller whose writes now pass unseen, and starts it again afterwards.
func (r *Reporter) PolicyChanged() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if slices.ContainsFunc(r.switches, func(s policy.Switch) bool { return s.Mode == policy.Pass }) {
		r.ledger.loseTrack(r.now())
	}
	r.switches = r.options.Policy().Switches
	r.ledger.clockAll(r.now())
}

// watches is called with the lock held.
func (r *Reporter) watches(caller string) bool {
	for _, p := range r.problems.lasting.All() {
		if p.Blinds(caller) {
			return false
		}
	}
	return r.options.Policy().ModeOf(callerOf(caller)) != policy.Pass
}
