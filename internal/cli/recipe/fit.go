package recipe

import (
	"fmt"
	"slices"

	"replicaguard.io/replicaguard/internal/guard"
)

// FitNotes warns where the recipe that was used is for another operator than a target, and
// names a built-in one that fits. used is nil if no recipe was given.
func FitNotes(used *Recipe, targets []*guard.Template) ([]string, error) {
	recipes, err := Shipped()
	if err != nil {
		return nil, err
	}
	var notes []string
	for _, target := range targets {
		if used != nil {
			// A recipe that names no workload claims none.
			if used.Inject.Workload == "" || target.Workload.Matches(used.Inject.Workload) {
				continue
			}
			notes = append(notes, fmt.Sprintf("recipe %s is for a workload named %q, and %s is not; "+
				"unless it is that operator under another name, leave --recipe out",
				used.Name, used.Inject.Workload, target))
		}
		if i := slices.IndexFunc(recipes,
			func(r Recipe) bool { return target.Workload.Matches(r.Inject.Workload) }); i >= 0 {
			notes = append(notes, fmt.Sprintf("%s looks like the operator that --recipe %s is for; "+
				"'replicaguard recipes %[2]s' shows what that adds", target, recipes[i].Name))
		}
	}
	return notes, nil
}

// For returns the built-in recipe that fits a workload's name, or nil.
func For(w guard.Workload) (*Recipe, error) {
	recipes, err := Shipped()
	if i := slices.IndexFunc(recipes, func(r Recipe) bool { return w.Matches(r.Inject.Workload) }); i >= 0 {
		return &recipes[i], nil
	}
	return nil, err
}
