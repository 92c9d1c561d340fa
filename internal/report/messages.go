package report

import (
	"errors"
	"fmt"
	"strings"

	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/internal/kube"
	"replicaguard.io/replicaguard/internal/status"
)

func describeAsked(asked finding.Asked) string {
	if !asked.Stated {
		return "left spec.replicas out"
	}
	return fmt.Sprintf("asked for %d", asked.Value)
}

// correctionEvent explains, to someone who runs kubectl describe, why a write did not land as it was sent.
func correctionEvent(d finding.Decision) event {
	e := event{object: d.Object, caller: d.Caller, warning: d.Audit}
	verb, prefix := "Kept", "Kept"
	if d.Audit {
		verb, prefix = "Audit mode: would have kept", "WouldHaveKept"
	}
	caller := "a caller that is no service account"
	if d.Caller != "" {
		caller = d.Caller
	}
	fields := strings.Trim(d.DescribeKept()+", "+strings.Join(d.CopiedAnnotations, ", "), ", ")
	if d.Outcome != finding.Kept {
		e.reason, e.message = prefix+"Fields", fmt.Sprintf("%s what a write by %s lacked or would have changed: %s", verb, caller, fields)
		return e
	}
	e.reason = prefix + "Replicas"
	e.message = fmt.Sprintf("%s spec.replicas at %d for %s; %s %s", verb, d.Live, d.Autoscaler, caller, describeAsked(d.Asked))
	if fields != "" {
		e.message += " and lacked " + fields
	}
	return e
}

// problemEvent spells the kind as a reason: write-refused becomes WriteRefused.
func problemEvent(p finding.Problem) event {
	var reason strings.Builder
	for word := range strings.FieldsFuncSeq(string(p.Kind), func(r rune) bool { return r == '-' }) {
		reason.WriteString(strings.ToUpper(word[:1]) + word[1:])
	}
	return event{object: p.Object, reason: reason.String(), message: p.Message, warning: true}
}

// eventSent reports the outcome of writing an Event.
func (r *Reporter) eventSent(err error) {
	var missing *kube.MissingRightError
	switch {
	case err == nil:
		r.metrics.events.WithLabelValues("ok").Inc()
		r.Clear(finding.MissingRight, status.EventsSubject)
		return
	case errors.As(err, &missing):
		r.Raise(finding.Problem{Kind: finding.MissingRight, Subject: status.EventsSubject, Message: fmt.Sprintf(
			"replicaguard may not %s, so kubectl describe will not show what it did; allow its account to create and patch events", missing.Right)})
	default:
		r.options.Log.Warn("could not record an Event", "error", err)
	}
	r.metrics.events.WithLabelValues("error").Inc()
}
