package recipe

import (
	"fmt"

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
	notes := append([]string(nil), r.Cautions...)
	if options.NamesGateway() {
		if r.Routes != nil {
			notes = append(notes, fmt.Sprintf("a gateway has its own policy: add the rules of recipe %s to this operator's route there; 'replicaguard recipes' shows them", r.Name))
		}
		if defaults.View != "" && defaults.View != policy.ViewAuto {
			notes = append(notes, fmt.Sprintf("recipe %s has a view: set view: %s on this operator's route in the gateway", r.Name, defaults.View))
		}
		return options, notes
	}

	if via := defaults.Via; !given("via") {
		options.Via = via
	} else if via != "" && via != options.Via {
		notes = append(notes, fmt.Sprintf("recipe %s asks for --via %s; another way in may leave this operator unguarded", r.Name, via))
	}
	if r.Routes != nil && given("policy") {
		notes = append(notes, fmt.Sprintf("--policy replaces the whole policy of recipe %s; copy in the rules that you need", r.Name))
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
