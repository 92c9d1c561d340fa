package scan

import (
	"cmp"
	"slices"
	"time"

	"replicaguard.io/replicaguard/internal/cli/guards"
	"replicaguard.io/replicaguard/internal/guard"
	"replicaguard.io/replicaguard/pkg/ownership"
)

// State is what the evidence says of one workload.
type State string

// The states, worst first.
const (
	// Fight means that another writer has changed the count since the autoscaler did.
	Fight State = "fight"
	// Suspect means that another writer is a field manager of the count, and may set it again.
	Suspect State = "suspect"
	// Untested means that another writer is a field manager of the count, and may never set it again.
	Untested State = "untested"
	// Calm means that no other writer is a field manager of the count, or that a guard stops it.
	Calm State = "calm"
	// Unknown means that the workload could not be read, or does not exist.
	Unknown State = "unknown"
)

// Result is the outcome of a scan.
type Result struct {
	Workloads []*Workload `json:"workloads"`
	// Fields are the fights that a watch saw, except those over an autoscaled count. Policy would end them.
	Fields []FieldFight `json:"fields,omitempty"`
	Policy string       `json:"policy,omitempty"`
	// Gaps say what could not be read. A scan with gaps may have missed a fight.
	Gaps []string `json:"gaps,omitempty"`
	// Notes say what had to be assumed or left out.
	Notes []string `json:"notes,omitempty"`
	// WatchedSeconds is how long the scan watched for resets.
	WatchedSeconds float64 `json:"watchedSeconds,omitempty"`
	// WatchedResources are those that were watched to the end, as RESOURCE.GROUP.
	WatchedResources []string `json:"watchedResources,omitempty"`
	// Summary ends by introducing Next.
	Summary string `json:"summary"`
	// Next is the command to run next, if there is one.
	Next string `json:"next,omitempty"`
}

// Workload is the target of one or more autoscalers.
type Workload struct {
	Namespace   string       `json:"namespace"`
	Group       string       `json:"group"`
	Kind        string       `json:"kind"`
	Name        string       `json:"name"`
	Autoscalers []Autoscaler `json:"autoscalers"`
	Replicas    *int64       `json:"replicas,omitempty"`
	// Owner is the resource that owns the workload, as KIND/NAME.
	Owner string `json:"owner,omitempty"`
	State State  `json:"state"`
	// Writers are the field managers, other than an autoscaler, that manage the count or were seen to reset it.
	Writers  []string `json:"writers,omitempty"`
	Evidence string   `json:"evidence"`
	// Resets counts what a watch saw, and LastReset is the latest of them.
	Resets    int    `json:"resets,omitempty"`
	LastReset *Reset `json:"lastReset,omitempty"`
	// EventResets is the least number of resets that its scaling Events show.
	EventResets int64 `json:"eventResets,omitempty"`
	Remedy

	// autoscalers also has the HPAs that Autoscalers leaves out, because a ScaledObject created them.
	autoscalers []listedAutoscaler
	resource    string
	countField  ownership.CountField
	// last is the latest version seen.
	last observation
	// culprit is the write that the state rests on.
	culprit managerWrite
}

// Remedy says who is behind a fight, and what would end it.
type Remedy struct {
	// OperatorWorkload is set for a writer that has no fix of its own. Candidates are listed after a tie.
	OperatorWorkload *Operator  `json:"operatorWorkload,omitempty"`
	Candidates       []Operator `json:"candidates,omitempty"`
	// Guard is the row that `replicaguard status` has for the writer.
	Guard *guards.Row `json:"guard,omitempty"`
	// Fix says what to do, and Next is the command for that, if there is one.
	Fix  string `json:"fix,omitempty"`
	Next string `json:"next,omitempty"`

	// installs says that the fix is to install a guard, which needs the operator's workload.
	installs bool
}

// Operator is the Deployment, StatefulSet or DaemonSet in which a writer runs.
type Operator struct {
	Namespace      string `json:"namespace"`
	Kind           string `json:"kind"`
	Name           string `json:"name"`
	ServiceAccount string `json:"serviceAccount"`
	// DeployedBy is the Helm release or the GitOps tool that manages the operator.
	DeployedBy *guards.Deployer `json:"deployedBy,omitempty"`
	// Guess is false only if it alone may both watch the owner and write the object,
	// and the field manager fits no other better.
	Guess   bool     `json:"guess,omitempty"`
	Reasons []string `json:"reasons"`
}

func (o Operator) id() guard.Workload {
	return guard.Workload{Namespace: o.Namespace, Kind: o.Kind, Name: o.Name}
}

// Autoscaler is a HorizontalPodAutoscaler or a ScaledObject.
type Autoscaler struct {
	Kind        string    `json:"kind"`
	Name        string    `json:"name"`
	MinReplicas int64     `json:"minReplicas"`
	MaxReplicas int64     `json:"maxReplicas"`
	LastScale   time.Time `json:"lastScale,omitzero"`
}

// Reset is one change of the count by a writer other than the autoscaler.
type Reset struct {
	At time.Time `json:"at"`
	// Writer is empty for a scale to 0, which the server records under no manager.
	Writer string `json:"writer"`
	From   int64  `json:"from"`
	To     int64  `json:"to"`
}

// FieldFight is a field that two managers set back and forth. It holds none of the field's values.
type FieldFight struct {
	// Namespace is empty for a cluster-scoped object.
	Namespace string `json:"namespace,omitempty"`
	Group     string `json:"group"`
	Resource  string `json:"resource"`
	Kind      string `json:"kind"`
	Name      string `json:"name"`
	// Path is spelled as in a policy.
	Path string `json:"path"`
	// Operator is the manager to guard, and Manager the one whose value is then kept. That is empty for a scale to 0.
	Operator string `json:"operator"`
	Manager  string `json:"manager"`
	// Resets counts how often the operator replaced or dropped the other's value.
	Resets   int    `json:"resets"`
	Evidence string `json:"evidence"`
	// Guess says what the scan could not tell, if anything.
	Guess string `json:"guess,omitempty"`
	Remedy

	origin origin
	// mayDropZero says that the other manager sets a count of 0, and that the operator may state no count at all.
	mayDropZero bool
}

// Count is the number of workloads in any of the states.
func (r *Result) Count(states ...State) (n int) {
	for _, workload := range r.Workloads {
		if slices.Contains(states, workload.State) {
			n++
		}
	}
	return n
}

// Found reports whether a person should look at some workload or field.
func (r *Result) Found() bool { return r.Count(Fight, Suspect) > 0 || len(r.Fields) > 0 }

func (r *Result) sort() {
	slices.Sort(r.Gaps)
	slices.Sort(r.Notes)
	slices.Sort(r.WatchedResources)
	slices.SortFunc(r.Workloads, func(a, b *Workload) int { return a.subject().compare(b.subject()) })
	slices.SortFunc(r.Fields, func(a, b FieldFight) int {
		return cmp.Or(a.subject().compare(b.subject()),
			cmp.Compare(a.Path, b.Path), cmp.Compare(a.Operator, b.Operator), cmp.Compare(a.Manager, b.Manager))
	})
}
