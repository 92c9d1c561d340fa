package report

import (
	"time"

	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/internal/status"
)

// workload is a row of /status.
type workload struct {
	status.Workload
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
		w.LastLeftAlone = now
		if from := w.evidenceFrom(d); from.After(w.EvidenceFrom) {
			w.EvidenceFrom = from
		}
	case d.Outcome == "" && d.LeftFieldsAlone:
		w.LeftAlone++
		w.LastLeftAlone, w.EvidenceFrom = now, now
	}
	if setsCount {
		w.Trace = status.Trace{At: now, Asked: d.Asked.Value, Stated: d.Asked.Stated, Stored: d.Asked.Value, Follows: w.Trace.Follows, LastScale: d.Autoscaler.LastScale}
		if w.Trace.Overridden = d.Outcome == finding.Kept && !d.Audit; w.Trace.Overridden {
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

// wroteBack notes that the guard has made the kept count the operator's own, so that agreeing
// with it is no sign of a fix.
func (w *workload) wroteBack(count int64, now time.Time) {
	w.WroteBack++
	w.Trace.Asked, w.Trace.Stated, w.Trace.Overridden, w.Trace.Follows = count, true, false, false
	w.LeftAlone, w.LastDoubt = 0, now
}

// standing is all of a row that a verdict rests on, apart from times.
type standing struct{ proven, doubted, corrected, released bool }

func (w *workload) standing() standing {
	return standing{w.LeftAlone > 0, !w.LastDoubt.IsZero(), !w.LastCorrection.IsZero(), w.Released}
}
