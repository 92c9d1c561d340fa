package report

import (
	"time"

	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/internal/recent"
	"replicaguard.io/replicaguard/internal/status"
)

const logAgainAfter = 5 * time.Minute

type problemKey struct {
	kind    finding.ProblemKind
	subject string
}

type problem struct {
	status.Problem
	object finding.Object
	logged time.Time
}

// problems is not safe for concurrent use. Problems with single workloads or callers lapse, and have a table
// of their own, so that a flood of them cannot push out a broken watch.
type problems struct {
	lasting, lapsing *recent.Map[problemKey, problem]
}

func newProblems() problems {
	return problems{recent.New[problemKey, problem](maxProblems), recent.New[problemKey, problem](maxProblems)}
}

// raise reports whether the problem is worth a line in the log.
func (ps problems) raise(raised finding.Problem, now time.Time) bool {
	table := ps.lasting
	if raised.Object.Name != "" || raised.Caller != nil {
		table = ps.lapsing
	}
	p, _ := table.Touch(problemKey{raised.Kind, raised.Subject})
	if p.Count == 0 {
		p.Problem = status.Problem{Kind: string(raised.Kind), Subject: raised.Subject, First: now}
		if raised.Caller != nil {
			p.Caller = callerName(*raised.Caller)
		}
	}
	// Each bad edit of a policy is news. Other messages may differ on every write.
	news := now.Sub(p.logged) >= logAgainAfter || raised.Kind == finding.BadPolicy && p.Message != raised.Message
	if news {
		p.logged = now
	}
	p.Count++
	p.Message, p.Last, p.object = raised.Message, now, raised.Object
	return news
}

func (ps problems) remove(key problemKey) bool {
	lasting, lapsing := ps.lasting.Remove(key), ps.lapsing.Remove(key)
	return lasting || lapsing
}

func (ps problems) active(now time.Time) (active []problem) {
	for _, p := range ps.lasting.All() {
		active = append(active, *p)
	}
	for key, p := range ps.lapsing.All() {
		if now.Sub(p.Last) > key.kind.Lasts() {
			ps.lapsing.Remove(key)
		} else {
			active = append(active, *p)
		}
	}
	return active
}
