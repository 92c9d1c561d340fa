package recipe

import (
	"fmt"
	"slices"

	"replicaguard.io/replicaguard/internal/guard"
	"replicaguard.io/replicaguard/internal/policy"
)

// Apply sets the recipe's value for each flag that the user did not give, and returns notes for the user.
func (r Recipe) Apply(overrides *guard.Overrides) []string {
	defaults, given := r.Inject, overrides.Names
	overrides.LikelyContainer = defaults.Container
	notes := slices.Clone(r.Cautions)
	note := func(format string, args ...any) { notes = append(notes, fmt.Sprintf(format, args...)) }
	if overrides.NamesGateway() {
		if r.Routes != nil {
			note("a gateway has its own policy: add the rules of recipe %s to this operator's route there; "+
				"'replicaguard recipes' shows them", r.Name)
		}
		if defaults.View != "" && defaults.View != policy.ViewAuto {
			note("recipe %s has a view: set view: %s on this operator's route in the gateway", r.Name, defaults.View)
		}
		return notes
	}

	if !given("via") {
		overrides.Via = defaults.Via
	} else if defaults.Via != "" && defaults.Via != overrides.Via {
		note("recipe %s asks for --via %s; another way in may leave this operator unguarded", r.Name, defaults.Via)
	}
	if r.Routes != nil && given("policy") {
		note("--policy replaces the whole policy of recipe %s; copy in the rules that you need", r.Name)
	} else if r.Routes != nil {
		overrides.Policy = r.Policy()
	}
	if !given("legacy-sidecar") {
		overrides.LegacySidecar = defaults.LegacySidecar
	}
	if !given("view") {
		overrides.View = defaults.View
	}
	if !given("watch-namespace") {
		overrides.WatchNamespaces = defaults.WatchNamespaces
	}
	if !given("port") {
		overrides.Port = defaults.Port
	}
	if !given("admin-port") {
		overrides.AdminPort = defaults.AdminPort
	}
	return notes
}
