package check

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"replicaguard.io/replicaguard/internal/cli/guards"
	"replicaguard.io/replicaguard/internal/cli/output"
	"replicaguard.io/replicaguard/internal/guard"
	"replicaguard.io/replicaguard/internal/kube"
	"replicaguard.io/replicaguard/internal/policy"
	"replicaguard.io/replicaguard/internal/text"
)

var oldestTested = version.MajorMinor(1, 24)

// Plan describes a guard by the flags that serve would get.
type Plan struct {
	PolicyFile      string
	ServiceAccounts []string
	// WatchNamespaces is empty for a guard of the whole cluster.
	WatchNamespaces []string
	// Account is the guard's own, as NAMESPACE/NAME. Empty means whoever runs the check.
	Account string
	// Mode and View are those of routes that state none.
	Mode policy.Mode
	View policy.View
}

// Options say what to check.
type Options struct {
	// Plan is checked if any of it is set. Otherwise the guards that run in Namespace are.
	Plan Plan
	// Namespace is empty for all namespaces. Name narrows the guards to one.
	Namespace, Name string
	// Gateway is the HOST:PORT of a gateway that can be reached from here, and GatewayCA what its clients trust.
	Gateway   string
	GatewayCA []byte
	Progress  *output.Progress
}

func (plan Plan) stated() bool {
	return plan.PolicyFile != "" || plan.Account != "" || plan.View != "" ||
		len(plan.ServiceAccounts)+len(plan.WatchNamespaces) > 0
}

// Validate reports options that are malformed or do not fit together, under the names of their flags.
func (o Options) Validate() error {
	for _, account := range o.Plan.ServiceAccounts {
		if _, err := policy.ParseServiceAccount(account); err != nil {
			return fmt.Errorf("--service-account: %w", err)
		}
	}
	_, err := policy.ParseServiceAccount(o.Plan.Account)
	if o.Plan.Account != "" && (err != nil || strings.Contains(o.Plan.Account, "*")) {
		return fmt.Errorf("--guard-account %q is not one account; write it as NAMESPACE/NAME", o.Plan.Account)
	}
	if _, err := policy.ParseView(string(o.Plan.View)); o.Plan.View != "" && err != nil {
		return fmt.Errorf("--view: %w", err)
	}
	switch {
	case o.Name != "" && o.Plan.stated():
		return errors.New("NAME picks a guard that is installed, which has its own policy and accounts; " +
			"give NAME or those flags")
	case o.GatewayCA != nil && o.Gateway == "":
		return errors.New("--gateway-ca-file needs --gateway HOST:PORT; " +
			"an installed gateway is verified against its operators' own CAs")
	}
	return nil
}

type checker struct {
	Options
	client *kube.Client
	// guard labels the findings that are being added.
	guard  string
	result Result
}

// Run makes the checks. With a nil client it makes only those that need no cluster.
func Run(ctx context.Context, client *kube.Client, options Options) *Result {
	defer options.Progress.Done()
	c := &checker{Options: options, client: client}
	plan := options.Plan
	var planned *policy.Policy
	if plan.stated() {
		planned = c.checkPolicy(plan, func() (*policy.Policy, error) { return policy.Load(plan.PolicyFile) })
	}
	if options.Gateway != "" {
		c.checkReachableGateway(ctx)
	}
	switch {
	case client == nil:
		c.add(Skipped, "cluster", "no cluster was asked, so the version and the permissions are unchecked", "")
	case !c.checkVersion(ctx):
	case planned != nil:
		c.checkPermissions(ctx, plan, planned)
	case plan.PolicyFile == "":
		c.checkInstalled(ctx)
	}
	return &c.result
}

// Preflight makes the checks for a sidecar that is about to be installed, apart from its own permissions, which come
// with it. It prints warnings to progress. If a check fails, it prints them all to out and reports false.
func Preflight(
	ctx context.Context, client *kube.Client, account string, settings guard.Settings, policyFile []byte,
	out *output.Printer, progress *output.Progress,
) bool {
	plan := Plan{Account: account, WatchNamespaces: settings.WatchNamespaces, View: settings.View}
	if settings.Audit {
		plan.Mode = policy.Audit
	}
	if settings.PolicyConfigMap != "" {
		plan.PolicyFile = "the policy"
	}
	c := &checker{Options: Options{Progress: progress}, client: client}
	p := c.checkPolicy(plan, func() (*policy.Policy, error) { return policy.Parse(policyFile) })
	if p != nil && c.checkRouted(account, p) {
		c.checkAccounts(ctx, plan, p, []string{account})
	}
	progress.Done()
	if c.result.Count(Failed) > 0 {
		c.result.Print(out)
		return false
	}
	for _, f := range c.result.Findings {
		if f.Level == Warning || f.Level == Unknown {
			progress.Note("warning: %s; %s", f.Message, f.Fix)
		}
	}
	return true
}

func (c *checker) add(level Level, check, message, fix string, commands ...string) {
	c.result.Findings = append(c.result.Findings, Finding{
		Level: level, Guard: c.guard, Check: check, Message: message, Fix: fix, Commands: commands,
	})
}

// unknown records a check that could not be made.
func (c *checker) unknown(check string, err error) {
	fix := "run the check again once that works"
	if missing := new(kube.MissingPermissionError); errors.As(err, &missing) {
		fix = "run the check as someone who may " + missing.Permission.String()
	}
	c.add(Unknown, check, err.Error(), fix)
}

// checkPolicy returns the policy that the plan comes to, or nil if it is invalid.
func (c *checker) checkPolicy(plan Plan, load func() (*policy.Policy, error)) *policy.Policy {
	p := &policy.Policy{}
	if plan.PolicyFile != "" {
		var err error
		p, err = load()
		if err != nil {
			fix := "edit it; serve does not start with this policy, and a running guard keeps its last good one"
			if errors.As(err, new(*fs.PathError)) {
				fix = "correct the path given to --policy"
			}
			for line := range strings.Lines(err.Error()) {
				c.add(Failed, "policy", strings.TrimSpace(line), fix)
			}
			return nil
		}
		c.add(Passed, "policy",
			fmt.Sprintf("%s is valid, with %s", plan.PolicyFile, text.Count(len(p.Routes), "route")), "")
		for _, warning := range p.Warnings() {
			c.add(Warning, "policy", warning.Problem, warning.Fix)
		}
	}
	if len(plan.ServiceAccounts) > 0 {
		p.Routes = append(p.Routes, policy.Route{ServiceAccounts: plan.ServiceAccounts})
	}
	p.DefaultMode, p.DefaultView = plan.Mode, plan.View
	c.checkViews(p)
	return p
}

// checkVersion reports whether the server answered.
func (c *checker) checkVersion(ctx context.Context) bool {
	const check = "server version"
	c.Progress.Update("Connecting to %s", c.client.Config.Host)
	info, err := c.client.Version(ctx)
	if err != nil {
		c.add(Unknown, check, err.Error(), "point it at a cluster, or check only the policy with --offline")
		return false
	}
	server, err := version.ParseGeneric(info.GitVersion)
	switch {
	case err != nil:
		c.unknown(check, err)
	case server.LessThan(oldestTested):
		c.add(Warning, check, fmt.Sprintf("%s is older than %s, the oldest that replicaguard is tested on",
			info.GitVersion, oldestTested),
			"upgrade the cluster, or start in audit mode; inject with --legacy-sidecar")
	case kube.LacksNativeSidecars(info):
		c.add(Warning, check, info.GitVersion+" has no native sidecars",
			"inject with --legacy-sidecar, or use the gateway")
	default:
		c.add(Passed, check, info.GitVersion, "")
	}
	return true
}

func (c *checker) checkInstalled(ctx context.Context) {
	if err := c.client.CheckNamespace(ctx, c.Namespace); err != nil {
		c.add(Unknown, "guards", err.Error(), "")
		return
	}
	c.Progress.Update("Looking for sidecars and gateways")
	result, err := guards.Search(ctx, c.client, c.Namespace, c.Name)
	if result.RecordsErr != nil {
		c.add(Warning, recordCheck, "a lost guard would go unnoticed: "+result.RecordsErr.Error(),
			"run the check as someone who may list ConfigMaps")
	}
	found := result.Guards
	switch {
	case err != nil:
		c.unknown("guards", err)
	case len(found) == 0 && c.Name != "":
		c.add(Failed, "guards", fmt.Sprintf("no sidecar or gateway is named %s", c.Name),
			"name its Deployment or its pod, and its namespace with -n")
	case len(found) == 0:
		c.add(Warning, "guards",
			"no sidecar or gateway runs here, so your own permissions are checked, which serve would use",
			"look elsewhere with -n or -A, or describe the guard that you plan with --policy, "+
				"--service-account and --guard-account")
		c.checkPermissions(ctx, Plan{}, &policy.Policy{})
	}
	for _, g := range found {
		c.guard = g.String()
		c.checkState(ctx, g)
		if len(g.Replicas) > 0 {
			c.checkGuard(ctx, g)
		}
		if result.RecordsErr == nil {
			c.checkRecord(g)
		}
	}
}
