package recipe

import (
	"fmt"
	"slices"

	"replicaguard.io/replicaguard/internal/cli/inject"
	"replicaguard.io/replicaguard/internal/policy"
)

// Apply returns options with the recipe's value for each flag that the user did not give, and
// notes for the user.
func (r Recipe) Apply(options inject.Options) (inject.Options, []string) {
	defaults, given := r.Inject, options.Names
	options.LikelyWorkload, options.LikelyContainer = defaults.Workload, defaults.Container
	if options.Reverse {
		return options, nil
	}
	notes := slices.Clone(r.Cautions)
	note := func(format string, args ...any) { notes = append(notes, fmt.Sprintf(format, args...)) }
	if options.NamesGateway() {
		if r.Routes != nil {
			note("a gateway has its own policy: add the rules of recipe %s to this operator's route there; "+
				"'replicaguard recipes' shows them", r.Name)
		}
		if defaults.View != "" && defaults.View != policy.ViewAuto {
			note("recipe %s has a view: set view: %s on this operator's route in the gateway", r.Name, defaults.View)
		}
		return options, notes
	}

	if !given("via") {
		options.Via = defaults.Via
	} else if defaults.Via != "" && defaults.Via != options.Via {
		note("recipe %s asks for --via %s; another way in may leave this operator unguarded", r.Name, defaults.Via)
	}
	if r.Routes != nil && given("policy") {
		note("--policy replaces the whole policy of recipe %s; copy in the rules that you need", r.Name)
	} else if r.Routes != nil {
		options.Policy = r.Policy()
	}
	if !given("legacy-sidecar") {
		options.LegacySidecar = defaults.LegacySidecar
	}
	if !given("view") {
		options.View = defaults.View
	}
	if !given("watch-namespace") {
		options.WatchNamespaces = defaults.WatchNamespaces
	}
	if !given("port") {
		options.Port = defaults.Port
	}
	if !given("admin-port") {
		options.AdminPort = defaults.AdminPort
	}
	return options, notes
}
