package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"replicaguard.io/replicaguard/internal/text"
)

// Verdict says whether an operator still needs the guard.
type Verdict string

// The verdicts.
const (
	StillNeeded  Verdict = "still-needed"
	SafeToRemove Verdict = "safe-to-remove"
	TooEarly     Verdict = "too-early-to-tell"
	// CannotTell is for a caller under view: asked.
	CannotTell Verdict = "cannot-tell"
	// NotGuarded is for a caller that no route matches.
	NotGuarded Verdict = "not-guarded"
)

// DefaultPeriod covers a day's load, and the ten-hour resync that many operators have.
const DefaultPeriod = 24 * time.Hour

// Unreachable is the kind of Problem for a replica whose status could not be read.
const Unreachable = "unreachable"

// blinding are the kinds of problem under which a reset may have gone unseen.
var blinding = []string{Unreachable, "broken-watch", "missing-right"}

// Judge gives each operator its verdict. Safe takes a whole period with no correction, and
// evidence on every workload whose count the operator has set. Silence is no evidence.
func (s *Status) Judge(period time.Duration) {
	s.Period = period.String()
	byCaller := map[string][]Workload{}
	for _, workload := range s.Workloads {
		if !workload.Released {
			byCaller[workload.Caller] = append(byCaller[workload.Caller], workload)
		}
	}
	for i := range s.Operators {
		operator := &s.Operators[i]
		operator.Verdict, operator.Evidence = s.judge(*operator, byCaller[operator.Caller], period)
		if image := s.OperatorImage; image.Previous != "" {
			operator.Evidence += fmt.Sprintf("; its image changed from %s to %s %s", image.Previous, image.Name, text.Ago(image.Since, s.Now))
		}
	}
}

// findings sum up the workloads of one operator.
type findings struct {
	// fought were corrected and have shown no change since. unproven have only ever matched.
	fought, unproven []Workload
	proven           int
	leftAlone        int64
	// autoscaled and kept say what the proven ones are guarded for.
	autoscaled, kept bool
}

func examine(workloads []Workload) (f findings) {
	for _, w := range workloads {
		switch {
		case w.LeftAlone > 0:
			f.proven++
			f.leftAlone += w.LeftAlone
			f.autoscaled, f.kept = f.autoscaled || w.Autoscaler != "", f.kept || w.Autoscaler == ""
		case !w.LastCorrection.IsZero():
			f.fought = append(f.fought, w)
		case !w.LastDoubt.IsZero():
			f.unproven = append(f.unproven, w)
		}
	}
	return f
}

func (f findings) whatWasLeft() string {
	var left []string
	if f.autoscaled {
		left = append(left, "spec.replicas alone after the autoscaler had changed it")
	}
	if f.kept {
		left = append(left, "other managers' fields alone")
	}
	return strings.Join(left, ", or ")
}

func (s *Status) judge(o Operator, workloads []Workload, period time.Duration) (Verdict, string) {
	f, shown := examine(workloads), s.ShownTo(o.Caller)
	switch {
	case !o.Routed:
		return NotGuarded, "no route of the policy matches it, so its writes pass through unseen"
	case o.Requests == 0 && o.Writes == 0:
		return TooEarly, "no request has come from it, so it is not running or bypasses the proxy"
	case o.Viewed:
		return CannotTell, "with view: asked it sees its own replica count, so a fixed operator looks like a broken one; to find out, set view: live and let the autoscaler scale"
	case len(shown) > 0:
		return StillNeeded, s.describeView(shown)
	case len(f.fought) > 0:
		last := slices.MaxFunc(f.fought, func(a, b Workload) int { return a.LastCorrection.Compare(b.LastCorrection) })
		if last.LastCorrection.Before(s.OperatorImage.changed()) {
			return TooEarly, s.describeFight(o, last) + ", under an earlier image; it has to write again after the autoscaler has scaled"
		}
		return StillNeeded, s.describeFight(o, last)
	case len(f.unproven) > 0:
		return TooEarly, fmt.Sprintf("it sets spec.replicas of %s, and may match the autoscaler by chance; "+
			"it has to write again after the autoscaler has scaled", titles(f.unproven))
	case o.Writes == 0:
		return TooEarly, "it has made no guarded write to an autoscaled workload, and silence is no evidence"
	case f.proven == 0:
		return TooEarly, "none of its writes came after an autoscaler had scaled"
	}
	quietSince := slices.MaxFunc([]time.Time{s.Since, o.FirstRequest, o.LastCorrection, o.LastViewed, o.LastForgotten, s.OperatorImage.changed()}, time.Time.Compare)
	quiet := o.Watched.LengthAfter(quietSince)
	evidence := fmt.Sprintf("%s to %s left %s, and none needed correcting in %s",
		text.Count(f.leftAlone, "write"), text.Count(f.proven, "workload"), f.whatWasLeft(), text.Span(quiet))
	if slices.ContainsFunc(s.Problems, func(p Problem) bool { return p.Blinds(o.Caller) }) || !s.Ready {
		return TooEarly, evidence + "; but the guard may have missed some, until it is ready and its problems are fixed"
	}
	if quiet < period {
		return TooEarly, fmt.Sprintf("%s; safe takes %s", evidence, text.Span(period))
	}
	return SafeToRemove, evidence
}

// EventsSubject is the subject of problems with recording Events.
const EventsSubject = "events"

// changed is zero if no other image has been seen.
func (i Image) changed() time.Time {
	if i.Previous == "" {
		return time.Time{}
	}
	return i.Since
}

// Blinds reports whether a reset by the caller may go unseen. It leaves out the rights that a guard can do without.
func (p Problem) Blinds(caller string) bool {
	optional := p.Subject == EventsSubject || strings.HasPrefix(p.Subject, "customresourcedefinitions")
	return !optional && (p.Caller == "" || p.Caller == caller) && slices.Contains(blinding, p.Kind)
}

// describeView also says how a fixed operator comes to light.
// One that is shown its own count looks like a broken one.
func (s *Status) describeView(shown []Workload) string {
	evidence := "it was stuck on the replica count of " + titles(shown) + ", so it is shown its own"
	if s.OperatorImage.Name != "" {
		return evidence + " until its image changes"
	}
	return evidence + "; after you upgrade it, run: " + RemoveAnnotation(shown)
}

func (s *Status) describeFight(o Operator, last Workload) string {
	var counts []string
	if o.Corrected > 0 {
		counts = append(counts, text.Count(o.Corrected, "write")+" corrected")
	}
	if o.WouldHaveCorrected > 0 {
		counts = append(counts, text.Count(o.WouldHaveCorrected, "write")+" would have been corrected (audit mode)")
	}
	return fmt.Sprintf("%s, the last to %s %s", strings.Join(counts, " and "), last.Title(), text.Ago(last.LastCorrection, s.Now))
}

// Title names the workload as kubectl would.
func (w Workload) Title() string { return strings.ToLower(cmp.Or(w.Kind, w.Resource)) + "/" + w.Name }

func titles(workloads []Workload) string {
	if len(workloads) == 1 {
		return workloads[0].Title()
	}
	return fmt.Sprintf("%s and %d more", workloads[0].Title(), len(workloads)-1)
}

// InDoubt reports whether the row speaks against removing the guard, so that dropping it must not go unnoticed.
func (w Workload) InDoubt() bool { return w.LeftAlone == 0 && !w.LastDoubt.IsZero() }
