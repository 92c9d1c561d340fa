package evidence

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"pgregory.net/rapid"
)

func TestSpansCountEachMomentOnceAndNeverTooLate(t *testing.T) {
	at := func(second int) time.Time { return time.Unix(int64(second), 0) }
	rapid.Check(t, func(t *rapid.T) {
		var spans Spans
		watched, from := map[int]bool{}, 0
		for range rapid.IntRange(1, 3*maxSpans).Draw(t, "spans") {
			from += rapid.IntRange(0, 9).Draw(t, "step")
			to := from + rapid.IntRange(0, 5).Draw(t, "length")
			spans = spans.With(Span{at(from), at(to)})
			for second := from; second < to; second++ {
				watched[second] = true
			}
		}
		moment, after := rapid.IntRange(0, from).Draw(t, "moment"), 0
		for second := range watched {
			if second >= moment {
				after++
			}
		}
		assert.LessOrEqual(t, len(spans), maxSpans)
		assert.Equal(t, time.Duration(len(watched))*time.Second, spans.LengthAfter(at(0)))
		assert.LessOrEqual(t, spans.LengthAfter(at(moment)), time.Duration(after)*time.Second)
	})
}
