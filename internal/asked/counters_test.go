package asked

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"pgregory.net/rapid"
)

func TestShown(t *testing.T) {
	for name, c := range map[string]struct {
		asked, kept int64
		live, want  Counters
	}{
		"all stays all":             {2, 5, Counters{5, 5, 5, 5}, Counters{2, 2, 2, 2}},
		"a surplus and a shortfall": {2, 5, Counters{6, 5, 4, 4, 2}, Counters{3, 2, 1, 1, 2}},
		"pods that are yet to come": {2, 5, Counters{3, 3, 3, 3, 2}, Counters{1, 1, 1, 1, 1}},
		"none stays none":           {2, 5, Counters{5, 5, 0, 0, 5}, Counters{2, 2, 0, 0, 2}},
		"more asked than kept":      {5, 2, Counters{2, 2, 1, 1, 1}, Counters{5, 5, 1, 1, 4}},
		"1 asked, all ready":        {1, 5, Counters{5, 5, 5, 5}, Counters{1, 1, 1, 1}},
		"1 asked, some not ready":   {1, 5, Counters{5, 5, 4, 4, 1}, Counters{1, 0, 1, 1}},
		"0 kept":                    {2, 0, Counters{1, 1}, Counters{1, 1}},
	} {
		assert.Equal(t, c.want, c.live.Shown(c.asked, c.kept), name)
	}
}

// rollout draws a state that a Deployment's status can have.
func rollout(t *rapid.T) (c Counters, asked, kept int64) {
	asked, kept = rapid.Int64Range(1, 6).Draw(t, "asked"), rapid.Int64Range(1, 6).Draw(t, "kept")
	c[Total] = rapid.Int64Range(0, 9).Draw(t, "total")
	c[updated] = rapid.Int64Range(0, c[Total]).Draw(t, "updated")
	c[ready] = rapid.Int64Range(0, c[Total]).Draw(t, "ready")
	c[available] = rapid.Int64Range(0, c[ready]).Draw(t, "available")
	c[unavailable] = max(c[Total], kept) - c[available]
	return c, asked, kept
}

// finished is what kubectl rollout status waits for.
func finished(c Counters, replicas int64) bool {
	return c[updated] >= replicas && c[Total] <= c[updated] && c[available] >= c[updated]
}

func TestNoRolloutLooksFinishedBeforeItIs(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c, asked, kept := rollout(t)
		shown := c.Shown(asked, kept)
		assert.Equal(t, finished(c, kept), finished(shown, asked), "%v shown as %v", c, shown)
		if c[ready] < kept || c[updated] < kept {
			assert.Less(t, min(shown[ready], shown[updated]), asked, "%v shown as %v", c, shown)
		}
	})
}

func TestNoOutageIsShownThatIsNone(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c, asked, kept := rollout(t)
		shown := c.Shown(asked, kept)
		for _, i := range []int{Total, ready, available} {
			assert.Equal(t, c[i] > 0, shown[i] > 0, "%v shown as %v", c, shown)
		}
		assert.IsNonDecreasing(t, []int64{0, shown[available], shown[ready], shown[Total]})
		assert.LessOrEqual(t, shown[updated], shown[Total])
	})
}
