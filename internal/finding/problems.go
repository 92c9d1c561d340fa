package finding

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"replicaguard.io/replicaguard/internal/text"
)

const (
	// MaxProblems applies to those that expire and to the others apart,
	// so that a flood of problems with single workloads cannot evict a broken watch.
	MaxProblems = 100
	// MaxText is the length to which the table clips a subject, and the reports clip a message.
	MaxText = 1000

	logAgainAfter = 5 * time.Minute
	// A problem is rechecked after a quarter of the time since it was last seen, within these bounds.
	soonestRecheck, latestRecheck = 2 * time.Second, time.Minute
)

// OpenProblem is a Problem that has not been resolved, as it was last reported.
type OpenProblem struct {
	Problem
	Count       int64
	First, Last time.Time

	logged     time.Time
	recheck    Recheck
	recheckDue time.Time
	// resolution is what a recheck reports. Its subject is not clipped.
	resolution Resolved
}

// Expires is true of a problem with one workload or caller, which may never be seen again.
func (p Problem) Expires() bool { return p.Object != Object{} || p.Caller != nil }

// Recheck reports whether the cause of a problem has gone.
type Recheck func(context.Context) bool

// Problems is the one table of open problems, from which the reports list them. The proxy rechecks those that a write
// ran into. The others stay until they are Resolved or expire. It is safe for concurrent use.
type Problems struct {
	now  func() time.Time
	mu   sync.Mutex
	open map[problemKey]*OpenProblem
}

// NewProblems returns an empty table.
func NewProblems(now func() time.Time) *Problems {
	return &Problems{now: now, open: map[problemKey]*OpenProblem{}}
}

// problemKey has the subject as clipped.
type problemKey struct {
	kind    ProblemKind
	subject string
}

// key relies on Add, which has clipped the subject.
func (p *OpenProblem) key() problemKey { return problemKey{p.Kind, p.Subject} }

func keyOf(kind ProblemKind, subject string) problemKey {
	// This runs on most writes, and Clip would copy even a short subject.
	if len(subject) > MaxText {
		subject = text.Clip(subject, MaxText)
	}
	return problemKey{kind, subject}
}

// Add reports whether the problem is worth a line in the log: when it is new, and then every few minutes.
func (ps *Problems) Add(found Problem) (shouldLog bool) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	now, key := ps.now(), keyOf(found.Kind, found.Subject)
	p := ps.open[key]
	if p == nil {
		ps.makeRoomLocked(found)
		p = &OpenProblem{First: now}
		ps.open[key] = p
	}
	// Each bad edit of a policy is logged. Other messages may differ on every write.
	shouldLog = now.Sub(p.logged) >= logAgainAfter || found.Kind == BadPolicy && p.Message != found.Message
	if shouldLog {
		p.logged = now
	}
	p.Problem, p.Last, p.recheckDue = found, now, now.Add(soonestRecheck)
	p.Subject = key.subject
	p.Count++
	return shouldLog
}

func (ps *Problems) makeRoomLocked(added Problem) {
	alike := slices.DeleteFunc(slices.Collect(maps.Values(ps.open)), func(p *OpenProblem) bool {
		return p.Expires() != added.Expires()
	})
	if len(alike) >= MaxProblems {
		oldest := slices.MinFunc(alike, func(a, b *OpenProblem) int { return a.Last.Compare(b.Last) })
		delete(ps.open, oldest.key())
	}
}

// Remove reports whether there was such a problem.
func (ps *Problems) Remove(resolved Resolved) bool {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	key := keyOf(resolved.Kind, resolved.Subject)
	_, found := ps.open[key]
	delete(ps.open, key)
	return found
}

// IsOpen reports whether there is such a problem.
func (ps *Problems) IsOpen(kind ProblemKind, subject string) bool {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	return ps.open[keyOf(kind, subject)] != nil
}

// List returns the problems that have not expired, in no order.
func (ps *Problems) List() (list []OpenProblem) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	ps.expireLocked()
	for _, p := range ps.open {
		list = append(list, *p)
	}
	return list
}

func (ps *Problems) expireLocked() {
	now := ps.now()
	maps.DeleteFunc(ps.open, func(_ problemKey, p *OpenProblem) bool {
		return p.Expires() && now.Sub(p.Last) > p.Kind.Lasts()
	})
}

// SetRecheck says how to tell that an open problem has ended. It replaces an earlier Recheck.
func (ps *Problems) SetRecheck(problem Problem, recheck Recheck) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if p := ps.open[keyOf(problem.Kind, problem.Subject)]; p != nil {
		p.recheck, p.resolution = recheck, Resolved{Kind: problem.Kind, Subject: problem.Subject}
	}
}

// RecheckNext runs the Recheck that is most overdue, if any. If that problem has ended, the reporter is told.
func (ps *Problems) RecheckNext(ctx context.Context, reporter Reporter) {
	checked := ps.nextDue()
	if checked.recheck == nil || !checked.recheck(ctx) {
		return
	}
	// A problem that has been seen again during the recheck stays.
	ps.mu.Lock()
	current := ps.open[checked.key()]
	ended := current != nil && current.Last.Equal(checked.Last)
	ps.mu.Unlock()
	if ended {
		reporter.Report(checked.resolution)
	}
}

// nextDue returns a copy of the problem whose recheck is most overdue, and schedules the one after.
func (ps *Problems) nextDue() OpenProblem {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	ps.expireLocked()
	now := ps.now()
	var next *OpenProblem
	for _, p := range ps.open {
		if p.recheck != nil && p.recheckDue.Before(now) && (next == nil || p.recheckDue.Before(next.recheckDue)) {
			next = p
		}
	}
	if next == nil {
		return OpenProblem{}
	}
	next.recheckDue = now.Add(min(max(now.Sub(next.Last)/4, soonestRecheck), latestRecheck))
	return *next
}
