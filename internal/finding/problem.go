package finding

import "time"

// ProblemKind sorts problems into a few classes, fit for a metric label.
type ProblemKind string

// The kinds of problem.
const (
	MissingRight       ProblemKind = "missing-right"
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
	// ViewFailed means that a reply could not be edited, or that the view could not be started or stopped.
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

// Problem is something that a person should mend. Kind and Subject identify it.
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
	// Caller is the only one whose writes it bears on, or nil if it bears on all.
	Caller *string
}

// Resolved says that the Problem with this Kind and Subject, reported or not, is seen to be absent.
type Resolved struct {
	Kind    ProblemKind
	Subject string
}
