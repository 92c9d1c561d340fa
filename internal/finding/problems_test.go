package finding

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func stuckOn(name string) Problem {
	return Problem{Kind: Stuck, Subject: name, Object: Object{Name: name}}
}

// remover is a Reporter that applies each resolution to the table.
type remover struct{ *Problems }

func (r remover) Report(f Finding) { r.Remove(f.(Resolved)) }

func TestAFloodOfProblemsWithWorkloadsKeepsABrokenWatchAndTheNewest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ps := NewProblems(time.Now)
		ps.Add(Problem{Kind: BrokenWatch, Subject: "hpas"})
		for i := range 3 * MaxProblems {
			time.Sleep(time.Second)
			ps.Add(stuckOn(fmt.Sprint("web-", i)))
		}

		assert.Len(t, ps.List(), MaxProblems+1)
		assert.True(t, ps.IsOpen(BrokenWatch, "hpas"))
		assert.True(t, ps.IsOpen(Stuck, fmt.Sprint("web-", 3*MaxProblems-1)))
		assert.False(t, ps.IsOpen(Stuck, "web-0"))
	})
}

func TestEveryListedProblemIsRecheckedEvenAfterAFlood(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ps := NewProblems(time.Now)
		for i := range 2 * MaxProblems {
			time.Sleep(time.Second)
			problem := stuckOn(fmt.Sprint("web-", i))
			ps.Add(problem)
			ps.SetRecheck(problem, func(context.Context) bool { return true })
		}
		time.Sleep(time.Minute)
		for range MaxProblems {
			ps.RecheckNext(t.Context(), remover{ps})
		}
		assert.Empty(t, ps.List())
	})
}

func TestAProblemIsRecheckedLessOftenWithAgeAndThenDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ps, start, checked := NewProblems(time.Now), time.Now(), false
		problem := Problem{Kind: RuleFailed, Subject: "a", Object: Object{Resource: "deployments"}}
		ps.Add(problem)
		ps.SetRecheck(problem, func(context.Context) bool {
			checked = true
			return false
		})
		for _, c := range []struct {
			age time.Duration
			due bool
		}{
			{0, false}, {40 * time.Second, true}, {49 * time.Second, false}, {51 * time.Second, true},
			{30 * time.Minute, true}, {32 * time.Minute, true}, {2 * time.Hour, false},
		} {
			time.Sleep(time.Until(start.Add(c.age)))
			checked = false
			ps.RecheckNext(t.Context(), remover{ps})
			assert.Equal(t, c.due, checked, c.age)
		}
		assert.Empty(t, ps.List())
	})
}

func TestAProblemThatIsSeenAgainDuringItsRecheckStays(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ps, checked := NewProblems(time.Now), false
		ps.Add(stuckOn("web"))
		ps.SetRecheck(stuckOn("web"), func(context.Context) bool {
			checked = true
			ps.Add(stuckOn("web"))
			return true
		})
		time.Sleep(time.Minute)
		ps.RecheckNext(t.Context(), remover{ps})
		assert.True(t, checked)
		assert.True(t, ps.IsOpen(Stuck, "web"))
	})
}

func TestAProblemWithALongSubjectIsClippedAndStillResolvedByARecheck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// The limit falls inside a character.
		ps, problem := NewProblems(time.Now), stuckOn("x"+strings.Repeat("é", MaxText))
		ps.Add(problem)
		ps.SetRecheck(problem, func(context.Context) bool { return true })
		assert.LessOrEqual(t, len(ps.List()[0].Subject), MaxText+len("..."))

		time.Sleep(time.Minute)
		ps.RecheckNext(t.Context(), remover{ps})
		assert.Empty(t, ps.List())
	})
}
