package evidence

import (
	"slices"
	"time"
)

const maxSpans = 10

// Span is a stretch of time.
type Span struct {
	From time.Time `json:"from"`
	To   time.Time `json:"to"`
}

// Spans are in order, and do not overlap.
type Spans []Span

// With returns the time that is in s or in more. Past a limit the oldest spans become one of the
// same length, which starts with the first: so no time comes to count as more recent than it is.
func (s Spans) With(more ...Span) Spans {
	var joined Spans
	all := slices.Concat(s, more)
	slices.SortFunc(all, func(a, b Span) int { return a.From.Compare(b.From) })
	for _, span := range all {
		if last := len(joined) - 1; last >= 0 && !span.From.After(joined[last].To) {
			joined[last].To = later(joined[last].To, span.To)
		} else {
			joined = append(joined, span)
		}
	}
	for ; len(joined) > maxSpans; joined = joined[1:] {
		joined[1] = Span{joined[0].From, joined[0].To.Add(joined[1].To.Sub(joined[1].From))}
	}
	return joined
}

// LengthAfter adds up the time after a moment.
func (s Spans) LengthAfter(moment time.Time) (length time.Duration) {
	for _, span := range s {
		length += max(span.To.Sub(later(span.From, moment)), 0)
	}
	return length
}
