package rule

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/internal/policy"
)

// Findings returns all that there is to report once the server has accepted the write. A problem
// that the plan shows to be absent comes as Resolved.
func (p Plan) Findings(w *Write) (findings []finding.Finding) {
	d := p.Decision
	if w.Mode() != policy.Pass && !w.IsStatusWrite && (d.Outcome != "" || d.Corrected() || d.LeftFieldsAlone) {
		findings = append(findings, d)
	}
	findings = append(findings, AutoscalerFindings(w, d.Object)...)
	if !p.examined && p.failure == nil {
		return findings
	}
	var failure error
	mayNotRead := errors.Is(p.failure, ErrMayNotRead)
	if p.failure != nil && !mayNotRead {
		failure = fmt.Errorf("a write by %s was not fully guarded: %w", Who(w.Caller), p.failure)
	}
	return append(findings,
		ProblemOrResolved(finding.RuleFailed, d.Object, failure),
		ProblemOrResolved(finding.WriteRefused, d.Object, nil),
		permissionToRead(w, !mayNotRead))
}

// AutoscalerFindings says what is wrong with the autoscalers of the written object, and what is not.
func AutoscalerFindings(w *Write, object finding.Object) []finding.Finding {
	_, badMode := w.annotatedMode()
	if badMode != nil {
		badMode = fmt.Errorf("the annotation replicaguard.io/mode on %s is ignored: %w",
			Describe(w.Claim.Autoscaler), badMode)
	}
	var rivalry error
	if w.Claim != nil && len(w.Claim.Rivals) > 0 && w.Mode() != policy.Pass {
		d := w.newDecision()
		rivalry = fmt.Errorf("%s and %s all scale it, and will fight each other; delete all but one",
			d.Autoscaler, strings.Join(d.Rivals, ", "))
	}
	return []finding.Finding{
		ProblemOrResolved(finding.BadAnnotation, object, badMode),
		ProblemOrResolved(finding.SeveralAutoscalers, object, rivalry),
	}
}

// ProblemOrResolved returns a problem with an object, or its resolution if err is nil.
func ProblemOrResolved(kind finding.ProblemKind, object finding.Object, err error) finding.Finding {
	subject := object.String()
	if err == nil {
		return finding.Resolved{Kind: kind, Subject: subject}
	}
	return finding.Problem{Kind: kind, Subject: subject, Object: object, Message: subject + ": " + err.Error()}
}

// permissionToRead returns the problem that the caller may not read what it writes, or its resolution.
func permissionToRead(w *Write, granted bool) finding.Finding {
	resource := w.Resource.Resource
	if w.Resource.Scale {
		resource += "/scale"
	}
	subject := "get " + resource + " by " + Who(w.Caller)
	if w.Namespace != "" {
		subject += " in namespace " + w.Namespace
	}
	if granted {
		return finding.Resolved{Kind: finding.MissingPermission, Subject: subject}
	}
	message := fmt.Sprintf("missing permission: %s may write %s but not read them, so those writes go through "+
		`unguarded; add to a role of that account: {apiGroups: [%q], resources: [%q], verbs: ["get"]}`,
		Who(w.Caller), resource, w.Resource.Group, resource)
	return finding.Problem{Kind: finding.MissingPermission, Subject: subject, Caller: new(w.Caller), Message: message}
}

// RefusalProblem returns the problem that the caller gets 503 for a write that the server would accept.
func (p Plan) RefusalProblem(w *Write, cause error) finding.Finding {
	switch {
	case p.Blocked != nil:
		cause = fmt.Errorf("a write by %s cannot be guarded, so it gets 503: %w; "+
			"if that lasts, annotate the autoscaler with replicaguard.io/mode=pass", Who(w.Caller), cause)
	case len(p.Decision.KeptFields) > 0:
		cause = fmt.Errorf("%w, so %s gets 503; it kept %s. "+
			"Have that manager set a value that fits the rest of the write or take its own out, "+
			"or have the operator ask for a new value there", cause, Who(w.Caller), p.Decision.DescribeKept())
	default:
		cause = fmt.Errorf("%w, so %s gets 503; look for an admission rule or a schema that forbids the live value, "+
			"and change it or the autoscaler's bounds", cause, Who(w.Caller))
	}
	return ProblemOrResolved(finding.WriteRefused, p.Decision.Object, cause)
}

// StuckSubject identifies the problem that the caller is stuck on the written object.
func (w *Write) StuckSubject() string { return w.Object().String() + " by " + Who(w.Caller) }

// Who names a caller in a message.
func Who(caller string) string { return cmp.Or(caller, "a caller that is no service account") }
