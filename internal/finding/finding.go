package finding

import "time"

// Reporter hears what the proxy does. Report is called concurrently and on the path of requests,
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
	// Viewed says that such a route has view: asked.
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
