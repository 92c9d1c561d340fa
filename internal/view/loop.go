package view

import (
	"hash/maphash"
	"time"

	"replicaguard.io/replicaguard/internal/asked"
	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/internal/policy"
	"replicaguard.io/replicaguard/internal/rule"
	"replicaguard.io/replicaguard/pkg/rewrite"
)

// The view starts after several separate reconciles, each of which needed the same correction and changed nothing.
// Counting writes would not do: an operator that only answers events sends dozens in a burst, and must keep
// seeing the live count.
const (
	reconcilesToStart = 3
	// Writes within minReconcileGap count as one reconcile.
	minReconcileGap = 4 * time.Second
	// maxReconcileGap is above controller-runtime's longest backoff, which is 1000 s.
	maxReconcileGap = 20 * time.Minute
)

const (
	// A controller that requeues makes 11 writes in its first 10 s, before it has backed off far.
	// A resync timer makes 1.
	fastRetries = 8
	fastWithin  = 10 * time.Second
	// Below minBackoff, the gap between two writes is mostly the time that they take.
	minBackoff = time.Second
	// startGrace is how long a caller may retry before it is reported as stuck, where the view is yet to start.
	startGrace = 30 * time.Second
)

var hashSeed = maphash.MakeSeed()

// observation is an accepted write.
type observation struct {
	*Accepted
	at time.Time
	// stored is the object after a write whose count was corrected. It may be nil.
	stored *rewrite.Object
	// restarted is when one of the caller's informers last started.
	restarted time.Time
}

// keptCount is false with no autoscaler, since the count is then kept only until the view stops.
func (o observation) keptCount() bool {
	return o.Plan.Decision.Outcome == finding.Kept && o.Write.Claim != nil
}

func (o observation) keptField() bool {
	return len(o.Plan.Decision.KeptFields) > 0 || o.Plan.RestoresAnnotation
}

// hasCountToShow reports whether the write was corrected from a count that the view could show.
func (o observation) hasCountToShow() bool {
	return o.keptCount() && o.Plan.Decision.Asked.Stated && o.Plan.Decision.Asked.Value > 0
}

func (o observation) isShown() bool {
	return o.Plan.ShownAfter != 0 || o.Plan.PendingEntry != nil && o.Plan.PendingEntry.Replicas != 0
}

func (o observation) writesBack() bool {
	if o.stored == nil || o.Write.Resource.Scale {
		return len(o.Plan.WriteBacks) > 0 // The owners are not known.
	}
	return o.Write.WritesBack(rule.OwnersOf(o.stored))
}

// result identifies the state that a write has left. For a count it uses the spec and the pod counters, since a PUT
// that drops the Deployment controller's annotation makes a new resourceVersion each time.
type result struct {
	// uid is empty for a create, since a caller may loop by deleting the workload and creating it again.
	uid      string
	live     int64
	counters asked.Counters
	// digest is of the spec, or else of the version that the write found.
	digest uint64
}

func (o observation) result() result {
	spec, d := o.stored.Value("spec"), o.Plan.Decision
	if spec == nil {
		return result{digest: maphash.String(hashSeed, o.Plan.Version)}
	}
	return result{d.Object.UID, d.Live, asked.ReadCounters(o.stored), maphash.Bytes(hashSeed, spec)}
}

// loop tells from one caller's writes to one object whether it is stuck on the count, or on a kept field.
type loop struct {
	reconciles reconcileCounter
	retries    retryDetector
}

// observe returns whether the view is to start, and the finding that follows from the write, if any.
// A caller that is stuck stays so however rarely it writes.
func (l *loop) observe(o observation) (starts bool, f finding.Finding) {
	w, d := o.Write, o.Plan.Decision
	corrected := o.keptCount() || o.keptField()
	isOtherPatch := d.Outcome == finding.LeftAlone || d.Outcome == "" && !w.StatesAll()
	switch {
	case w.IsStatusWrite || d.Outcome == finding.Unguarded && w.Enforced():
		return false, nil
	// A caller may patch other fields within its loop. That shows it to be fixed only once the loop has ceased.
	case !corrected && isOtherPatch && o.at.Sub(l.retries.at) < maxReconcileGap:
		return false, nil
	case !corrected || d.Audit:
		l.retries = retryDetector{}
		return false, o.notStuck()
	}

	result := o.result()
	retrying := l.retries.add(result, o.at)
	persists := o.hasCountToShow() && l.reconciles.add(result, o.at, o.restarted)
	awaitsView := w.Route.View == policy.ViewAuto && !o.isShown() && !o.writesBack()
	var stuck bool
	switch {
	// The view is due. Where the resource may not be shown, the caller is stuck.
	case persists && awaitsView:
		starts, stuck = w.MayShow(), true
	case !retrying:
	case !o.hasCountToShow() || o.keptField():
		stuck = true
	// It may write its count on each pass anyway, so only a loop that lasts says that the view does not help.
	case o.isShown():
		stuck = persists
	case awaitsView && w.MayShow():
		stuck = o.at.Sub(l.retries.since) > startGrace
	default:
		stuck = true
	}
	if starts || !stuck && !o.IsStuck {
		return starts, nil
	}
	return false, o.stuck(o.advice())
}

// reconcileCounter counts the reconciles in a row that have left the same result.
type reconcileCounter struct {
	result result
	at     time.Time
	count  int
}

// add reports whether there have been enough to start the view. A write between two reconciles does not matter,
// unless the workload has been scaled or its pods have changed: the caller may be answering that.
func (r *reconcileCounter) add(next result, now, restarted time.Time) bool {
	gap := now.Sub(r.at)
	changed := next.uid != r.result.uid || next.live != r.result.live || next.counters != r.result.counters
	switch {
	case changed, r.at.Before(restarted), gap > maxReconcileGap, gap >= minReconcileGap && next != r.result:
		*r = reconcileCounter{result: next, at: now, count: 1}
	case gap >= minReconcileGap:
		r.at = now
		r.count++
	}
	return r.count >= reconcilesToStart
}

// retryDetector follows the timing of the writes that leave the same result as the one before.
type retryDetector struct {
	result result
	// at is the time of the last write, and since that of the last one that did not look like a retry.
	at, since time.Time
	// times are those of the latest such writes, in a ring.
	times [fastRetries]time.Time
	next  int
	// gaps are the last ones between them, the latest first.
	gaps [3]time.Duration
}

// add reports whether the writes look like a controller's retries: they come fast, or with exponential backoff.
// A caller on a timer keeps its pace.
func (r *retryDetector) add(next result, now time.Time) bool {
	gap, repeated := now.Sub(r.at), next == r.result
	r.result, r.at = next, now
	if !repeated {
		r.gaps, r.since = [3]time.Duration{}, now
		return false
	}
	r.gaps = [3]time.Duration{gap, r.gaps[0], r.gaps[1]}
	r.times[r.next], r.next = now, (r.next+1)%fastRetries
	doubles := func(from, to time.Duration) bool { return to > from*17/10 && to < from*24/10 }
	backsOff := r.gaps[2] >= minBackoff && doubles(r.gaps[2], r.gaps[1]) && doubles(r.gaps[1], r.gaps[0])
	if !backsOff && now.Sub(r.times[r.next]) > fastWithin {
		r.since = now
		return false
	}
	return true
}
