package evidence

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"replicaguard.io/replicaguard/internal/asked"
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

// Judge gives each operator its verdict. Safe takes a whole period with no correction, and
// evidence on every workload whose count the operator has set. Silence is no evidence.
func (s *Status) Judge(period time.Duration) {
	s.Period = period.String()
	for i := range s.Operators {
		o := &s.Operators[i]
		o.Verdict, o.Evidence = s.judge(*o, period)
		if image := s.OperatorImage; image.Previous != "" {
			o.Evidence += fmt.Sprintf("; its image changed from %s to %s %s",
				image.Previous, image.Name, text.Ago(image.Since, s.Now))
		}
	}
}

func (s *Status) judge(o Operator, period time.Duration) (Verdict, string) {
	// A workload is corrected if no fix was seen since its last correction. It is unproven if the operator's count
	// has only ever matched the live one.
	var proven, corrected, unproven []Workload
	for _, w := range s.Workloads {
		switch {
		case w.Caller != o.Caller || w.Released:
		case w.LeftAlone > 0:
			proven = append(proven, w)
		case !w.LastCorrection.IsZero():
			corrected = append(corrected, w)
		case !w.LastDoubt.IsZero():
			unproven = append(unproven, w)
		}
	}
	shown := s.ShownTo(o.Caller)
	switch {
	case !o.Routed:
		return NotGuarded, "no route of the policy matches it, so its writes pass through unseen"
	case o.Requests == 0 && o.Writes == 0:
		return TooEarly, "no request has come from it, so it is not running or bypasses the proxy"
	case o.Viewed:
		return CannotTell, "with view: asked it sees its own replica count, so a fixed operator looks like a " +
			"broken one; to find out, set view: live and let the autoscaler scale"
	case len(shown) > 0:
		return StillNeeded, s.describeView(shown)
	case len(corrected) > 0:
		return s.judgeCorrected(o, corrected)
	case len(unproven) > 0:
		return TooEarly, fmt.Sprintf("it sets spec.replicas of %s, and may match the autoscaler by chance; "+
			"it has to write again after the autoscaler has scaled", titles(unproven))
	case o.Writes == 0:
		return TooEarly, "it has made no guarded write to an autoscaled workload, and silence is no evidence"
	case len(proven) == 0:
		return TooEarly, "none of its writes came after an autoscaler had scaled"
	}
	return s.judgeProven(o, proven, period)
}

func (s *Status) judgeCorrected(o Operator, corrected []Workload) (Verdict, string) {
	var counts []string
	if o.Corrected > 0 {
		counts = append(counts, text.Count(o.Corrected, "write")+" corrected")
	}
	if o.WouldHaveCorrected > 0 {
		counts = append(counts, text.Count(o.WouldHaveCorrected, "write")+" would have been corrected (audit mode)")
	}
	last := slices.MaxFunc(corrected, func(a, b Workload) int { return a.LastCorrection.Compare(b.LastCorrection) })
	evidence := fmt.Sprintf("%s, the last to %s %s",
		strings.Join(counts, " and "), last.Title(), text.Ago(last.LastCorrection, s.Now))
	if last.LastCorrection.Before(s.OperatorImage.changed()) {
		return TooEarly, evidence + ", under an earlier image; it has to write again after the autoscaler has scaled"
	}
	return StillNeeded, evidence
}

func (s *Status) judgeProven(o Operator, proven []Workload, period time.Duration) (Verdict, string) {
	var writes int64
	for _, w := range proven {
		writes += w.LeftAlone
	}
	var left []string
	if slices.ContainsFunc(proven, func(w Workload) bool { return w.Autoscaler != "" }) {
		left = append(left, "spec.replicas alone after the autoscaler had changed it")
	}
	if slices.ContainsFunc(proven, func(w Workload) bool { return w.Autoscaler == "" }) {
		left = append(left, "other managers' fields alone")
	}
	restarts := []time.Time{
		s.Since, s.OperatorImage.changed(), o.FirstRequest, o.LastCorrection, o.LastViewed, o.LastForgotten,
	}
	quiet := o.Watched.LengthAfter(slices.MaxFunc(restarts, time.Time.Compare))
	evidence := fmt.Sprintf("%s to %s left %s, and none needed correcting in %s",
		text.Count(writes, "write"), text.Count(len(proven), "workload"), strings.Join(left, ", or "), text.Span(quiet))
	if slices.ContainsFunc(s.Problems, func(p Problem) bool { return p.Blinds(o.Caller) }) || !s.Ready {
		return TooEarly, evidence + "; but the guard may have missed some, until it is ready and its problems are fixed"
	}
	if quiet < period {
		return TooEarly, fmt.Sprintf("%s; safe takes %s", evidence, text.Span(period))
	}
	return SafeToRemove, evidence
}

// changed is zero if no other image has been seen.
func (i Image) changed() time.Time {
	if i.Previous == "" {
		return time.Time{}
	}
	return i.Since
}

// describeView also says how a fixed operator can be recognized.
// One that is shown its own count looks like a broken one.
func (s *Status) describeView(shown []Workload) string {
	evidence := "it was stuck on the replica count of " + titles(shown) + ", so it is shown its own"
	if s.OperatorImage.Name != "" {
		return evidence + " until its image changes"
	}
	return evidence + "; after you upgrade it, run: " + RemoveAnnotation(shown)
}

// Title names the workload as kubectl would.
func (w Workload) Title() string { return strings.ToLower(cmp.Or(w.Kind, w.Resource)) + "/" + w.Name }

func titles(workloads []Workload) string {
	if len(workloads) == 1 {
		return workloads[0].Title()
	}
	return fmt.Sprintf("%s and %d more", workloads[0].Title(), len(workloads)-1)
}

// ShownTo returns the workloads of which the caller is shown its own count.
func (s *Status) ShownTo(caller string) (shown []Workload) {
	for _, w := range s.Workloads {
		if w.Caller == caller && w.Shown != nil {
			shown = append(shown, w)
		}
	}
	return shown
}

// maxNamed keeps a command short.
const maxNamed = 5

// RemoveAnnotation returns one command line that takes the annotation off the workloads.
// For many, or where none is known, it goes through all namespaces.
func RemoveAnnotation(workloads []Workload) string {
	resources := map[string]bool{}
	var commands []string
	for _, w := range workloads {
		resource := schema.GroupResource{Group: w.Group, Resource: w.Resource}.String()
		resources[resource] = true
		commands = append(commands, annotate(resource, w.Name, "-n", w.Namespace))
	}
	if len(workloads) == 0 {
		resources["deployments"] = true
	} else if len(workloads) <= maxNamed {
		return strings.Join(commands, " && ")
	}
	return annotate(strings.Join(slices.Sorted(maps.Keys(resources)), ","), "--all", "-A")
}

// annotate quotes its arguments, since an operator can edit the record that they may come from.
func annotate(objects ...string) string {
	return text.Command(slices.Concat([]string{"kubectl", "annotate"}, objects, []string{asked.Key + "-"})...)
}
