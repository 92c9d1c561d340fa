package budget

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestTheLongestStalledMakeRoom(t *testing.T) {
	b := New(10)
	var cut []string
	stalled := func(name string) *Hold {
		h := b.Hold()
		h.Charge(3)
		h.Stall(func() { cut = append(cut, name) })
		return h
	}
	resumed, first, second := stalled("resumed"), stalled("first"), stalled("second")
	resumed.Resume()

	require.NotNil(t, b.Hold().Take(4))
	assert.Equal(t, []string{"first"}, cut)
	assert.True(t, first.WasCut())
	assert.Nil(t, first.Take(0), "a request that was cut gets no more")
	assert.Nil(t, second.Take(1), "none is cut for its own sake")
	assert.False(t, second.WasCut())
}

func TestAGracePeriodPutsOthersFirstUntilItEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(3)
		var cut []string
		stall := func(name string, grace time.Duration) {
			h := b.Hold()
			h.Charge(1)
			h.StallWithGrace(grace, func() { cut = append(cut, name) })
		}
		stall("past its grace", time.Second)
		stall("within its grace", time.Minute)
		<-time.After(2 * time.Second)
		stall("with none", 0)

		require.NotNil(t, b.Hold().Take(3))
		assert.Equal(t, []string{"past its grace", "with none", "within its grace"}, cut)
	})
}

func TestAFullShareCutsNothing(t *testing.T) {
	b, share := New(10), Share{"a", 5}
	h := b.Hold()
	release := h.Take(5, share)
	h.Stall(func() { t.Error("cut") })

	assert.Nil(t, b.Hold().Take(6, share))
	assert.NotNil(t, b.Hold().Take(5, Share{"b", 5}))
	release()
	assert.NotNil(t, b.Hold().Take(5, share))
}

func TestAwaitEndsWithRoomOrWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(1)
		holder := b.Hold()
		holder.Charge(1)
		ctx, cancel := context.WithCancel(t.Context())
		got := make(chan bool)
		for range 2 {
			go func() { got <- b.Hold().Await(ctx, 1) != nil }()
		}
		synctest.Wait()
		holder.Close()
		assert.True(t, <-got)
		cancel()
		assert.False(t, <-got)
	})
}

func TestTakesStayWithinTheLimitsAndAllComesBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		b, share := New(20), Share{"a", 8}
		holds := []*Hold{b.Hold(), b.Hold(), b.Hold()}
		hold := func(t *rapid.T) *Hold { return rapid.SampledFrom(holds).Draw(t, "hold") }
		releases := []func(){func() {}}
		t.Repeat(map[string]func(*rapid.T){
			"take": func(t *rapid.T) {
				shares := rapid.SampledFrom([][]Share{nil, {share}}).Draw(t, "shares")
				if release := hold(t).Take(rapid.Int64Range(0, 9).Draw(t, "size"), shares...); release != nil {
					releases = append(releases, release)
				}
			},
			"release": func(t *rapid.T) { releases[rapid.IntRange(0, len(releases)-1).Draw(t, "which")]() },
			"stall":   func(t *rapid.T) { hold(t).Stall(func() {}) },
			"resume":  func(t *rapid.T) { hold(t).Resume() },
			"replace": func(t *rapid.T) { hold(t).Close(); holds = append(holds, b.Hold()) },
			"": func(t *rapid.T) {
				require.LessOrEqual(t, b.used, b.limit)
				require.LessOrEqual(t, b.byShare[share.Name], share.Limit)
			},
		})
		for _, h := range holds {
			h.Close()
		}
		require.Zero(t, b.used)
		require.Empty(t, b.byShare)
		require.Zero(t, b.stalled.Len())
	})
}
