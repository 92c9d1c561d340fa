package evidence

import (
	"cmp"
	"slices"
	"time"

	"replicaguard.io/replicaguard/internal/policy"
)

// Status is what one proxy, or several replicas together, have seen.
type Status struct {
	Version string `json:"version"`
	// Ready says that the autoscalers are known, so that writes are being guarded.
	Ready bool `json:"ready"`
	// Since is when the history begins. Without a record, a restart clears it.
	Since time.Time `json:"since"`
	// Now is the proxy's clock, against which all other times here are to be read.
	Now time.Time `json:"now"`
	// Requests counts all that came to the HTTPS port, whoever sent them.
	Requests  int64      `json:"requests"`
	Operators []Operator `json:"operators"`
	Workloads []Workload `json:"workloads"`
	Problems  []Problem  `json:"problems"`
	// Forgotten counts workloads that were evicted to bound the memory use.
	Forgotten int64 `json:"forgotten,omitempty"`
	// Period is how long the verdicts want to see no correction, in Go's notation.
	Period string `json:"period,omitempty"`
	// Record is the ConfigMap in which the history outlives the process. It is empty while there is none.
	Record string `json:"record,omitempty"`
	// Processes are those whose history this is. In a proxy's own answer, that proxy comes first.
	Processes []Process `json:"processes,omitempty"`
	// Unseen is the last moment at which a process may have seen a write and not saved it.
	Unseen time.Time `json:"unseen,omitzero"`
	// OperatorImage is known to a sidecar that may read its workload.
	OperatorImage Image `json:"operatorImage,omitzero"`
	// Switches are the mode overrides in force.
	Switches []policy.ModeOverride `json:"switches,omitempty"`
}

// Process is one run of a proxy.
type Process struct {
	ID string `json:"id"`
	// Host is the host's name, so in most pods the pod's.
	Host    string    `json:"host"`
	Started time.Time `json:"started"`
	// Until is how far its history reaches.
	Until time.Time `json:"until"`
	// Answered counts the requests that the server answered with 2xx.
	Answered int64 `json:"answered"`
}

// Image is the operator's, with the one that it replaced.
type Image struct {
	Name     string    `json:"name"`
	Since    time.Time `json:"since"`
	Previous string    `json:"previous,omitempty"`
}

// Operator is one caller of the proxy.
type Operator struct {
	// Caller is a service account as NAMESPACE/NAME, or OtherCaller.
	Caller string `json:"caller"`
	// Routed says that a route of the policy matches the caller.
	Routed bool `json:"routed"`
	// Requests counts those that the server answered with 2xx.
	Requests     int64     `json:"requests"`
	FirstRequest time.Time `json:"firstRequest,omitzero"`
	LastRequest  time.Time `json:"lastRequest,omitzero"`
	// Mode is the strongest that a route gives it.
	Mode policy.Mode `json:"mode,omitempty"`
	// Watched is the time in which its writes would have been seen.
	Watched Spans `json:"watched,omitempty"`
	Tally
	// LastForgotten is when a workload that spoke against removal was last evicted.
	LastForgotten time.Time `json:"lastForgotten,omitzero"`
	// Viewed says that its route has view: asked. LastViewed is its last request under such a route,
	// or when it was last given the view of a workload.
	Viewed     bool      `json:"viewed,omitempty"`
	LastViewed time.Time `json:"lastViewed,omitzero"`
	Verdict    Verdict   `json:"verdict,omitempty"`
	Evidence   string    `json:"evidence,omitempty"`
}

// OtherCaller stands for every identity that is not a service account.
const OtherCaller = "(not a service account)"

// Tally counts writes that an autoscaler or a rule had a say in. Dry runs are left out.
type Tally struct {
	Writes int64 `json:"writes"`
	// Corrected counts writes that were changed, and WouldHaveCorrected those that audit mode let through.
	Corrected          int64     `json:"corrected"`
	WouldHaveCorrected int64     `json:"wouldHaveCorrected"`
	LastCorrection     time.Time `json:"lastCorrection,omitzero"`
}

// Workload is what one caller did to one object.
type Workload struct {
	Key
	// Kind is empty if the object was never read.
	Kind string `json:"kind,omitempty"`
	// Autoscaler is KIND/NAME, or empty if only a keep or hpaAnnotations rule applied.
	Autoscaler string `json:"autoscaler,omitempty"`
	// Released says that the autoscaler has gone since the last write.
	Released bool `json:"released,omitempty"`
	// Mode is the one that the next write would meet: enforce, audit or pass.
	Mode string `json:"mode"`
	Tally
	LastWrite time.Time `json:"lastWrite,omitzero"`
	// Asked and Kept belong to the last correction of the count. Asked is absent if the write stated none.
	Asked *int64 `json:"asked,omitempty"`
	Kept  *int64 `json:"kept,omitempty"`
	// Shown is the count that the caller is shown in place of the live one, if the running guard has seen it so.
	Shown *int64 `json:"shown,omitempty"`
	// Fields are those that the last correction kept or copied, beyond the count.
	Fields []string `json:"fields,omitempty"`
	// KeptFor names the field manager for which each of those was kept. Copied annotations come last, and have none.
	KeptFor   []string `json:"keptFor,omitempty"`
	WroteBack int64    `json:"wroteBack,omitempty"`
	// LeftAlone counts writes, since LastDoubt, that left the count alone after the autoscaler had moved it.
	LeftAlone     int64     `json:"leftAlone"`
	LastLeftAlone time.Time `json:"lastLeftAlone,omitzero"`
	// EvidenceFrom is where the latest of that evidence begins: at the scale, or at the write before it.
	EvidenceFrom time.Time `json:"evidenceFrom,omitzero"`
	// LastDoubt is the last write that was corrected, or that set the count with no sign of following the autoscaler.
	LastDoubt time.Time `json:"lastDoubt,omitzero"`
	// Trace is set only in a Snapshot.
	Trace Trace `json:"trace,omitzero"`
}

// Trace is the last write that set the count. The next is compared with it, to tell evidence from chance.
type Trace struct {
	// At is zero if there was none.
	At time.Time `json:"at"`
	// Asked is what it wanted, Stated whether it said so, and Stored the count that it left.
	Asked  int64 `json:"asked"`
	Stated bool  `json:"stated,omitempty"`
	Stored int64 `json:"stored"`
	// Overridden says that those differ because the guard stepped in.
	Overridden bool `json:"overridden,omitempty"`
	// Follows says that the caller's stated count has been seen to move with the autoscaler's.
	Follows bool `json:"follows,omitempty"`
	// LastScale is the autoscaler's, as of that write.
	LastScale time.Time `json:"lastScale,omitzero"`
}

// Key identifies a Workload.
type Key struct {
	Caller    string `json:"caller"`
	Namespace string `json:"namespace,omitempty"`
	Group     string `json:"group"`
	Resource  string `json:"resource"`
	Name      string `json:"name"`
}

func (s *Status) sort() {
	slices.SortFunc(s.Operators, func(a, b Operator) int { return cmp.Compare(a.Caller, b.Caller) })
	slices.SortFunc(s.Workloads, func(a, b Workload) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Resource, b.Resource),
			cmp.Compare(a.Name, b.Name), cmp.Compare(a.Caller, b.Caller), cmp.Compare(a.Group, b.Group))
	})
	slices.SortFunc(s.Problems, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Subject, b.Subject))
	})
}
