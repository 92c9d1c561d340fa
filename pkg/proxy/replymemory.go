package proxy

import (
	"context"
	"time"

	"replicaguard.io/replicaguard/internal/serve/budget"
)

// replyShare is what the objects in one caller's replies may hold in each of replySteps.
const replyShare = 2 * largeReadCost

// replyPatience is how long a caller may take over one object before its other replies cease to wait for that.
const replyPatience = 5 * time.Second

// replySteps are the reservations that an object in a reply needs as it grows, since its size is not known until
// it is whole. Each has a share of its own, so that replies which wait for the next cannot hold each other up.
var replySteps = []struct {
	above, cost int
	share       string
}{
	// Below this, a thousand watches that all get one event stay within the budget.
	{above: 16 << 10, cost: 1 << 20, share: "replies to "},
	{above: 256 << 10, cost: largeReadCost, share: "large replies to "},
}

// replyMemory is the reply.Memory of one request.
type replyMemory struct {
	ctx      context.Context
	exchange *exchange
	// steps counts those of replySteps that are reserved.
	steps    int
	releases []func()
}

func (m *replyMemory) share(step int) budget.Share {
	return budget.Share{Name: replySteps[step].share + m.exchange.Caller, Limit: replyShare}
}

func (m *replyMemory) Grow(size int) error {
	for ; m.steps < len(replySteps) && size > replySteps[m.steps].above; m.steps++ {
		release := m.exchange.hold.Await(m.ctx, int64(replySteps[m.steps].cost), m.share(m.steps))
		if release == nil {
			return errNoRoom
		}
		m.releases = append(m.releases, release)
	}
	return nil
}

// Hold swaps the reservations for what the object really takes.
func (m *replyMemory) Hold(size int) {
	reserved := m.releases
	m.steps, m.releases = 0, nil
	if size > replySteps[0].above {
		hold := m.exchange.hold
		inShare := hold.Charge(int64(size), m.share(0))
		// Outside the share, the budget cuts a stalled reply when it runs short.
		stalled := make(chan func(), 1)
		timer := time.AfterFunc(replyPatience, func() {
			inShare()
			stalled <- hold.Charge(int64(size))
		})
		m.releases = append(m.releases, func() {
			if timer.Stop() {
				inShare()
			} else {
				(<-stalled)()
			}
		})
	}
	for _, release := range reserved {
		release()
	}
}
