package inject

import (
	"fmt"
	"slices"
	"strings"

	"replicaguard.io/replicaguard/internal/guard"
)

// Output is what Run returns.
type Output string

const (
	// OutputManifests is the whole input with the change made. It is the default.
	OutputManifests Output = "manifests"
	// OutputPatch is the change to the workload, as a strategic merge patch.
	OutputPatch Output = "patch"
	// OutputResources is what a patch cannot carry: the RBAC objects and ConfigMaps.
	OutputResources Output = "resources"
)

// MaxInput is the size in bytes of the largest input that Run takes, all files together.
const MaxInput = 64 << 20

// Options describes one run. Each field is the flag of the same name.
type Options struct {
	guard.Overrides
	// Workload is NAME, KIND/NAME or NAMESPACE/KIND/NAME; * matches any run of characters.
	// Commas separate several, each of which picks one workload.
	Workload string
	// LikelyWorkload has no flag. It settles a doubt that Workload leaves, if it matches a candidate.
	LikelyWorkload string
	// Namespace is where the operator runs, for manifests that do not say.
	Namespace string
	Output    Output
	// Reverse takes an injection out.
	Reverse bool
}

func (o Options) workloads() []string { return strings.Split(o.Workload, ",") }

// printsApart reports whether the output is to be used beside the manifests, and not in their place.
func (o Options) printsApart() bool { return o.Output == OutputPatch || o.Output == OutputResources }

func (o Options) validate() error {
	if o.Output != "" && o.Output != OutputManifests && !o.printsApart() {
		return fmt.Errorf("--output %q is unknown: use manifests, patch or resources", o.Output)
	}
	if o.Namespace != "" {
		if err := guard.ValidateNamespace("--namespace", o.Namespace); err != nil {
			return err
		}
	}
	if o.Workload != "" && slices.Contains(o.workloads(), "") {
		return fmt.Errorf("--workload %q has an empty name: remove the spare comma", o.Workload)
	}
	if o.Reverse {
		return nil
	}
	return o.Validate()
}
