// Package report turns the proxy's findings into the log, Prometheus metrics, Events and /status.
//
// All four are made from the same finding, so they agree. Nothing here blocks a request, and every table has a limit.
package report

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"replicaguard.io/replicaguard/internal/evidence"
	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/internal/kube"
	"replicaguard.io/replicaguard/internal/policy"
	"replicaguard.io/replicaguard/internal/rule"
	"replicaguard.io/replicaguard/internal/text"
)

// Options are what a Reporter needs from the server around it. All are required.
type Options struct {
	Log     *slog.Logger
	Tracker *evidence.Tracker
	// Client has the proxy's own identity, and records the Events.
	Client  *kube.Client
	Version string
	Policy  func() *policy.Policy
	// Command returns the command that gives a caller's route a setting.
	Command func(setting string) string
	// CertificateExpiry is that of the serving certificate.
	CertificateExpiry func() time.Time
	// DroppedLines counts the lines that the log could not take.
	DroppedLines func() int64
}

// Reporter is the finding.Reporter of a running proxy.
type Reporter struct {
	options Options
	metrics *metrics
	events  *eventQueue
}

var _ finding.ProblemKeeper = (*Reporter)(nil)

// New starts nothing: Run writes the Events.
func New(options Options) *Reporter {
	return &Reporter{options: options, metrics: newMetrics(options), events: newEventQueue()}
}

// OpenProblems returns the table that Report keeps. The proxy shares it.
func (r *Reporter) OpenProblems() *finding.Problems { return r.options.Tracker.Problems }

// Report gives a finding to the log, the metrics, Events and /status.
func (r *Reporter) Report(f finding.Finding) {
	switch f := f.(type) {
	case finding.Answer:
		r.metrics.countRequest(f)
	case finding.Decision:
		r.reportWrite(f)
	case finding.WroteBack:
		r.reportWriteBack(f.Kept, f.Owner)
	case finding.Released:
		r.reportRelease(f)
	case finding.ViewChanged:
		r.reportViewChange(f)
	case finding.Problem:
		r.reportProblem(f)
	case finding.Resolved:
		r.reportResolved(f)
	}
	r.options.Tracker.Observe(f)
}

func resourceOf(object finding.Object) string {
	return schema.GroupResource{Group: object.Group, Resource: object.Resource}.String()
}

// log writes a line about what a caller did to an object.
func (r *Reporter) log(level slog.Level, message, caller string, object finding.Object, more ...any) {
	attrs := []any{"caller", caller, "namespace", object.Namespace, "resource", resourceOf(object), "name", object.Name}
	r.options.Log.Log(context.Background(), level, message, append(attrs, more...)...)
}

// reportWrite only logs a dry run, since that changes nothing.
func (r *Reporter) reportWrite(d finding.Decision) {
	r.logWrite(d)
	if d.DryRun {
		return
	}
	r.metrics.countWrite(d)
	if d.Corrected() {
		reason, message := describeCorrection(d)
		r.events.add(eventKey{d.Object, d.Caller, reason, d.Audit}, message)
	}
}

// logWrite logs a correction at level info, and most other writes at debug.
func (r *Reporter) logWrite(d finding.Decision) {
	level, message := slog.LevelInfo, "corrected write"
	switch {
	case d.Corrected() && d.Audit:
		message = "would have corrected write"
	case d.Corrected():
	case d.Outcome == finding.ToZero || d.Outcome == finding.FromZero:
		message = "zero rule passed write"
	default:
		level, message = slog.LevelDebug, "write needed no correction"
	}
	if !r.options.Log.Enabled(context.Background(), level) {
		return
	}
	attrs := []any{"write", d.Write}
	add := func(applies bool, more ...any) {
		if applies {
			attrs = append(attrs, more...)
		}
	}
	add(d.Scale, "subresource", "scale")
	add(d.DryRun, "dryRun", true)
	add(d.Outcome != "", "autoscaler", d.Autoscaler.String(), "outcome", string(d.Outcome))
	add(d.Asked.Stated, "asked", d.Asked.Value)
	add(d.Outcome.Holds(), "kept", d.Live)
	add(len(d.Rivals) > 0, "otherAutoscalers", d.Rivals)
	add(len(d.KeptFields) > 0, "keptFields", d.KeptFields, "keptFor", d.KeptFor)
	add(len(d.CopiedAnnotations) > 0, "copiedAnnotations", d.CopiedAnnotations)
	r.log(level, message, d.Caller, d.Object, attrs...)
}

// describeCorrection explains, to someone who runs kubectl describe, why a write was not stored as it was sent.
func describeCorrection(d finding.Decision) (reason, message string) {
	reason, message = "Kept", "Kept"
	if d.Audit {
		reason, message = "WouldHaveKept", "Audit mode: would have kept"
	}
	caller := cmp.Or(d.Caller, "a caller that is no service account")
	fields := strings.Trim(d.DescribeKept()+", "+strings.Join(d.CopiedAnnotations, ", "), ", ")
	if d.Outcome != finding.Kept {
		message += fmt.Sprintf(" what a write by %s lacked or would have changed: %s", caller, fields)
		return reason + "Fields", message
	}
	message += fmt.Sprintf(" spec.replicas at %d for %s; %s %s", d.Live, d.Autoscaler, caller, describeAsked(d.Asked))
	if fields != "" {
		message += " and lacked " + fields
	}
	return reason + "Replicas", message
}

func describeAsked(asked finding.Asked) string {
	if !asked.Stated {
		return "left spec.replicas out"
	}
	return fmt.Sprintf("asked for %d", asked.Value)
}

func (r *Reporter) reportWriteBack(d finding.Decision, owner string) {
	r.log(slog.LevelInfo, "wrote the count back", d.Caller, d.Object, "owner", owner, "kept", d.Live)
	r.metrics.writeBacks.WithLabelValues(r.metrics.callerLabel(d.Caller)).Inc()
	r.events.add(eventKey{object: d.Object, caller: d.Caller, reason: "ReplicasWrittenBack"},
		fmt.Sprintf("Copied the replica count of %d that %s set into %s", d.Live, d.Autoscaler, owner))
}

// reportRelease warns if the workload's autoscaler has gone while an operator's last count was overridden.
func (r *Reporter) reportRelease(f finding.Released) {
	for _, d := range r.options.Tracker.Release(f.Workload) {
		message := fmt.Sprintf("%s no longer scales this workload. The last write of %s %s, which was overridden and "+
			"is not replayed: spec.replicas stays as it is until its next write",
			f.By, d.Caller, describeAsked(d.Asked))
		r.log(slog.LevelWarn, "autoscaler gone after an overridden write", d.Caller, d.Object,
			"autoscaler", f.By.String(), "message", message)
		r.events.add(eventKey{object: d.Object, caller: d.Caller, reason: "AutoscalerGone", warning: true}, message)
	}
}

func (r *Reporter) reportViewChange(f finding.ViewChanged) {
	change, reason, shown := "stopped", "ViewStopped", "is shown the live spec.replicas again"
	if f.Started {
		change, reason, shown = "started", "ViewStarted", fmt.Sprint("is now shown its own spec.replicas of ", f.Count)
	}
	r.log(slog.LevelInfo, "view "+change, f.Caller, f.Object, "shown", f.Count, "reason", f.Reason)
	r.metrics.viewChanges.WithLabelValues(r.metrics.callerLabel(f.Caller), change, string(f.Reason)).Inc()
	r.events.add(eventKey{object: f.Object, caller: f.Caller, reason: reason},
		fmt.Sprintf("%s %s, since %s", rule.Who(f.Caller), shown, f.Reason.Describe()))
}

func (r *Reporter) reportProblem(p finding.Problem) {
	p.Message = text.Clip(p.Message, finding.MaxText)
	if p.Setting != "" {
		p.Message += ". To set " + p.Setting + " on its route, run: " + r.options.Command(p.Setting)
	}
	r.metrics.problems.WithLabelValues(string(p.Kind)).Inc()
	if r.OpenProblems().Add(p) {
		r.options.Tracker.ProblemsChanged()
		r.options.Log.Warn("problem", "kind", p.Kind, "subject", text.Clip(p.Subject, finding.MaxText),
			"message", p.Message)
	}
	if p.Object.Name == "" {
		return
	}
	// write-refused becomes WriteRefused.
	var reason strings.Builder
	for word := range strings.SplitSeq(string(p.Kind), "-") {
		reason.WriteString(strings.ToUpper(word[:1]) + word[1:])
	}
	r.events.add(eventKey{object: p.Object, reason: reason.String(), warning: true}, p.Message)
}

func (r *Reporter) reportResolved(f finding.Resolved) {
	if r.OpenProblems().Remove(f) {
		r.options.Tracker.ProblemsChanged()
		r.options.Log.Info("problem gone", "kind", f.Kind, "subject", text.Clip(f.Subject, finding.MaxText))
	}
}
