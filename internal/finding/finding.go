// Package finding holds the findings: the values in which the proxy says what it did with a write, and why.
// The log, the metrics, Events and /status are all made from them. It also has the table of open problems.
// It does no I/O.
package finding

import (
	"time"
)

// Reporter receives the findings. Report is called concurrently and on the path of requests,
// so it must not block. A caller is named only after the server has answered 2xx, since until then
// the name is an unverified claim.
type Reporter interface{ Report(Finding) }

// Finding is the one value that every report is made from: an Answer, Decision, WroteBack, Released,
// Annotated, ViewChanged, Problem or Resolved. Later releases may add more.
type Finding interface{ finding() }

func (Answer) finding()      {}
func (Decision) finding()    {}
func (WroteBack) finding()   {}
func (Released) finding()    {}
func (Annotated) finding()   {}
func (ViewChanged) finding() {}
func (Problem) finding()     {}
func (Resolved) finding()    {}

// WroteBack says that a kept count was copied into the workload's owner, given as KIND/NAME.
type WroteBack struct {
	Kept  Decision
	Owner string
}

// Released says that the last autoscaler of a workload was deleted or aimed elsewhere.
// Only the Group, Kind (perhaps in lower case), Namespace and Name of the workload are set.
type Released struct {
	Workload Object
	By       Autoscaler
}

// Annotated gives the replicaguard.io/mode annotation that now applies to a workload, not validated.
// The workload is named as in Released.
type Annotated struct {
	Workload Object
	Mode     string
}

// Answer describes the response to one request, once its status is known: for a watch, at its start.
type Answer struct {
	// Caller is set only for a service account, and only on a 2xx from the server.
	Caller string
	// Routed says that a route of the policy matches the caller. It is false unless the server answered 2xx.
	Routed bool
	// Viewed says that such a route has view: asked. Unlike Decision.Viewed, it says nothing of any one workload.
	Viewed bool
	// Verb is a Kubernetes verb, or "other".
	Verb string
	Code int
	// Own says that the proxy made the response, not the server.
	Own bool
	// Guarded says that the write was inspected.
	Guarded bool
	Took    time.Duration
}

// ProblemKind sorts problems into a few classes, fit for a metric label.
type ProblemKind string

// The kinds of problem. Their values are metric labels and appear in the manual, so they do not change.
const (
	MissingPermission  ProblemKind = "missing-right"
	BrokenWatch        ProblemKind = "broken-watch"
	BadPolicy          ProblemKind = "bad-policy"
	BadAnnotation      ProblemKind = "bad-annotation"
	SeveralAutoscalers ProblemKind = "several-autoscalers"
	// WriteRefused means that the server would take the operator's write, but not with the kept value,
	// or that the write reaches the count and cannot be corrected.
	WriteRefused ProblemKind = "write-refused"
	// RuleFailed means that a write could not be guarded, or that a rule could not be honoured for it.
	RuleFailed      ProblemKind = "rule-failed"
	WriteBackFailed ProblemKind = "write-back-failed"
	// Stuck means that a caller keeps sending writes in which only the count, or a kept field, differs.
	Stuck ProblemKind = "stuck"
	// AdmissionChanged means that the server stored another count than the one that was kept in the write.
	AdmissionChanged ProblemKind = "admission-changed-count"
	// ViewFailed means that a response could not be edited, or that the view could not be stopped.
	ViewFailed ProblemKind = "view-failed"
)

// Lasts is how long a problem with one workload or caller is remembered after it was last seen.
func (k ProblemKind) Lasts() time.Duration {
	// An operator that backs off is nearly silent, and still stuck.
	if k == Stuck {
		return 24 * time.Hour
	}
	return time.Hour
}

// Problem is something that a person should fix. Kind and Subject identify it.
// It is reported each time that it is seen, which may be on every write.
type Problem struct {
	Kind    ProblemKind
	Subject string
	// Message names the cause and the fix.
	Message string
	// Setting, if there is one, fixes it. It is a field of the caller's route, in YAML's flow style.
	Setting string
	// Object is the workload that it concerns, if it concerns one.
	Object Object
	// Caller is the only one whose writes it affects, or nil if it affects all.
	Caller *string
}

// Resolved says that the Problem with this Kind and Subject, reported or not, is seen to be absent.
type Resolved struct {
	Kind    ProblemKind
	Subject string
}
