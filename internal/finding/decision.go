package finding

import (
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Decision is what the proxy did with one accepted write that an autoscaler or a rule had a say in,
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
