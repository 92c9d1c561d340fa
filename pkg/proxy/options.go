package proxy

import (
	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/internal/policy"
)

// Options configure a Proxy. With none set, it guards every caller in every namespace and reports nothing.
type Options struct {
	// Namespaces are the only ones in which autoscalers are watched and objects are guarded. None means all.
	Namespaces []string
	// Policy returns the policy in force. It is called for each request. A policy must not change once it is returned.
	Policy func() *Policy
	// OperatorImage returns the image of the one operator that uses the proxy, or "" if that is not known.
	// Under view: auto, a count that was shown to another image is no longer shown.
	OperatorImage func() string
	// Loaded, if set, is closed once Policy and OperatorImage give their first real answers. Until then the proxy
	// is not ready, and writes wait.
	Loaded <-chan struct{}
	// Reporter receives a Finding for everything that the proxy does.
	Reporter Reporter
}

func (o *Options) setDefaults() {
	if o.Policy == nil {
		everyone := &Policy{}
		o.Policy = func() *Policy { return everyone }
	}
	if o.OperatorImage == nil {
		o.OperatorImage = func() string { return "" }
	}
	if o.Reporter == nil {
		o.Reporter = discard{}
	}
}

// ParsePolicy reads the content of a policy file. Its errors name the line and the cause.
func ParsePolicy(data []byte) (*Policy, error) { return policy.Parse(data) }

// Policy says whose writes are guarded, and how. The zero Policy guards every caller.
type Policy = policy.Policy

// The parts of a Policy, named as in a policy file.
type (
	// Route matches callers and namespaces, and holds the rules for them.
	Route = policy.Route
	// Mode is "enforce", "audit" or "pass".
	Mode = policy.Mode
	// Switch is a mode override: it puts a caller in another mode for a time.
	Switch = policy.ModeOverride
	// Zero is "auto", "operator" or "autoscaler".
	Zero = policy.Zero
	// View is "auto", "live" or "asked".
	View = policy.View
	// Keep preserves values that another field manager set.
	Keep = policy.Keep
	// WriteBack copies a kept count into the workload's owner.
	WriteBack = policy.WriteBack
	// HPAAnnotations copies annotations to an HPA from the one that it is derived from.
	HPAAnnotations = policy.HPAAnnotations
)

// Reporter has one method, Report(Finding). It is called concurrently and during requests, so it must not block.
type Reporter = finding.Reporter

// Finding is one of the types below. Later releases may add more, so ignore those that you do not know.
type Finding = finding.Finding

// The findings.
type (
	// Answer describes the response to one request.
	Answer = finding.Answer
	// Decision says what became of an accepted write that an autoscaler or a rule applied to.
	Decision = finding.Decision
	// WroteBack says that a kept count was copied into the workload's owner.
	WroteBack = finding.WroteBack
	// Released says that a workload's last autoscaler has gone.
	Released = finding.Released
	// Annotated gives the replicaguard.io/mode annotation that now applies to a workload.
	Annotated = finding.Annotated
	// ViewChanged says that a caller has started, or stopped, being shown its own count.
	ViewChanged = finding.ViewChanged
	// Problem is something that a person should fix. It may repeat.
	Problem = finding.Problem
	// Resolved says that a Problem has ended.
	Resolved = finding.Resolved
)

// The parts of a finding.
type (
	// Object names what was written.
	Object = finding.Object
	// Autoscaler names what owns the count.
	Autoscaler = finding.Autoscaler
	// Outcome says what became of the count.
	Outcome = finding.Outcome
	// Asked is the count that a write would have stored.
	Asked = finding.Asked
	// Shown names a caller, a workload and the count that the caller is shown of it.
	Shown = finding.Shown
	// ViewReason says why the view started or stopped.
	ViewReason = finding.ViewReason
	// ProblemKind sorts problems into a few classes.
	ProblemKind = finding.ProblemKind
)

type discard struct{}

func (discard) Report(Finding) {}
