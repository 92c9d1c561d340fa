package proxy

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
	b := newBudget(10)
	var cut []string
	stalled := func(name string) *allocation {
		h := b.newAllocation()
		h.charge(3)
		h.stall(0, func() { cut = append(cut, name) })
		return h
	}
	resumed, first, second := stalled("resumed"), stalled("first"), stalled("second")
	resumed.resume()

	require.NotNil(t, b.newAllocation().tryReserve(4))
	assert.Equal(t, []string{"first"}, cut)
	assert.True(t, first.wasAborted())
	assert.Nil(t, first.tryReserve(0), "a request that was cut gets no more")
	assert.Nil(t, second.tryReserve(1), "none is cut for its own sake")
	assert.False(t, second.wasAborted())
}

func TestAGracePeriodPutsOthersFirstUntilItEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBudget(3)
		var cut []string
		stall := func(name string, grace time.Duration) {
			h := b.newAllocation()
			h.charge(1)
			h.stall(grace, func() { cut = append(cut, name) })
		}
		stall("past its grace", time.Second)
		stall("within its grace", time.Minute)
		<-time.After(2 * time.Second)
		stall("with none", 0)

		require.NotNil(t, b.newAllocation().tryReserve(3))
		assert.Equal(t, []string{"past its grace", "with none", "within its grace"}, cut)
	})
}

func TestAFullQuotaAbortsNothing(t *testing.T) {
	b, share := newBudget(10), quota{"a", 5}
	h := b.newAllocation()
	release := h.tryReserve(5, share)
	h.stall(0, func() { t.Error("cut") })

	assert.Nil(t, b.newAllocation().tryReserve(6, share))
	assert.NotNil(t, b.newAllocation().tryReserve(5, quota{"b", 5}))
	release()
	assert.NotNil(t, b.newAllocation().tryReserve(5, share))
}

func TestReserveEndsWithRoomOrWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBudget(1)
		holder := b.newAllocation()
		holder.charge(1)
		ctx, cancel := context.WithCancel(t.Context())
		got := make(chan bool)
		for range 2 {
			go func() { got <- b.newAllocation().reserve(ctx, 1) != nil }()
		}
		synctest.Wait()
		holder.close()
		assert.True(t, <-got)
		cancel()
		assert.False(t, <-got)
	})
}

func TestReservationsStayWithinTheLimitsAndAllComesBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		b, share := newBudget(20), quota{"a", 8}
		holds := []*allocation{b.newAllocation(), b.newAllocation(), b.newAllocation()}
		hold := func(t *rapid.T) *allocation { return rapid.SampledFrom(holds).Draw(t, "hold") }
		releases := []func(){func() {}}
		t.Repeat(map[string]func(*rapid.T){
			"take": func(t *rapid.T) {
				shares := rapid.SampledFrom([][]quota{nil, {share}}).Draw(t, "shares")
				if release := hold(t).tryReserve(rapid.Int64Range(0, 9).Draw(t, "size"), shares...); release != nil {
					releases = append(releases, release)
				}
			},
			"release": func(t *rapid.T) { releases[rapid.IntRange(0, len(releases)-1).Draw(t, "which")]() },
			"stall":   func(t *rapid.T) { hold(t).stall(0, func() {}) },
			"resume":  func(t *rapid.T) { hold(t).resume() },
			"replace": func(t *rapid.T) { hold(t).close(); holds = append(holds, b.newAllocation()) },
			"": func(t *rapid.T) {
				require.LessOrEqual(t, b.used, b.limit)
				require.LessOrEqual(t, b.byQuota[share.name], share.limit)
			},
		})
		for _, h := range holds {
			h.close()
		}
		require.Zero(t, b.used)
		require.Empty(t, b.byQuota)
		require.Zero(t, b.stalled.Len())
	})
}
