package finding

import (
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Decision is what the proxy did with one accepted write that an autoscaler or a rule applied to,
// or in audit mode would have done.
type Decision struct {
	// Caller is the service account as NAMESPACE/NAME, or empty for any other identity.
	Caller string
	Object Object
	// Write is one of create, put, merge-patch, strategic-patch, json-patch and apply.
	Write string
	// Scale says that the write went to the scale subresource.
	Scale bool
	// Audit says that the write was forwarded as it came, whatever the rest says.
	Audit  bool
	DryRun bool
	// Viewed says that the caller is shown the count that it asked for, so the write may only echo that.
	Viewed bool

	// Autoscaler owns the count. Its Name is empty where only a keep or hpaAnnotations rule applied,
	// or where it was deleted a moment ago and the caller is still shown its own count.
	Autoscaler Autoscaler
	// Rivals are further autoscalers of the same workload, as KIND/NAME.
	Rivals  []string
	Outcome Outcome
	// Asked and Live are set unless Outcome is empty, LeftAlone or Unguarded.
	Asked Asked
	Live  int64

	// KeptFields are the JSON Pointers of the values that a keep rule put back.
	KeptFields []string
	// KeptFor names, for each of those, the field manager that has it. It is empty for a count that has none.
	KeptFor []string
	// CopiedAnnotations are the keys that an hpaAnnotations rule set.
	CopiedAnnotations []string
	// LeftFieldsAlone says that such a rule had values to look after, and the write needed no help with them.
	LeftFieldsAlone bool
}

// Corrected reports whether the write, left alone, would have stored something else.
func (d Decision) Corrected() bool {
	return d.Outcome == Kept || len(d.KeptFields) > 0 || len(d.CopiedAnnotations) > 0
}

// maxDescribed keeps a message short.
const maxDescribed = 5

// DescribeKept lists the kept fields, each with its manager.
func (d Decision) DescribeKept() string {
	var described []string
	for i, field := range d.KeptFields[:min(len(d.KeptFields), maxDescribed)] {
		if i < len(d.KeptFor) && d.KeptFor[i] != "" {
			field += " (for " + d.KeptFor[i] + ")"
		}
		described = append(described, field)
	}
	if more := len(d.KeptFields) - maxDescribed; more > 0 {
		described = append(described, strconv.Itoa(more)+" more")
	}
	return strings.Join(described, ", ")
}

// Object names what was written. Kind and UID may be empty where the object was not read.
type Object struct {
	Group, Version, Resource, Kind string
	Namespace, Name, UID           string
}

func (o Object) String() string {
	resource := schema.GroupResource{Group: o.Group, Resource: o.Resource}.String()
	if o.Namespace == "" {
		return resource + " " + o.Name
	}
	return resource + " " + o.Namespace + "/" + o.Name
}

// Autoscaler is a HorizontalPodAutoscaler or a ScaledObject, as it was at the time of the write.
type Autoscaler struct {
	Kind, Name string
	// Mode is its replicaguard.io/mode annotation, not validated.
	Mode string
	// LastScale is when its HPA last changed the count, to the second. It is zero if it never has.
	LastScale time.Time
}

func (a Autoscaler) String() string {
	if a.Name == "" {
		return "a deleted autoscaler"
	}
	return a.Kind + "/" + a.Name
}

// Outcome is what became of the count in a write, and why.
type Outcome string

// The outcomes. The empty Outcome means that no rule judged the count.
const (
	// Kept means that the write would have changed the count, and the live one stayed.
	Kept Outcome = "kept"
	// Same means that the write sets the count, to what it was already.
	Same Outcome = "same"
	// LeftAlone means that the write cannot change the count. The live count was not always read.
	LeftAlone Outcome = "left-alone"
	// ToZero means that the zero rule let the operator scale to 0.
	ToZero Outcome = "to-zero"
	// FromZero means that the zero rule let the operator scale up from 0.
	FromZero Outcome = "from-zero"
	// Unguarded means that the write went through unchecked: the object or its count did not exist,
	// the caller may not read it, or the body was not understood.
	Unguarded Outcome = "unguarded"
)

// Holds reports whether the write must be made to leave the live count in place.
// That goes for Same too, or a scale that races with the write would be undone.
func (o Outcome) Holds() bool { return o == Kept || o == Same }

// Asked is the count that a write would store if nothing guarded it.
type Asked struct {
	// Value is -1 where the write drops the count and the default of its kind is not known.
	Value int64
	// Stated is false where the write leaves the count out or removes it.
	Stated bool
}

func (a Asked) String() string {
	if !a.Stated {
		return "none"
	}
	return strconv.FormatInt(a.Value, 10)
}
