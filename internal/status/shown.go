package status

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"replicaguard.io/replicaguard/internal/asked"
	"replicaguard.io/replicaguard/internal/text"
)

// ShownTo returns the workloads of which the caller is shown its own count.
func (s *Status) ShownTo(caller string) (shown []Workload) {
	for _, w := range s.Workloads {
		if w.Caller == caller && w.Shown != nil {
			shown = append(shown, w)
		}
	}
	return shown
}

// maxNamed keeps a command short.
const maxNamed = 5

// RemoveAnnotation returns one command line that takes the annotation off the workloads.
// For many, or where none is known, it goes through all namespaces.
func RemoveAnnotation(workloads []Workload) string {
	resources := map[string]bool{}
	var commands []string
	for _, w := range workloads {
		resource := schema.GroupResource{Group: w.Group, Resource: w.Resource}.String()
		resources[resource] = true
		commands = append(commands, annotate(resource, w.Name, "-n", w.Namespace))
	}
	if len(workloads) == 0 {
		resources["deployments"] = true
	} else if len(workloads) <= maxNamed {
		return strings.Join(commands, " && ")
	}
	return annotate(strings.Join(slices.Sorted(maps.Keys(resources)), ","), "--all", "-A")
}

// annotate quotes its arguments, since an operator can edit the record that they may come from.
func annotate(objects ...string) string {
	return text.Command(slices.Concat([]string{"kubectl", "annotate"}, objects, []string{asked.Key + "-"})...)
}
