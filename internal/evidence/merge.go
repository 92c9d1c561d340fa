package evidence

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"replicaguard.io/replicaguard/internal/policy"
)

// Merge adds up the replicas of one guard, past and present. Where one has no record, the history
// of all starts when its own does, since what its predecessor saw is lost.
func Merge(replicas ...Status) Status {
	merged := Status{Ready: len(replicas) > 0, OperatorImage: latestImage(replicas)}
	var versions []string
	var unrecorded time.Time
	for i, replica := range replicas {
		versions = append(versions, replica.Version)
		merged.Ready = merged.Ready && replica.Ready
		merged.Since, merged.Now = earlier(merged.Since, replica.Since), later(merged.Now, replica.Now)
		if replica.Record == "" {
			unrecorded = later(unrecorded, replica.Since)
		}
		merged.Record, merged.Unseen = cmp.Or(merged.Record, replica.Record), later(merged.Unseen, replica.Unseen)
		merged.Requests += replica.Requests
		merged.Forgotten += replica.Forgotten
		merged.Operators = append(merged.Operators, replica.Operators...)
		merged.Processes = append(merged.Processes, replica.Processes...)
		merged.Switches = append(merged.Switches, replica.Switches...)
		unseen := unseenByAny(slices.Concat(replicas[:i], replicas[i+1:]))
		for _, workload := range replica.Workloads {
			if name := replica.OperatorImage.Name; name != "" && name != merged.OperatorImage.Name {
				// That another release left the count alone says nothing of this one.
				workload = workload.withoutEvidence()
			}
			merged.Workloads = append(merged.Workloads, workload.withEvidenceAfter(unseen))
		}
		merged.Problems = append(merged.Problems, replica.Problems...)
	}
	slices.Sort(versions)
	merged.Version, merged.Since = strings.Join(slices.Compact(versions), ", "), later(merged.Since, unrecorded)
	merged.Operators = fold(merged.Operators, func(o Operator) string { return o.Caller }, mergeOperators)
	merged.Workloads = fold(merged.Workloads, func(w Workload) Key { return w.Key }, mergeWorkloads)
	merged.Problems = fold(merged.Problems, func(p Problem) string { return p.Kind + " " + p.Subject }, mergeProblems)
	merged.Switches = fold(merged.Switches, func(s policy.ModeOverride) string { return s.Caller },
		func(first, _ policy.ModeOverride) policy.ModeOverride { return first })
	merged.sort()
	return merged
}

// unseenByAny is the last moment at which one of the replicas may have lost a write.
func unseenByAny(replicas []Status) (unseen time.Time) {
	for _, replica := range replicas {
		unseen = later(unseen, replica.Unseen)
		if replica.Record == "" {
			unseen = later(unseen, replica.Since)
		}
	}
	return unseen
}

func latestImage(replicas []Status) (latest Image) {
	byAge := func(a, b Status) int { return a.OperatorImage.Since.Compare(b.OperatorImage.Since) }
	for _, replica := range slices.SortedFunc(slices.Values(replicas), byAge) {
		if image := replica.OperatorImage; image.Name != "" && image.Name != latest.Name {
			image.Previous = cmp.Or(latest.Name, image.Previous)
			latest = image
		}
	}
	return latest
}

// fold merges the items that have the same key.
func fold[T any, K comparable](items []T, key func(T) K, merge func(a, b T) T) []T {
	folded, index := []T{}, map[K]int{}
	for _, item := range items {
		if i, seen := index[key(item)]; seen {
			folded[i] = merge(folded[i], item)
		} else {
			index[key(item)] = len(folded)
			folded = append(folded, item)
		}
	}
	return folded
}

func (t Tally) plus(other Tally) Tally {
	return Tally{
		Writes:             t.Writes + other.Writes,
		Corrected:          t.Corrected + other.Corrected,
		WouldHaveCorrected: t.WouldHaveCorrected + other.WouldHaveCorrected,
		LastCorrection:     later(t.LastCorrection, other.LastCorrection),
	}
}

func mergeOperators(a, b Operator) Operator {
	return Operator{
		Caller:        a.Caller,
		Routed:        a.Routed || b.Routed,
		Requests:      a.Requests + b.Requests,
		FirstRequest:  earlier(a.FirstRequest, b.FirstRequest),
		LastRequest:   later(a.LastRequest, b.LastRequest),
		Mode:          cmp.Or(a.Mode, b.Mode),
		Watched:       a.Watched.With(b.Watched...),
		Tally:         a.plus(b.Tally),
		Viewed:        a.Viewed || b.Viewed,
		LastViewed:    later(a.LastViewed, b.LastViewed),
		LastForgotten: later(a.LastForgotten, b.LastForgotten),
	}
}

// withEvidenceAfter drops evidence that began before something that its replica did not see. The
// count may agree only because another replica wrote it back, or let the operator win in audit mode.
func (w Workload) withEvidenceAfter(unseen time.Time) Workload {
	if w.EvidenceFrom.Before(unseen) {
		return w.withoutEvidence()
	}
	return w
}

func (w Workload) withoutEvidence() Workload {
	w.LeftAlone, w.LastLeftAlone, w.EvidenceFrom = 0, time.Time{}, time.Time{}
	return w
}

func mergeWorkloads(a, b Workload) Workload {
	a, b = a.withEvidenceAfter(b.LastDoubt), b.withEvidenceAfter(a.LastDoubt)
	if b.LastWrite.After(a.LastWrite) {
		a, b = b, a
	}
	merged := a
	if b.LastCorrection.After(a.LastCorrection) {
		merged.Asked, merged.Kept, merged.Fields, merged.KeptFor = b.Asked, b.Kept, b.Fields, b.KeptFor
	}
	if b.Trace.At.After(a.Trace.At) {
		merged.Trace = b.Trace
	}
	merged.Kind, merged.Mode, merged.Shown = cmp.Or(a.Kind, b.Kind), cmp.Or(a.Mode, b.Mode), cmp.Or(a.Shown, b.Shown)
	merged.Tally, merged.WroteBack = a.plus(b.Tally), a.WroteBack+b.WroteBack
	merged.LastDoubt, merged.LastLeftAlone = later(a.LastDoubt, b.LastDoubt), later(a.LastLeftAlone, b.LastLeftAlone)
	merged.LeftAlone, merged.EvidenceFrom = a.LeftAlone+b.LeftAlone, later(a.EvidenceFrom, b.EvidenceFrom)
	return merged
}

func mergeProblems(a, b Problem) Problem {
	if b.Last.After(a.Last) {
		a, b = b, a
	}
	a.Count, a.First = a.Count+b.Count, earlier(a.First, b.First)
	return a
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// earlier ignores a zero time, which means never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
