package report

import (
	"cmp"
	"crypto/rand"
	"iter"
	"os"
	"slices"
	"strings"
	"time"

	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/internal/policy"
	"replicaguard.io/replicaguard/internal/recent"
	"replicaguard.io/replicaguard/internal/status"
)

// ledger is the memory behind /status. It is not safe for concurrent use.
type ledger struct {
	since, unseen time.Time
	// tracking is since when no write has passed unseen, so that a scale after it says where a count came from.
	tracking  time.Time
	requests  int64
	forgotten int64
	// processes has this one first, and then those whose memory it has taken over.
	processes []status.Process
	record    string
	image     status.Image
	// Callers that no route matches have a table of their own, so that they crowd out no operator.
	operators, unrouted *recent.Map[string, operator]
	workloads           *recent.Map[status.Key, workload]
	// watches reports whether a caller's writes would be seen now. changed is called when a verdict may have.
	watches func(caller string) bool
	changed func()
}

// operator is a caller of the proxy.
type operator struct {
	status.Operator
	// called says that it has used this process. watchedFrom starts a span that has not ended.
	called      bool
	watchedFrom time.Time
}

func newLedger(since time.Time, watches func(string) bool, changed func()) *ledger {
	host, _ := os.Hostname() // It only labels the process.
	return &ledger{
		since: since, tracking: since, watches: watches, changed: changed,
		processes: []status.Process{{ID: strings.ToLower(rand.Text()[:10]), Host: host, Started: since}},
		operators: recent.New[string, operator](maxOperators),
		unrouted:  recent.New[string, operator](maxUnroutedCallers),
		workloads: recent.New[status.Key, workload](maxWorkloads),
	}
}

func keyOf(d finding.Decision) status.Key {
	return status.Key{
		Caller: callerName(d.Caller), Namespace: strings.Clone(d.Object.Namespace),
		Group: strings.Clone(d.Object.Group), Resource: strings.Clone(d.Object.Resource), Name: strings.Clone(d.Object.Name),
	}
}

func modeOf(d finding.Decision) string {
	if d.Audit {
		return string(policy.Audit)
	}
	return string(policy.Enforce)
}

func (l *ledger) answered(answer finding.Answer, now time.Time) {
	l.requests++
	var operator *operator
	switch {
	case answer.Routed:
		if operator = l.operator(callerName(answer.Caller), now); answer.Viewed {
			operator.LastViewed = now
		}
	case answer.Caller != "":
		// A new policy may have dropped its route, and then what was seen of it no longer holds.
		l.operators.Remove(answer.Caller)
		operator, _ = l.unrouted.Touch(answer.Caller)
		operator.Caller, operator.FirstRequest = answer.Caller, cmp.Or(operator.FirstRequest, now)
	default:
		return
	}
	l.processes[0].Answered++
	operator.Requests++
	operator.LastRequest = now
}

func (l *ledger) operator(caller string, now time.Time) *operator {
	o, _ := l.operators.Touch(caller)
	if !o.Routed {
		l.unrouted.Remove(caller)
		*o = operator{Operator: status.Operator{Caller: caller, Routed: true, FirstRequest: now}}
	}
	if !o.called {
		o.called = true
		l.clock(o, now)
		l.changed()
	}
	return o
}

// clock starts or stops the time in which an operator is watched.
func (l *ledger) clock(o *operator, now time.Time) {
	switch watched := o.called && l.watches(o.Caller); {
	case watched && o.watchedFrom.IsZero():
		o.watchedFrom = now
	case !watched:
		o.Watched, o.watchedFrom = o.watchedUntil(now), time.Time{}
	}
}

func (l *ledger) clockAll(now time.Time) {
	for _, o := range l.operators.All() {
		l.clock(o, now)
	}
}

func (o *operator) watchedUntil(now time.Time) status.Spans {
	if o.watchedFrom.IsZero() {
		return o.Watched
	}
	return o.Watched.With(status.Span{From: o.watchedFrom, To: now})
}

// loseTrack follows a time in which writes passed unseen. The count may be the operator's own since then.
func (l *ledger) loseTrack(until time.Time) {
	if until.After(l.tracking) {
		l.tracking = until
	}
	for _, w := range l.workloads.All() {
		if w.Trace.At.Before(until) {
			w.Trace = status.Trace{}
		}
	}
}

func (l *ledger) decided(d finding.Decision, now time.Time) {
	key := keyOf(d)
	tally(&l.operator(key.Caller, now).Tally, d, now)
	w, dropped := l.workloads.Touch(key)
	if dropped != nil {
		l.forget(dropped, now)
	}
	before := w.standing()
	w.Key, w.Kind, w.annotation = key, cmp.Or(d.Object.Kind, w.Kind), d.Autoscaler.Mode
	w.version, w.uid = strings.Clone(d.Object.Version), cmp.Or(d.Object.UID, w.uid)
	// A count is kept for a moment after its autoscaler has gone.
	w.LastWrite, w.Released = now, d.Outcome != "" && d.Autoscaler.Name == ""
	if d.Autoscaler.Name != "" {
		w.Autoscaler = d.Autoscaler.String()
	} else if !w.Released {
		w.Autoscaler = ""
	}
	tally(&w.Tally, d, now)
	if d.Corrected() {
		w.describeCorrection(d)
	}
	if w.weigh(d, l.tracking, now); w.standing() != before {
		l.changed()
	}
}

// forget keeps a dropped workload from turning a verdict to safe.
func (l *ledger) forget(w *workload, now time.Time) {
	l.forgotten++
	if operator := l.operators.Peek(w.Caller); operator != nil && w.InDoubt() {
		operator.LastForgotten = now
	}
}

func tally(t *status.Tally, d finding.Decision, now time.Time) {
	t.Writes++
	switch {
	case !d.Corrected():
		return
	case d.Audit:
		t.WouldHaveCorrected++
	default:
		t.Corrected++
	}
	t.LastCorrection = now
}

func (w *workload) describeCorrection(d finding.Decision) {
	w.Asked, w.Kept, w.Fields, w.KeptFor = nil, nil, nil, nil
	if d.Outcome == finding.Kept {
		if w.Kept = new(d.Live); d.Asked.Stated {
			w.Asked = new(d.Asked.Value)
		}
	}
	fields := slices.Concat(d.KeptFields, d.CopiedAnnotations)
	for _, field := range fields[:min(len(fields), maxFields)] {
		w.Fields = append(w.Fields, clip(field, maxFieldLength))
	}
	for _, manager := range d.KeptFor[:min(len(d.KeptFor), maxFields)] {
		w.KeptFor = append(w.KeptFor, clip(manager, maxFieldLength))
	}
}

// rowsOf yields the rows of a workload as an autoscaler names it.
func (l *ledger) rowsOf(target finding.Object) iter.Seq[*workload] {
	return func(yield func(*workload) bool) {
		for key, w := range l.workloads.All() {
			sameKind := w.Kind == "" || strings.EqualFold(w.Kind, target.Kind)
			if key.Name == target.Name && key.Namespace == target.Namespace && key.Group == target.Group && sameKind && !yield(w) {
				return
			}
		}
	}
}

// released marks a workload as no longer autoscaled, and returns its rows whose last count was overridden.
func (l *ledger) released(target finding.Object) (overridden []workload) {
	for w := range l.rowsOf(target) {
		if w.Autoscaler == "" {
			continue
		}
		if w.Trace.Overridden {
			overridden = append(overridden, *w)
		}
		w.Released, w.Trace.Overridden = true, false
		l.changed()
	}
	return overridden
}
