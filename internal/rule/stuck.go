package rule

import (
	"fmt"
	"time"

	"replicaguard.io/replicaguard/internal/asked"
	"replicaguard.io/replicaguard/internal/decision"
)

const (
	// A controller that requeues makes 11 writes in its first 10 s, before it has backed off far. A resync timer makes 1.
	stuckRepeats = 8
	stuckWithin  = 10 * time.Second
	// Below shortestBackOff, the gap between two writes is mostly the time that they take.
	shortestBackOff = time.Second
	// longestBackOff is well above controller-runtime's 1000 s.
	longestBackOff = 30 * time.Minute
)

// Repeats tells from one caller's writes to one workload whether it is stuck on the count, or on a kept field.
//
// A corrected write that changes nothing else leaves the object's version as it is, so the next finds the same one.
type Repeats struct {
	version  string
	lastKept time.Time
	// times are those of the latest such writes, in a ring.
	times [stuckRepeats]time.Time
	next  int
	// gaps are the last ones between writes that found the same version, the latest first.
	gaps [3]time.Duration
}

// Observe takes in an accepted write, and returns the finding that follows from it, if any.
// A caller that is stuck stays so however rarely it writes.
func (r *Repeats) Observe(w *Write, p Plan, isStuck bool, now time.Time) decision.Finding {
	d := p.Decision
	// With the view on, a write that states the shown count is no sign of a loop. A count of 0 is never shown.
	keptCount := d.Outcome == decision.Kept && (!d.Viewed || d.Asked.Value == 0)
	kept := keptCount || len(d.KeptFields) > 0 || p.putNoteBack
	partial := d.Outcome == decision.LeftAlone && !d.Viewed || d.Outcome == "" && !w.statesAll()
	switch {
	case d.DryRun || w.Status || d.Outcome == decision.Unguarded && w.Enforced():
		return nil
	case !kept && partial && now.Sub(r.lastKept) < longestBackOff:
		return nil
	case !kept || d.Audit:
		*r = Repeats{}
		return decision.Resolved{Kind: decision.Stuck, Subject: StuckSubject(w)}
	}
	if looping := r.add(p.Version, now); !looping && !isStuck {
		return nil
	}
	var what, cure string
	switch {
	case keptCount && d.Asked.Value == 0:
		what, cure = fmt.Sprintf("spec.replicas, which %s has set to %d", d.Autoscaler, d.Live), "set zero: auto on its route, so that it may scale to 0"
	case keptCount:
		what, cure = fmt.Sprintf("spec.replicas, which %s has set to %d", d.Autoscaler, d.Live), "set view: asked on its route (--view asked), or writeBack if it counts pods itself"
	case len(d.KeptFields) > 0:
		what, cure = d.DescribeKept(), "set the operator to ask for the kept value or to leave the field out, or take the field out of the keep rule"
	default:
		what, cure = "the annotation "+asked.Key, "set view: asked, which hides that on workloads, or take managers out of the keep rule"
	}
	if keptCount && len(d.KeptFields) > 0 {
		what += ", and in " + d.DescribeKept()
	}
	return decision.Problem{Kind: decision.Stuck, Subject: StuckSubject(w), Object: d.Object, Caller: new(w.Caller), Message: fmt.Sprintf(
		"%s: %s keeps sending writes that differ only in %s. It is looping or stuck, and may not finish a release; %s", d.Object, Who(w.Caller), what, cure)}
}

// add reports whether the writes look like a loop: they come fast, or each after twice the pause before it.
// A caller that only answers events finds a new version each time, and one on a timer keeps its pace.
func (r *Repeats) add(version string, now time.Time) (looping bool) {
	gap, repeated := now.Sub(r.lastKept), version == r.version
	if r.version, r.lastKept = version, now; !repeated {
		r.gaps = [3]time.Duration{}
		return false
	}
	r.gaps = [3]time.Duration{gap, r.gaps[0], r.gaps[1]}
	r.times[r.next], r.next = now, (r.next+1)%stuckRepeats
	doubles := func(from, to time.Duration) bool { return to > from*17/10 && to < from*24/10 }
	return now.Sub(r.times[r.next]) <= stuckWithin || r.gaps[2] >= shortestBackOff && doubles(r.gaps[2], r.gaps[1]) && doubles(r.gaps[1], r.gaps[0])
}

// PutsSomethingBack reports whether a write that keeps coming could be a sign of being stuck.
func (p Plan) PutsSomethingBack() bool { return p.Decision.Corrected() || p.putNoteBack }

// StuckSubject identifies the problem that the caller is stuck on the written object.
func StuckSubject(w *Write) string { return w.undecided().Object.String() + " by " + Who(w.Caller) }
