package scan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"replicaguard.io/replicaguard/internal/text"
)

const (
	// clockSlack covers timestamps in whole seconds, from two clocks.
	clockSlack = 2 * time.Second
	// An HPA undoes a reset within quickRepair, unless it waits to scale down, as KEDA does too.
	quickRepair, slowRepair = time.Minute, 10 * time.Minute
)

// undoneResets are resets that Events show, and that the autoscaler has undone.
type undoneResets struct {
	count int64
	// The last recorded reset came between notBefore and notAfter.
	notBefore, notAfter time.Time
	// complete says that no Event that would explain them can have been dropped or have expired.
	complete    bool
	description string
}

// judgeEvents raises the state of a workload whose Events show resets. Controllers drop Events and the server
// expires them, so they count for little unless managedFields has a write at the same time.
func (w *Workload) judgeEvents(logs *eventLogs, now time.Time) {
	if w.State == Unknown {
		return
	}
	for _, r := range slices.Concat(w.foreignScaleDowns(logs), w.repeatedRescales(logs, now)) {
		if w.State == Fight || now.Sub(r.notAfter) > eventLifetime {
			continue
		}
		culprit, wroteSince := w.writeBehind(r, w.last.specWrites)
		evidence := fmt.Sprintf("Events show %s, the last %s", r.description, text.Ago(r.notAfter, now))
		switch {
		case culprit != nil && (r.count > 1 || r.complete && w.State != Suspect):
			w.State, w.Evidence = Suspect, evidence+"; "+culprit.Manager+" wrote the workload at that time"
			if r.count > 1 {
				w.State = Fight
			}
			w.addWriter(culprit.Manager)
			w.culprit, w.EventResets = *culprit, r.count
		case culprit == nil && !wroteSince && r.complete && r.count > 1 && w.State != Suspect:
			w.State = Suspect
			w.Evidence = evidence + "; no field manager is left of those writes, as after kubectl scale"
			w.culprit, w.EventResets = managerWrite{at: r.notAfter}, r.count
			// It stays a suspect, since some tools annotate a workload whenever it changes.
			if annotator, _ := w.writeBehind(r, w.last.metadataWrites); annotator != nil {
				w.Evidence = evidence + "; " + annotator.Manager + " wrote the workload's metadata at that time"
				w.addWriter(annotator.Manager)
				w.culprit = *annotator
			}
		}
	}
}

// writeBehind finds the write that made the resets. A reset moves the time of its manager's entry, which stays when
// the autoscaler takes the field back. wroteSince says that a manager has written later, and reset nothing.
func (w *Workload) writeBehind(r undoneResets, writes []managerWrite) (culprit *managerWrite, wroteSince bool) {
	lastScale := w.lastScale()
	for i, candidate := range writes {
		at := candidate.at
		// Where Events are being dropped, the HPA's status still has its last scale.
		matches := within(at, r.notBefore, r.notAfter.Add(clockSlack)) ||
			!r.complete && within(at, lastScale.Add(-quickRepair), lastScale)
		if matches && at.After(w.last.created) && (culprit == nil || at.After(culprit.at)) {
			culprit = &writes[i]
		}
		wroteSince = wroteSince || at.After(r.notAfter.Add(clockSlack))
	}
	return culprit, wroteSince
}

// foreignScaleDowns finds sizes that a Deployment went down to, and that no autoscaler chose. A rollout
// scales down only old ReplicaSets, and while it lasts no ReplicaSet has the Deployment's size.
func (w *Workload) foreignScaleDowns(logs *eventLogs) (found []undoneResets) {
	var rolloutEnd, lastRescale time.Time
	for _, e := range logs.own.events {
		if e.replicaSet != w.last.replicaSet {
			rolloutEnd = later(rolloutEnd, e.last)
		}
	}
	for _, e := range logs.autoscalers.events {
		lastRescale = later(lastRescale, e.last)
	}
	downs := bySize(logs.own.events, func(e scaleEvent) bool {
		return e.down && e.size > 0 && !e.combined && e.first.After(rolloutEnd)
	})
	for _, down := range downs {
		r := undoneResets{
			count: down.times, notBefore: down.last.Add(-clockSlack), notAfter: down.last,
			complete: !logs.own.incomplete && !logs.autoscalers.incomplete,
		}
		for _, e := range logs.autoscalers.events {
			if e.size == down.size && r.complete {
				r.count -= e.times
			} else if e.size == down.size || e.combined && w.inRange(down.size) {
				r.count = 0
			}
		}
		// Without a rescale since, it may be from before there was an autoscaler.
		existed := func(a listedAutoscaler) bool { return !a.created.After(down.first) }
		if r.count > 0 && !lastRescale.Before(down.first) && slices.ContainsFunc(w.autoscalers, existed) {
			r.description = fmt.Sprintf("%s to %d that the autoscaler did not make",
				text.Count(r.count, "scale-down"), down.size)
			found = append(found, r)
		}
	}
	return found
}

// repeatedRescales finds sizes that the autoscalers chose twice in a row. They never scale a workload to the
// size that it has, so someone else changed it in between.
func (w *Workload) repeatedRescales(logs *eventLogs, now time.Time) (found []undoneResets) {
	// Operators go to 0 and back on purpose.
	parked := *w.last.count == 0 || slices.ContainsFunc(logs.own.events, func(e scaleEvent) bool {
		return e.size == 0 && e.replicaSet == w.last.replicaSet
	})
	for _, same := range bySize(logs.autoscalers.events, func(e scaleEvent) bool { return !e.combined }) {
		var between int64
		for _, e := range logs.autoscalers.events {
			if (e.size != same.size || e.combined) && !e.last.Before(same.first) && !e.first.After(same.last) {
				between += e.times
			}
		}
		repair := slowRepair
		if same.outOfRange {
			repair = quickRepair
		}
		r := undoneResets{
			count:     same.times - 1 - between,
			notBefore: later(same.first, same.last.Add(-repair)), notAfter: same.last,
			complete: !logs.autoscalers.incomplete && now.Sub(same.first) < eventLifetime,
		}
		if r.count < 1 || parked && same.size > 0 || same.first.Before(w.last.created) {
			continue
		}
		// A daily peak also repeats one size, once the Events of the night have expired.
		frequent := same.last.Sub(same.first)/time.Duration(same.times-1) <= slowRepair
		if r.complete || between == 0 && (same.outOfRange || frequent) {
			r.description = fmt.Sprintf("%s that the autoscaler undid by scaling to %d again",
				text.Count(r.count, "reset"), same.size)
			found = append(found, r)
		}
	}
	return found
}

// bySize adds up the chosen Events of each size, the smallest first.
func bySize(events []scaleEvent, chosen func(scaleEvent) bool) (sums []scaleEvent) {
	for _, e := range events {
		if !chosen(e) {
			continue
		}
		i := slices.IndexFunc(sums, func(sum scaleEvent) bool { return sum.size == e.size })
		if i < 0 {
			sums = append(sums, e)
			continue
		}
		sum := &sums[i]
		sum.times += e.times
		sum.last, sum.outOfRange = later(sum.last, e.last), sum.outOfRange && e.outOfRange
		if e.first.Before(sum.first) {
			sum.first = e.first
		}
	}
	slices.SortFunc(sums, func(a, b scaleEvent) int { return cmp.Compare(a.size, b.size) })
	return sums
}

func within(moment, from, to time.Time) bool { return !moment.Before(from) && !moment.After(to) }

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
