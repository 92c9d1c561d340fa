package scan

import "slices"

const (
	// One edit that is undone is no fight. Each of the two must have come back for more.
	fightTurns, fightReturns = 3, 2

	mostEarlierValues, mostRivalries = 3, 4
)

// contest is the history of a field that has passed from one manager to another.
type contest struct {
	// pointer is empty until a value of the field has been seen to arrive.
	pointer string
	// earlier are the latest values that one manager has taken from another.
	earlier []digest
	// emptiedBy made the latest removal, and dropper the latest of which the writer is known.
	emptiedBy, dropper string
	rivalries          []*rivalry
}

// rivalry is what two managers have done to each other's values of one field.
type rivalry struct {
	// sides has first the manager that lost the field first.
	sides [2]side
	// returns counts the turns that brought back an earlier value, or dropped one.
	returns int
	// roles is set once it is a fight, and announced is the number of resets that was last reported.
	roles     *roles
	announced int
}

type side struct {
	manager string
	// turns counts how often it changed what the other had left, and drops how often that was a removal.
	turns, drops int
	// seen says that managedFields has shown it to take a turn.
	seen bool
	// value is what it left at its last turn.
	value digest
}

// turn is a change by one manager of what another had left.
type turn struct {
	change
	// guessed says that the writer left no trace.
	guessed bool
}

// record counts a turn, and returns the rivalry that it belongs to.
func (c *contest) record(t turn) *rivalry {
	r := c.rivalryOf(t.holder, t.writer)
	if r == nil {
		return nil
	}
	s := &r.sides[0]
	if s.manager != t.writer {
		s = &r.sides[1]
	}
	s.turns, s.seen = s.turns+1, s.seen || !t.guessed
	s.value = t.to
	if t.to == absent {
		s.drops++
	}
	if t.to == absent || slices.Contains(c.earlier, t.to) {
		r.returns++
	}
	if len(c.earlier) == mostEarlierValues {
		c.earlier = slices.Delete(c.earlier, 0, 1)
	}
	c.earlier = append(c.earlier, t.from)
	return r
}

// rivalryOf makes room for a new pair by forgetting the oldest that is no fight. It is nil if all are.
func (c *contest) rivalryOf(holder, writer string) *rivalry {
	for _, r := range c.rivalries {
		if pair := [2]string{r.sides[0].manager, r.sides[1].manager}; pair == [2]string{holder, writer} || pair == [2]string{writer, holder} {
			return r
		}
	}
	if len(c.rivalries) == mostRivalries {
		i := slices.IndexFunc(c.rivalries, func(r *rivalry) bool { return !r.isFight() })
		if i < 0 {
			return nil
		}
		c.rivalries = slices.Delete(c.rivalries, i, i+1)
	}
	r := &rivalry{sides: [2]side{{manager: holder}, {manager: writer}}}
	c.rivalries = append(c.rivalries, r)
	return r
}

func (r *rivalry) isFight() bool {
	return r.sides[0].turns+r.sides[1].turns >= fightTurns && r.returns >= fightReturns
}
