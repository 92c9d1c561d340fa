package install

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"replicaguard.io/replicaguard/internal/cli/recipe"
	"replicaguard.io/replicaguard/internal/guard"
	"replicaguard.io/replicaguard/internal/kube"
	"replicaguard.io/replicaguard/internal/text"
)

// Request is what the user asked of an install.
type Request struct {
	// Overrides have no recipe applied.
	Overrides guard.Overrides
	// Recipe is the one that was named. With none, a first install uses a built-in one that fits, unless NoRecipe.
	Recipe     *recipe.Recipe
	NoRecipe   bool
	SkipChecks bool
	// onlyUpgrades is for a workload that the user has not named.
	onlyUpgrades bool
}

var errNothingToUpgrade = errors.New("it has no guard that has worked")

// completeOverrides adds to the user's flags the current settings, a recipe, and what suits this cluster.
func (r *Runner) completeOverrides(ctx context.Context, p *plan) error {
	if err := r.recoverSettings(p); err != nil {
		return err
	}
	if err := r.applyRecipe(p); err != nil {
		return err
	}
	if err := r.limitScope(p); err != nil {
		return err
	}
	if err := r.chooseSidecarKind(ctx, p); err != nil {
		return err
	}
	return r.chooseInto(ctx, p)
}

// recoverSettings sets the current settings. Where a lost guard's are gone, it asks for flags and does not silently
// take the defaults.
func (r *Runner) recoverSettings(p *plan) error {
	overrides := &p.Overrides
	if p.existing.settings != nil {
		overrides.Current = new(*p.existing.settings)
		return p.checkSavedSettings()
	}
	left := p.existing.Objects.Where((*guard.Object).ComesWithSidecar)
	p.first = len(left) == 0 || p.unfinished()
	if p.first && p.onlyUpgrades {
		// Anyone who may edit a workload can make it look like half an install.
		return errNothingToUpgrade
	}
	if len(left) == 0 {
		return nil
	}
	namesSettings := slices.ContainsFunc(overrides.Named, func(flag string) bool {
		return flag != "image" && flag != "container"
	})
	switch {
	case p.first || overrides.Reset:
	case namesSettings:
		r.warn("the lost guard's settings are gone, so it gets these flags, and the policy and bindings that are left")
	default:
		return fmt.Errorf("%s had a guard, and no copy of its settings is left; "+
			"give --image with the flags that it had, or with --reset for the defaults", p.live.ID.Title())
	}
	overrides.Current = &guard.Settings{}
	overrides.Current.WatchNamespaces, _ = left.Scope(nil)
	if policy := left.Find((*guard.Object).HoldsPolicy); policy != nil {
		overrides.Current.PolicyConfigMap = policy.Name
	}
	return nil
}

// checkSavedSettings keeps someone who may only write Roles from choosing what runs in the operator's pod.
func (p *plan) checkSavedSettings() error {
	result := p.Overrides.Preview()
	if result.UsesGateway() || !p.existing.Objects.HasOnlyUntrustedSettings(p.live, p.record) {
		return nil
	}
	reason := "only a Role says that " + p.live.ID.Title() + " had a guard"
	if extras := result.Extras(); len(extras) > 0 {
		return fmt.Errorf("%s, and it would add %s to the sidecar; give --image with --reset and the flags to use",
			reason, text.Command(extras...))
	}
	if p.Overrides.Image == "" {
		return fmt.Errorf("%s, so the image that it names, %q, is not trusted; give --image", reason, result.Image)
	}
	return nil
}

func (r *Runner) applyRecipe(p *plan) error {
	chosen := p.Recipe
	if chosen == nil && !p.NoRecipe && (p.first || p.Overrides.Reset) {
		fitting, err := recipe.For(p.live.ID)
		if err != nil || fitting == nil {
			return err
		}
		chosen = fitting
		r.note("using the recipe %s, which fits the workload's name; 'replicaguard recipes %[1]s' shows it, "+
			"and --recipe none leaves it out", chosen.Name)
	}
	if chosen == nil {
		return nil
	}
	for _, caution := range chosen.Apply(&p.Overrides) {
		r.note("%s", caution)
	}
	return nil
}

// limitScope takes the scope from the guard's bindings, unless a flag states one. We run with an admin's
// permissions, and the operator may have edited all else that the settings are read from.
func (r *Runner) limitScope(p *plan) error {
	overrides := p.Overrides
	hasFlag := overrides.Reset || overrides.Names("watch-namespace") || len(overrides.WatchNamespaces) > 0
	if hasFlag || overrides.Current == nil || overrides.Preview().UsesGateway() {
		return nil
	}
	claimed := overrides.Current.WatchNamespaces
	scope, bound := p.existing.Objects.Scope(claimed)
	whole := p.existing.Objects.PartlyBound(p.live.ID, claimed)
	switch {
	case !bound && overrides.Current.UsesGateway():
		// This is the operator's first sidecar.
	case !bound:
		return askToBind("the guard's bindings", claimed)
	case whole != nil:
		return askToBind("some of the guard's bindings", whole)
	case !slices.Equal(scope, claimed):
		r.warn("the guard's settings name %s, but it is bound in %s, so that stays; --watch-namespace changes it",
			scopeText(claimed), scopeText(scope))
	}
	overrides.Current.WatchNamespaces = scope
	return nil
}

func askToBind(missing string, namespaces []string) error {
	return fmt.Errorf("%s are gone, or you may not see them; to bind it in %s again, give %s",
		missing, scopeText(namespaces), text.Command("--watch-namespace="+strings.Join(namespaces, ",")))
}

func scopeText(namespaces []string) string {
	if len(namespaces) == 0 {
		return "all namespaces"
	}
	return strings.Join(namespaces, ", ")
}

// chooseSidecarKind picks a legacy sidecar on a server that has no native ones.
func (r *Runner) chooseSidecarKind(ctx context.Context, p *plan) error {
	server, err := r.Client.Version(ctx)
	if err != nil {
		return err
	}
	overrides := &p.Overrides
	if !kube.LacksNativeSidecars(server) || overrides.Names("legacy-sidecar") || overrides.Preview().UsesGateway() {
		return nil
	}
	if overrides.Current == nil || !overrides.Current.LegacySidecar {
		r.note("Kubernetes %s has no native sidecars, so the guard is an ordinary container", server.GitVersion)
	}
	overrides.LegacySidecar = true
	return nil
}

// chooseInto leaves an installed guard where it is.
func (r *Runner) chooseInto(ctx context.Context, p *plan) error {
	settings := p.Overrides.Preview()
	switch {
	case settings.Into == guard.IntoPods && p.existing.AdmissionVersion == "":
		return errors.New("this server has no MutatingAdmissionPolicy, which --into pods needs; give --into template")
	case settings.Into != "":
		return nil
	}
	obstacle, err := r.obstacleToPods(ctx, p, settings)
	if err != nil {
		return err
	}
	if obstacle == "" {
		p.Overrides.Into = guard.IntoPods
		r.note("using --into pods: an admission policy adds the sidecar to the operator's pods as they are created")
	} else {
		p.Overrides.Into = guard.IntoTemplate
		r.note("using --into template, since %s", obstacle)
	}
	return nil
}

// obstacleToPods says why the guard cannot go into pods, or returns "".
func (r *Runner) obstacleToPods(ctx context.Context, p *plan, settings guard.Settings) (string, error) {
	switch {
	case settings.UsesGateway():
		return "a gateway needs no sidecar", nil
	case p.existing.AdmissionVersion == "":
		return "this server has no MutatingAdmissionPolicy", nil
	case settings.LegacySidecar:
		return "--into pods adds only native sidecars", nil
	}
	needed := []kube.Permission{guard.Pods.In(p.live.Namespace).Permission("create")}
	for _, resource := range []string{"mutatingadmissionpolicies", "mutatingadmissionpolicybindings"} {
		ref := kube.Resource(admissionv1.GroupName, p.existing.AdmissionVersion, resource)
		needed = append(needed, ref.Permission("create"), ref.Permission("list"))
	}
	for _, permission := range slices.Backward(needed) {
		allowed, err := guard.Allowed(ctx, r.Client, "", permission)
		if err != nil || !allowed {
			return "you may not " + permission.String(), err
		}
	}
	return "", nil
}
