package scan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"replicaguard.io/replicaguard/internal/text"
	"replicaguard.io/replicaguard/pkg/ownership"
)

// field names the count as kubectl explain would.
func (w *Workload) field() string {
	if w.path == nil {
		return "spec.replicas"
	}
	return strings.Join(w.path, ".")
}

// assess judges a snapshot. A write takes the count from its earlier field managers only by changing it,
// so whoever manages it after the autoscaler has scaled must have changed it since.
func (w *Workload) assess(o observation, now time.Time) {
	w.Replicas, w.Owner, w.last = o.count, o.owner, o
	switch {
	case o.count == nil:
		w.State, w.Evidence = Unknown, "has no "+w.field()
	case !o.tracked:
		w.State, w.Evidence = Unknown, "has no managedFields, so its field managers are unknown"
	case len(o.writers) > 0:
		for _, writer := range o.writers {
			w.addWriter(writer.Manager)
		}
		w.culprit = o.lastWrite(o.writers[0])
		w.State, w.Evidence = w.weigh(o, now)
	case o.scaled:
		w.State, w.Evidence = Calm, "the autoscaler is the only field manager of "+w.field()
	default:
		w.State, w.Evidence = Calm, w.field()+" has no field manager"
	}
}

func (w *Workload) weigh(o observation, now time.Time) (State, string) {
	writer, count, field := o.writers[0], *o.count, w.field()
	var lastScale time.Time
	for _, autoscaler := range w.Autoscalers {
		if autoscaler.LastScale.After(lastScale) {
			lastScale = autoscaler.LastScale
		}
	}
	applies := slices.ContainsFunc(o.writers, func(h ownership.Holder) bool { return h.Applies })
	says := func(format string, args ...any) string { return writer.Manager + " " + fmt.Sprintf(format, args...) }
	switch {
	case count == 0 && !applies && !slices.ContainsFunc(w.aimed, undoesZero):
		return Untested, says("set %s to 0, which operators do on purpose", field)
	case writer.Scales && !applies && w.allows(count):
		return Untested, says("set %s to %d through /scale, as an autoscaler or a person would", field, count)
	case !o.scaled && o.generation != 1 && !lastScale.Before(o.created):
		return Fight, says("set %s to %d after the autoscaler had scaled (%s)", field, count, text.Ago(lastScale, now))
	case applies:
		return Suspect, says("sets %s to %d by server-side apply, so its next apply after a scale resets it or fails", field, count)
	case count == 0:
		return Suspect, says("set %s to 0, which the autoscaler will undo", field)
	case o.generation == 1:
		return Untested, says("created it with %s at %d, and the autoscaler has not scaled it yet", field, count)
	}
	return Suspect, says("is the field manager of %s, at %d, and the autoscaler has not scaled it yet", field, count)
}

// zeroQuestions ask the workload's autoscalers about a count of 0. Each call reads from the server.
type zeroQuestions struct {
	// claimed reports whether the 0 is an autoscaler's own, and undone whether one would scale up from it.
	claimed, undone func() bool
}

// follow takes in a later version, and returns the reset that led to it, if one did.
func (w *Workload) follow(o observation, now time.Time, zero zeroQuestions) *Reset {
	last, before := w.last, w.Replicas
	w.Replicas, w.last = o.count, o
	if before == nil || o.count == nil || *before == *o.count {
		return nil
	}
	// A scale to 0 leaves the count with no manager, so only the autoscaler can say whether it was its own.
	if *o.count == 0 && !o.scaled && zero.undone() {
		return w.addReset(o, *before, now)
	}
	if len(o.writers) == 0 {
		// A creator that has just lost the count is cleared. One that applies it, or fought, is not.
		if w.State == Untested && (o.scaled || *o.count == 0) {
			w.Writers = nil
			w.assess(o, now)
		}
		return nil
	}
	scaledBefore := last.scaled || *before == 0 && len(last.writers) == 0 && zero.claimed()
	// Operators go to 0 and back on purpose, and an unknown user of /scale may be the autoscaler itself.
	if *o.count == 0 || !scaledBefore && (*before == 0 || o.writers[0].Scales && w.allows(*o.count)) {
		return nil
	}
	return w.addReset(o, *before, now)
}

func (w *Workload) addReset(o observation, from int64, now time.Time) *Reset {
	writer := ownership.Holder{Manager: unrecorded, Scales: true}
	if len(o.writers) > 0 {
		writer = o.writers[0]
		w.addWriter(writer.Manager)
	}
	w.Resets++
	w.LastReset = &Reset{At: now, Writer: writer.Manager, From: from, To: *o.count}
	w.State, w.culprit = Fight, specWrite{writer, now}
	w.Evidence = fmt.Sprintf("%s seen; %s last changed %s from %d to %d",
		text.Count(w.Resets, "reset"), w.LastReset.who(), w.field(), from, *o.count)
	return w.LastReset
}

func (r *Reset) who() string { return cmp.Or(r.Writer, "a write to /scale") }

func (w *Workload) addWriter(manager string) {
	const most = 10
	if len(w.Writers) < most && !slices.Contains(w.Writers, manager) {
		w.Writers = append(w.Writers, manager)
	}
}
