package install

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"replicaguard.io/replicaguard/internal/cli/inject"
	"replicaguard.io/replicaguard/internal/cli/installed"
	"replicaguard.io/replicaguard/internal/cli/output"
	"replicaguard.io/replicaguard/internal/cli/recipe"
	"replicaguard.io/replicaguard/internal/cli/rights"
	"replicaguard.io/replicaguard/internal/cli/workload"
	"replicaguard.io/replicaguard/internal/kube"
)

// Request is what the user asked of an install.
type Request struct {
	// Options have no recipe applied.
	Options inject.Options
	// Recipe is the one that was named. With none, a first install uses a built-in one that fits, unless NoRecipe.
	Recipe     *recipe.Recipe
	NoRecipe   bool
	SkipChecks bool
	// onlyUpgrades is for a workload that the user has not named.
	onlyUpgrades bool
}

var errNothingToUpgrade = errors.New("it has no guard that has worked")

// chooseOptions adds to the user's flags the settings that they change, and what was left to be found out.
func (r *Runner) chooseOptions(ctx context.Context, p *plan) error {
	options := &p.Options
	options.AdmissionVersion = p.existing.AdmissionVersion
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

// recoverSettings never gives a lost guard the defaults in silence.
func (r *Runner) recoverSettings(p *plan) error {
	options := &p.Options
	if p.existing.settings != nil {
		options.Current = new(*p.existing.settings)
		return p.checkCopy()
	}
	left := p.existing.Objects.Where((*installed.Object).ComesWithSidecar)
	p.first = len(left) == 0 || p.unfinished()
	if p.first && p.onlyUpgrades {
		// Anyone who may edit a workload can make it look like half an install.
		return errNothingToUpgrade
	}
	if len(left) == 0 {
		return nil
	}
	namesSettings := slices.ContainsFunc(options.Named, func(flag string) bool {
		return flag != "image" && flag != "container"
	})
	switch {
	case p.first || options.Reset:
	case namesSettings:
		r.warn("the lost guard's settings are gone, so it gets these flags, and the policy and bindings that are left")
	default:
		return fmt.Errorf("%s had a guard, and no copy of its settings is left; "+
			"give --image with the flags that it had, or with --reset for the defaults", title(p.live.ID))
	}
	options.Current = &inject.Settings{}
	options.Current.WatchNamespaces, _ = left.Scope(nil)
	if policy := left.Find((*installed.Object).HoldsPolicy); policy != nil {
		options.Current.PolicyConfigMap = policy.Name
	}
	return nil
}

// checkCopy keeps someone who may only write Roles from choosing what runs in the operator's pod.
func (p *plan) checkCopy() error {
	result := p.Options.Result()
	if result.UsesGateway() || !p.existing.Objects.HasOnlyUnprovenCopy(p.live, p.record) {
		return nil
	}
	doubt := "only a Role says that " + title(p.live.ID) + " had a guard"
	if extras := result.Extras(); len(extras) > 0 {
		return fmt.Errorf("%s, and it would add %s to the sidecar; give --image with --reset and the flags to use",
			doubt, output.Command(extras...))
	}
	if p.Options.Image == "" {
		return fmt.Errorf("%s, so the image that it names, %q, is not trusted; give --image", doubt, result.Image)
	}
	return nil
}

func (r *Runner) applyRecipe(p *plan) error {
	chosen := p.Recipe
	if chosen == nil && !p.NoRecipe && (p.first || p.Options.Reset) {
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
	options, cautions := chosen.Apply(p.Options)
	p.Options = options
	for _, caution := range cautions {
		r.note("%s", caution)
	}
	return nil
}

// limitScope takes the scope from the guard's bindings, unless a flag states one. We run with an admin's
// permissions, and the operator may have edited all else that the settings are read from.
func (r *Runner) limitScope(p *plan) error {
	options := p.Options
	hasFlag := options.Reset || options.Names("watch-namespace") || len(options.WatchNamespaces) > 0
	if hasFlag || options.Current == nil || options.Result().UsesGateway() {
		return nil
	}
	claimed := options.Current.WatchNamespaces
	scope, bound := p.existing.Objects.Scope(claimed)
	whole := p.existing.Objects.PartlyBound(p.live.ID, claimed)
	switch {
	case !bound && options.Current.UsesGateway():
		// This is the operator's first sidecar.
	case !bound:
		return askToBind("the guard's bindings", claimed)
	case whole != nil:
		return askToBind("some of the guard's bindings", whole)
	case !slices.Equal(scope, claimed):
		r.warn("the guard's settings name %s, but it is bound in %s, so that stays; --watch-namespace changes it",
			scopeText(claimed), scopeText(scope))
	}
	options.Current.WatchNamespaces = scope
	return nil
}

func askToBind(missing string, namespaces []string) error {
	return fmt.Errorf("%s are gone, or you may not see them; to bind it in %s again, give %s",
		missing, scopeText(namespaces), output.Command("--watch-namespace="+strings.Join(namespaces, ",")))
}

func scopeText(namespaces []string) string {
	if len(namespaces) == 0 {
		return "all namespaces"
	}
	return strings.Join(namespaces, ", ")
}

// chooseSidecarKind is for a server with no native sidecars.
func (r *Runner) chooseSidecarKind(ctx context.Context, p *plan) error {
	server, err := r.Client.Version(ctx)
	if err != nil {
		return err
	}
	options := &p.Options
	if !kube.LacksNativeSidecars(server) || options.Names("legacy-sidecar") || options.Result().UsesGateway() {
		return nil
	}
	if options.Current == nil || !options.Current.LegacySidecar {
		r.note("Kubernetes %s has no native sidecars, so the guard is an ordinary container", server.GitVersion)
	}
	options.LegacySidecar = true
	return nil
}

// chooseInto leaves an installed guard where it is.
func (r *Runner) chooseInto(ctx context.Context, p *plan) error {
	settings := p.Options.Result()
	switch {
	case settings.Into == inject.IntoPods && p.existing.AdmissionVersion == "":
		return errors.New("this server has no MutatingAdmissionPolicy, which --into pods needs; give --into template")
	case settings.Into != "":
		return nil
	}
	obstacle, err := r.obstacleToPods(ctx, p, settings)
	if err != nil {
		return err
	}
	if obstacle == "" {
		p.Options.Into = inject.IntoPods
		r.note("using --into pods: an admission policy adds the sidecar to the operator's pods as they are created")
	} else {
		p.Options.Into = inject.IntoTemplate
		r.note("using --into template, since %s", obstacle)
	}
	return nil
}

// obstacleToPods says why the guard cannot go into pods, or returns "".
func (r *Runner) obstacleToPods(ctx context.Context, p *plan, settings inject.Settings) (string, error) {
	switch {
	case settings.UsesGateway():
		return "a gateway needs no sidecar", nil
	case p.existing.AdmissionVersion == "":
		return "this server has no MutatingAdmissionPolicy", nil
	case settings.LegacySidecar:
		return "--into pods adds only native sidecars", nil
	}
	needed := []kube.Right{workload.Pods.In(p.live.Namespace).Right("create")}
	for _, resource := range []string{"mutatingadmissionpolicies", "mutatingadmissionpolicybindings"} {
		ref := kube.Resource(admissionv1.GroupName, p.existing.AdmissionVersion, resource)
		needed = append(needed, ref.Right("create"), ref.Right("list"))
	}
	for _, right := range slices.Backward(needed) {
		allowed, err := rights.Allowed(ctx, r.Client, "", right)
		if err != nil || !allowed {
			return "you may not " + right.String(), err
		}
	}
	return "", nil
}
