package evidence

import (
	"strings"
	"time"

	"replicaguard.io/replicaguard/internal/finding"
)

const (
	// Unreachable is the kind of Problem for a replica whose status could not be read.
	Unreachable = "unreachable"
	// EventsSubject is the subject of problems with recording Events.
	EventsSubject = "events"
)

// ProblemKinds has each kind that a proxy reports. It is true for those under which a reset may go unseen.
var ProblemKinds = map[finding.ProblemKind]bool{
	finding.MissingPermission: true, finding.BrokenWatch: true,
	finding.BadPolicy: false, finding.BadAnnotation: false, finding.SeveralAutoscalers: false,
	finding.WriteRefused: false, finding.RuleFailed: false, finding.WriteBackFailed: false,
	finding.Stuck: false, finding.ViewFailed: false, finding.AdmissionChanged: false,
}

// Problem is an open problem as a Status lists it.
type Problem struct {
	Kind    string `json:"kind"`
	Subject string `json:"subject"`
	Message string `json:"message"`
	// Caller is the only one whose writes it affects. It is empty if it affects all.
	Caller string    `json:"caller,omitempty"`
	Count  int64     `json:"count"`
	First  time.Time `json:"first"`
	Last   time.Time `json:"last"`
}

// Blinds reports whether a reset by the caller may go unseen. A guard can do without some of its permissions.
func (p Problem) Blinds(caller string) bool {
	optional := p.Subject == EventsSubject || strings.HasPrefix(p.Subject, "customresourcedefinitions")
	blinding := p.Kind == Unreachable || ProblemKinds[finding.ProblemKind(p.Kind)]
	return blinding && !optional && (p.Caller == "" || p.Caller == caller)
}

func problemOf(open finding.OpenProblem) Problem {
	p := Problem{
		Kind: string(open.Kind), Subject: open.Subject, Message: open.Message,
		Count: open.Count, First: open.First, Last: open.Last,
	}
	if open.Caller != nil {
		p.Caller = CallerName(*open.Caller)
	}
	return p
}
