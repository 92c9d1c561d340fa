package finding

import (
	"time"
)

// ProblemKeeper is a Reporter that adds each Problem to a table, and removes it when it is Resolved.
type ProblemKeeper interface {
	Reporter
	OpenProblems() *Problems
}

// KeepProblems returns the reporter itself if it is a ProblemKeeper, as that of serve is. Otherwise it wraps it in one.
func KeepProblems(reporter Reporter) ProblemKeeper {
	if own, ok := reporter.(ProblemKeeper); ok {
		return own
	}
	return keeper{next: reporter, open: NewProblems(time.Now)}
}

type keeper struct {
	next Reporter
	open *Problems
}

func (k keeper) OpenProblems() *Problems { return k.open }

func (k keeper) Report(f Finding) {
	switch f := f.(type) {
	case Problem:
		k.open.Add(f)
	case Resolved:
		k.open.Remove(f)
	}
	k.next.Report(f)
}
