package evidence

import (
	"maps"
	"slices"
	"strings"
	"time"

	"replicaguard.io/replicaguard/internal/finding"
)

const (
	// Unreachable is the kind of Problem for a replica whose status could not be read.
	Unreachable = "unreachable"
	// EventsSubject is the subject of problems with recording Events.
	EventsSubject = "events"

	// maxProblems applies to those that expire and to the others apart,
	// so that a flood of problems with single workloads cannot evict a broken watch.
	maxProblems   = 100
	logAgainAfter = 5 * time.Minute
)

// ProblemKinds has each kind that a proxy reports. It is true for those under which a reset may go unseen.
var ProblemKinds = map[finding.ProblemKind]bool{
	finding.MissingPermission: true, finding.BrokenWatch: true,
	finding.BadPolicy: false, finding.BadAnnotation: false, finding.SeveralAutoscalers: false,
	finding.WriteRefused: false, finding.RuleFailed: false, finding.WriteBackFailed: false,
	finding.Stuck: false, finding.ViewFailed: false, finding.AdmissionChanged: false,
}

// Problem is something that a person should fix.
type Problem struct {
	Kind    string `json:"kind"`
	Subject string `json:"subject"`
	Message string `json:"message"`
	// Caller is the only one whose writes it affects. It is empty if it affects all.
	Caller string    `json:"caller,omitempty"`
	Count  int64     `json:"count"`
	First  time.Time `json:"first"`
	Last   time.Time `json:"last"`
	// Object is the workload that it concerns, if any.
	Object finding.Object `json:"-"`

	// expires is set for a problem with one workload or caller, which may never be seen again.
	expires bool
	logged  time.Time
}

type problemKey struct{ kind, subject string }

func (p Problem) key() problemKey { return problemKey{p.Kind, p.Subject} }

// Blinds reports whether a reset by the caller may go unseen. A guard can do without some of its permissions.
func (p Problem) Blinds(caller string) bool {
	optional := p.Subject == EventsSubject || strings.HasPrefix(p.Subject, "customresourcedefinitions")
	blinding := p.Kind == Unreachable || ProblemKinds[finding.ProblemKind(p.Kind)]
	return blinding && !optional && (p.Caller == "" || p.Caller == caller)
}

// AddProblem reports whether the problem is worth a line in the log: when it is new, and then every few minutes.
func (t *Tracker) AddProblem(found finding.Problem) (shouldLog bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now, key := t.now(), problemKey{string(found.Kind), found.Subject}
	p := t.problems[key]
	if p == nil {
		p = &Problem{Kind: key.kind, Subject: key.subject, First: now}
		p.expires = found.Object.Name != "" || found.Caller != nil
		if found.Caller != nil {
			p.Caller = CallerName(*found.Caller)
		}
		t.makeRoomFor(p)
		t.problems[key] = p
	}
	// Each bad edit of a policy is logged. Other messages may differ on every write.
	shouldLog = now.Sub(p.logged) >= logAgainAfter || found.Kind == finding.BadPolicy && p.Message != found.Message
	if shouldLog {
		p.logged = now
		t.updateWatched(t.operators.Values()...)
	}
	p.Count++
	p.Message, p.Last, p.Object = found.Message, now, found.Object
	return shouldLog
}

func (t *Tracker) makeRoomFor(added *Problem) {
	alike := slices.DeleteFunc(slices.Collect(maps.Values(t.problems)), func(p *Problem) bool {
		return p.expires != added.expires
	})
	if len(alike) >= maxProblems {
		oldest := slices.MinFunc(alike, func(a, b *Problem) int { return a.Last.Compare(b.Last) })
		delete(t.problems, oldest.key())
	}
}

// RemoveProblem reports whether there was such a problem.
func (t *Tracker) RemoveProblem(kind finding.ProblemKind, subject string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	p, found := t.problems[problemKey{string(kind), subject}]
	if found {
		delete(t.problems, p.key())
		t.updateWatched(t.operators.Values()...)
	}
	return found
}

// Problems returns those that have not expired.
func (t *Tracker) Problems() []Problem {
	t.mu.Lock()
	defer t.mu.Unlock()
	active := []Problem{}
	for key, p := range t.problems {
		if p.expires && t.now().Sub(p.Last) > finding.ProblemKind(p.Kind).Lasts() {
			delete(t.problems, key)
		} else {
			active = append(active, *p)
		}
	}
	return active
}
