package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"replicaguard.io/replicaguard/internal/cli/check"
	"replicaguard.io/replicaguard/internal/cli/install"
	"replicaguard.io/replicaguard/internal/cli/output"
	"replicaguard.io/replicaguard/internal/cli/recipe"
	"replicaguard.io/replicaguard/internal/guard"
	"replicaguard.io/replicaguard/internal/kube"
)

// noRecipe is the --recipe that keeps install from looking for one.
const noRecipe = "none"

// rolloutFlags are what install and uninstall share.
type rolloutFlags struct {
	clusterFlags
	runner install.Runner
	all    bool
}

func (f *rolloutFlags) addTo(cmd *cobra.Command, all string) {
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.BoolVar(&f.runner.DryRun, "dry-run", false, "show the changes and have the server check them, but make none")
	flags.BoolVar(&f.runner.Wait, "wait", true, "wait for the rollout")
	flags.DurationVar(&f.runner.Timeout, "timeout", 5*time.Minute, "the `duration` to wait for each rollout")
	flags.BoolVar(&f.all, "all", false, all+" in the namespace")
	flags.BoolVarP(&f.allNamespaces, "all-namespaces", "A", false, "with --all, in all namespaces")
	f.addConnectionTo(cmd)
}

// prepare connects the runner. With --all it returns a workload that has only the namespace.
func (f *rolloutFlags) prepare(cmd *cobra.Command, args []string) (id guard.Workload, err error) {
	switch {
	case f.all == (len(args) == 1):
		return id, errors.New("name the operator's workload, or give --all; " +
			"'replicaguard scan -A' and 'replicaguard status -A' name them")
	case f.allNamespaces && !f.all:
		return id, errors.New("-A needs --all; for one operator, name its namespace with -n")
	case f.runner.Timeout <= 0:
		return id, errors.New("--timeout must be positive; write it like 5m, or give --wait=false")
	}
	r := &f.runner
	r.Out, r.Progress = output.NewPrinter(cmd.OutOrStdout()), output.NewProgress(cmd.ErrOrStderr())
	r.Selection = f.selection()
	r.CheckSidecar = func(ctx context.Context, account string, settings guard.Settings, policyFile []byte) bool {
		return check.Preflight(ctx, r.Client, account, settings, policyFile, r.Out, r.Progress)
	}
	// A closed pipe must not end the run half way.
	signal.Ignore(syscall.SIGPIPE)
	r.Client, id, err = f.connectTo(cmd.Context(), strings.Join(args, ""))
	return id, err
}

// connectTo returns a client and the workload of a name, or with no name only its namespace.
func (f *clusterFlags) connectTo(ctx context.Context, name string) (client *kube.Client, id guard.Workload, err error) {
	if name != "" {
		id, err = guard.ParseWorkload(name)
		if err != nil {
			return nil, id, err
		}
	}
	client, namespace, err := f.connect()
	if err != nil {
		return nil, id, err
	}
	if given := f.overrides.Context.Namespace; given != "" && id.Namespace != "" && given != id.Namespace {
		return nil, id, fmt.Errorf("%s is not in the namespace %s; drop -n", name, given)
	}
	id.Namespace = cmp.Or(id.Namespace, namespace)
	_, err = client.Version(ctx)
	return client, id, err
}

type installFlags struct {
	rolloutFlags
	settings   settingFlags
	skipChecks bool
	manifests  string
}

func newInstallCommand() *cobra.Command {
	var f installFlags
	cmd := &cobra.Command{
		Use:   "install NAME [--image REF]",
		Short: "Put a guard in front of a running operator, and wait until it works",
		Long: `Add the sidecar and its RBAC to the operator's Deployment, or to statefulset/NAME
or daemonset/NAME. This restarts the operator once. It then waits until the
operator's requests arrive through the guard. After a failure, a timeout or
Ctrl-C, it puts everything back.

A first install uses the built-in recipe that fits NAME, unless you give
--recipe none. After that, a flag changes what it names and all other settings
stay. An empty value unsets a flag, and --reset unsets the rest. With no flag,
it brings a lost guard back as it was.`,
		Example: `  replicaguard install shop-operator -n shop --image registry.example.com/replicaguard:v1

  # Change one setting
  replicaguard install shop-operator -n shop --policy policy.yaml

  # Upgrade every sidecar in the cluster
  replicaguard install --all -A --image registry.example.com/replicaguard:v2`,
		Args: cobra.MaximumNArgs(1),
		RunE: f.run,
	}
	f.settings.addTo(cmd)
	flags := cmd.Flags()
	flags.StringVar((*string)(&f.settings.overrides.Into), "into", "",
		"`where` the sidecar goes: pods, as they are created, or the workload's template "+
			"(default: where it is, or else pods if possible)")
	flags.BoolVar(&f.skipChecks, "skip-checks", false, "install even if a check fails")
	flags.StringVarP(&f.manifests, "output", "o", "", "with --dry-run, print the objects in this `format`: yaml")
	completeWith(cmd, "into", string(guard.IntoPods), string(guard.IntoTemplate))
	completeWith(cmd, "output", string(output.YAML))
	f.addTo(cmd, "upgrade every sidecar")
	return cmd
}

func (f *installFlags) run(cmd *cobra.Command, args []string) error {
	request, err := f.request()
	if err != nil {
		return err
	}
	if f.manifests != "" {
		f.runner.Manifests = cmd.OutOrStdout()
	}
	id, err := f.prepare(cmd, args)
	if err != nil {
		return err
	}
	if err := f.runner.Client.CheckNamespace(cmd.Context(), id.Namespace); err != nil {
		return err
	}
	if f.all {
		return f.runner.UpgradeAll(cmd.Context(), id.Namespace, request)
	}
	return f.runner.Install(cmd.Context(), id, request)
}

func (f *installFlags) request() (install.Request, error) {
	overrides, err := f.settings.read()
	request := install.Request{Overrides: overrides, NoRecipe: f.settings.recipe == noRecipe, SkipChecks: f.skipChecks}
	changesSettings := overrides.Reset || overrides.Into != "" ||
		slices.ContainsFunc(overrides.Named, func(flag string) bool { return flag != "image" })
	switch {
	case err != nil:
		return request, err
	case f.all && changesSettings:
		return request, errors.New("--all changes only the image; to change a setting, name one operator")
	case f.manifests != "" && (f.manifests != string(output.YAML) || !f.runner.DryRun || f.all):
		return request, errors.New("-o prints the objects of one guard; write it as: install NAME --dry-run -o yaml")
	}
	if overrides.Names("recipe") && !request.NoRecipe {
		found, err := recipe.Find(f.settings.recipe)
		if err != nil {
			return request, err
		}
		request.Recipe = &found
	}
	return request, overrides.Validate()
}

func newUninstallCommand() *cobra.Command {
	var f rolloutFlags
	cmd := &cobra.Command{
		Use:   "uninstall NAME",
		Short: "Take an operator's guard out, and leave nothing behind",
		Long: `Delete the admission policy or restore the pod template, and restart the operator.
Then delete the guard's RBAC objects, policy and record, however they got there.
It warns if the guard is still needed.`,
		Example: `  replicaguard uninstall shop-operator -n shop
  replicaguard uninstall --all -A --dry-run`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: f.completeGuards,
		RunE: func(cmd *cobra.Command, args []string) error {
			id, err := f.prepare(cmd, args)
			switch {
			case err != nil:
				return err
			case f.all:
				return f.runner.UninstallAll(cmd.Context(), id.Namespace)
			}
			return f.runner.Uninstall(cmd.Context(), id)
		},
	}
	f.addTo(cmd, "remove every guard")
	return cmd
}
