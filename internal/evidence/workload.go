package evidence

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/internal/text"
)

// A row lists this many kept fields, each this long at most.
const maxFields, maxFieldLength = 5, 200

// workload is a row of the Tracker.
type workload struct {
	Workload
	// version and uid are empty until this process has seen a write.
	version, uid string
	// annotation is the replicaguard.io/mode of its autoscaler.
	annotation string
}

func (w *workload) object() finding.Object {
	return finding.Object{
		Group: w.Group, Version: w.version, Resource: w.Resource, Kind: w.Kind,
		Namespace: w.Namespace, Name: w.Name, UID: w.uid,
	}
}

// describe updates all that a write tells of the row, apart from the evidence.
func (w *workload) describe(d finding.Decision, now time.Time) {
	w.Kind, w.annotation = cmp.Or(d.Object.Kind, w.Kind), d.Autoscaler.Mode
	w.version, w.uid = strings.Clone(d.Object.Version), cmp.Or(d.Object.UID, w.uid)
	// A count is kept for a moment after its autoscaler has gone.
	w.LastWrite, w.Released = now, d.Outcome != "" && d.Autoscaler.Name == ""
	if d.Autoscaler.Name != "" {
		w.Autoscaler = d.Autoscaler.String()
	} else if !w.Released {
		w.Autoscaler = ""
	}
	w.count(d, now)
	if !d.Corrected() {
		return
	}
	w.Asked, w.Kept = nil, nil
	if d.Outcome == finding.Kept {
		w.Kept = new(d.Live)
		if d.Asked.Stated {
			w.Asked = new(d.Asked.Value)
		}
	}
	w.Fields, w.KeptFor = clipAll(slices.Concat(d.KeptFields, d.CopiedAnnotations)), clipAll(d.KeptFor)
}

func clipAll(values []string) (clipped []string) {
	for _, value := range values[:min(len(values), maxFields)] {
		clipped = append(clipped, text.Clip(value, maxFieldLength))
	}
	return clipped
}

func (t *Tally) count(d finding.Decision, now time.Time) {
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

// weigh counts a write as evidence that the operator has been fixed, as doubt, or as neither.
func (w *workload) weigh(d finding.Decision, since, now time.Time) {
	// An operator that reads 0 and writes it back looks just like one that wants 0.
	zeroOverZero := d.Outcome == finding.ToZero && d.Live == 0
	setsCount := d.Outcome != "" && d.Outcome != finding.LeftAlone && !zeroOverZero
	if zeroOverZero {
		w.Trace.Overridden = false
	} else if setsCount {
		w.Trace.Follows = w.followed(d) && !d.Viewed
	}
	switch {
	case d.Corrected() || d.Viewed || setsCount && !w.Trace.Follows:
		w.LeftAlone, w.LastDoubt = 0, now
	case setsCount || d.Outcome == finding.LeftAlone && w.moved(d.Autoscaler, since):
		w.LeftAlone++
		w.LastLeftAlone, w.EvidenceFrom = now, later(w.EvidenceFrom, w.evidenceFrom(d))
	case d.Outcome == "" && d.LeftFieldsAlone:
		w.LeftAlone++
		w.LastLeftAlone, w.EvidenceFrom = now, now
	}
	if setsCount {
		w.Trace = Trace{
			At: now, Asked: d.Asked.Value, Stated: d.Asked.Stated, Stored: d.Asked.Value, Follows: w.Trace.Follows,
			Overridden: d.Outcome == finding.Kept && !d.Audit, LastScale: d.Autoscaler.LastScale,
		}
		if w.Trace.Overridden {
			w.Trace.Stored = d.Live
		}
	}
}

// evidenceFrom is the start of what a write is compared with. It is zero for one that repeats the last count.
func (w *workload) evidenceFrom(d finding.Decision) time.Time {
	switch {
	case d.Outcome == finding.LeftAlone:
		return d.Autoscaler.LastScale
	case d.Live != w.Trace.Stored:
		return w.Trace.At
	}
	return time.Time{}
}

// followed recognises an operator that reads the count and writes it back. A match alone proves
// nothing: the count must have moved since the last write, and the stated one with it. That rules
// out a scale to the operator's own number, and a number that it only got through writeBack.
func (w *workload) followed(d finding.Decision) bool {
	if d.Outcome != finding.Same || !d.Asked.Stated {
		return false
	}
	return w.Trace.Follows || w.Trace.Stated && d.Live != w.Trace.Stored && d.Live != w.Trace.Asked
}

// moved reports whether the live count is the autoscaler's rather than the operator's. Until
// then, an operator that patches only what differs has no reason to name the count.
func (w *workload) moved(autoscaler finding.Autoscaler, since time.Time) bool {
	switch {
	case w.Trace.Overridden || w.Trace.Follows:
		return true
	case !w.Trace.At.IsZero():
		return autoscaler.LastScale.After(w.Trace.LastScale)
	}
	return !autoscaler.LastScale.Before(since.Truncate(time.Second))
}

// wroteBack records that the guard has made the kept count the operator's own, so that agreeing
// with it is no sign of a fix.
func (w *workload) wroteBack(count int64, now time.Time) {
	w.WroteBack++
	w.Trace.Asked, w.Trace.Stated, w.Trace.Overridden, w.Trace.Follows = count, true, false, false
	w.LeftAlone, w.LastDoubt = 0, now
}

// verdictInputs is all of a row that a verdict rests on, apart from times.
func (w *workload) verdictInputs() [4]bool {
	return [4]bool{w.LeftAlone > 0, w.LastDoubt.IsZero(), w.LastCorrection.IsZero(), w.Released}
}

// inDoubt reports whether the row speaks against removing the guard, so that evicting it must restart the period.
func (w Workload) inDoubt() bool { return w.LeftAlone == 0 && !w.LastDoubt.IsZero() }
