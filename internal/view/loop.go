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

// A round is a corrected write that comes a while after the last round, and leaves the workload as that did.
// Counting writes would not do: an operator that only answers events sends dozens in a burst, and must keep
// seeing the live count.
const (
	roundsToStart = 3
	shortestRound = 4 * time.Second
	// longestRound is above controller-runtime's longest back-off, which is 1000 s.
	longestRound = 20 * time.Minute
)

const (
	// A controller that requeues makes 11 writes in its first 10 s, before it has backed off far.
	// A resync timer makes 1.
	fastRepeats = 8
	fastWithin  = 10 * time.Second
	// Below shortestBackOff, the gap between two writes is mostly the time that they take.
	shortestBackOff = time.Second
	// startPatience is how long a loop may go on before it is reported, where the view is yet to start.
	startPatience = 30 * time.Second
)

var hashSeed = maphash.MakeSeed()

// observation is an accepted write.
type observation struct {
	*Accepted
	at time.Time
	// left is the object as a write whose count was corrected has left it. It may be nil.
	left *rewrite.Object
	// restarted is when one of the caller's informers last started.
	restarted time.Time
}

// result is what a write has left. For a count it goes by the spec and the pod counters, since a PUT that drops
// the Deployment controller's annotation makes a new version each time.
type result struct {
	// uid is empty for a create, since a caller may loop by deleting the workload and making it again.
	uid      string
	live     int64
	counters asked.Counters
	// digest is of the spec, or else of the version that the write found.
	digest uint64
}

func (o observation) result() result {
	if o.left == nil || o.left.Value("spec") == nil {
		return result{digest: maphash.String(hashSeed, o.Plan.Version)}
	}
	d := o.Plan.Decision
	return result{d.Object.UID, d.Live, asked.ReadCounters(o.left), maphash.Bytes(hashSeed, o.left.Value("spec"))}
}

// loop tells from one caller's writes to one object whether it is stuck on the count, or on a kept field.
type loop struct {
	rounds  rounds
	repeats repeats
}

// observe returns whether the view is to start, and the finding that follows from the write, if any.
// A caller that is stuck stays so however rarely it writes.
func (l *loop) observe(o observation) (starts bool, f finding.Finding) {
	w, d := o.Write, o.Plan.Decision
	// With no autoscaler, the count is kept only until the view stops.
	keptCount := d.Outcome == finding.Kept && w.Claim != nil
	keptOther := len(d.KeptFields) > 0 || o.Plan.RestoresAnnotation
	partial := d.Outcome == finding.LeftAlone || d.Outcome == "" && !w.StatesAll()
	switch {
	case w.Status || d.Outcome == finding.Unguarded && w.Enforced():
		return false, nil
	case !keptCount && !keptOther && partial && o.at.Sub(l.repeats.at) < longestRound:
		return false, nil
	case !keptCount && !keptOther || d.Audit:
		l.repeats = repeats{}
		return false, finding.Resolved{Kind: finding.Stuck, Subject: w.StuckSubject()}
	}

	left := o.result()
	looping := l.repeats.add(left, o.at)
	statesCount := keptCount && d.Asked.Stated && d.Asked.Value > 0
	proven := statesCount && l.rounds.add(left, o.at, o.restarted)
	isAuto := w.Route.View == policy.ViewAuto && !o.writesBack()
	isStuck := looping
	switch {
	case !statesCount:
	case o.Plan.ShownAfter != 0 || o.Plan.PendingEntry != nil && o.Plan.PendingEntry.Replicas != 0:
		// It may well write its count on each pass, so only a loop that lasts says that the view does not help.
		isStuck = looping && (proven || keptOther)
	case isAuto && w.MayShow() && proven:
		return true, nil
	case isAuto && w.MayShow():
		isStuck = looping && (keptOther || o.at.Sub(l.repeats.loopingSince) > startPatience)
	case isAuto:
		isStuck = looping || proven
	}
	if !isStuck && !o.IsStuck {
		return false, nil
	}
	return false, o.stuck(keptCount)
}

func (o observation) writesBack() bool {
	if o.left == nil || o.Write.Resource.Scale {
		return len(o.Plan.WriteBacks) > 0 // The owners are not known.
	}
	return o.Write.WritesBack(rule.OwnersOf(o.left))
}

// rounds counts the rounds in a row that have left the same result.
type rounds struct {
	result result
	at     time.Time
	count  int
}

// add reports whether the caller has proved to be stuck on the count. A write between two rounds does not matter,
// unless the workload has been scaled or its pods have changed: the caller may be answering that.
func (r *rounds) add(left result, now, restarted time.Time) (proven bool) {
	gap := now.Sub(r.at)
	moved := left.uid != r.result.uid || left.live != r.result.live || left.counters != r.result.counters
	switch {
	case moved, r.at.Before(restarted), gap > longestRound, gap >= shortestRound && left != r.result:
		*r = rounds{result: left, at: now, count: 1}
	case gap >= shortestRound:
		r.at = now
		r.count++
	}
	return r.count >= roundsToStart
}

// repeats follows the pace of the writes that leave the same result as the one before.
type repeats struct {
	result           result
	at, loopingSince time.Time
	// times are those of the latest such writes, in a ring.
	times [fastRepeats]time.Time
	next  int
	// gaps are the last ones between them, the latest first.
	gaps [3]time.Duration
}

// add reports whether the writes look like a loop: they come fast, or each after twice the pause before it.
// A caller on a timer keeps its pace.
func (r *repeats) add(left result, now time.Time) (looping bool) {
	gap, repeated := now.Sub(r.at), left == r.result
	r.result, r.at = left, now
	if !repeated {
		r.gaps, r.loopingSince = [3]time.Duration{}, now
		return false
	}
	r.gaps = [3]time.Duration{gap, r.gaps[0], r.gaps[1]}
	r.times[r.next], r.next = now, (r.next+1)%fastRepeats
	doubles := func(from, to time.Duration) bool { return to > from*17/10 && to < from*24/10 }
	backsOff := r.gaps[2] >= shortestBackOff && doubles(r.gaps[2], r.gaps[1]) && doubles(r.gaps[1], r.gaps[0])
	if !backsOff && now.Sub(r.times[r.next]) > fastWithin {
		r.loopingSince = now
		return false
	}
	return true
}
