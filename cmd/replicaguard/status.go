package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"replicaguard.io/replicaguard/internal/cli/guards"
	"replicaguard.io/replicaguard/internal/cli/output"
	"replicaguard.io/replicaguard/internal/cli/status"
	"replicaguard.io/replicaguard/internal/evidence"
)

type statusFlags struct {
	clusterFlags
	admin   []string
	period  time.Duration
	details bool
	// namesCluster says that a flag names the cluster, which may otherwise not be the one behind --admin.
	namesCluster bool
}

func newStatusCommand() *cobra.Command {
	var f statusFlags
	cmd := &cobra.Command{
		Use:   "status [NAME]",
		Short: "Show what the guards did, and whether each operator still needs one",
		Long: `Show what the guards did, and whether each operator still needs one.

It prints one row for each operator: guarded, audit, paused, lost, bypassed or
stuck. With NAME, --details or a single guard, it adds a sidecar's settings as
flags, and a row for each workload. It asks every replica through a port-forward.`,
		Example: `  # Every sidecar and gateway in the cluster
  replicaguard status -A

  # One operator's sidecar, wanting a quiet week before it is safe to remove
  replicaguard status shop-operator -n operators --period 168h

  # A proxy that runs on this machine
  replicaguard status --admin 127.0.0.1:9644`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: f.completeGuards,
		RunE: func(cmd *cobra.Command, args []string) error {
			f.namesCluster = cmd.Flags().Changed("kubeconfig") || cmd.Flags().Changed("context")
			reports, err := f.gather(cmd.Context(), strings.Join(args, ""), output.NewProgress(cmd.ErrOrStderr()))
			if err != nil {
				return err
			}
			show := reports.PrintSummary
			if f.details || len(f.admin) > 0 {
				show = reports.Print
			}
			if err := f.output.Write(cmd.OutOrStdout(), reports, show); err != nil {
				return err
			}
			return reports.Err()
		},
	}
	cmd.Flags().BoolVar(&f.details, "details", false, "also show each guard's workloads, problems and evidence")
	cmd.Flags().DurationVar(&f.period, "period", evidence.DefaultPeriod,
		"the `duration` with no correction that a verdict of safe takes")
	cmd.Flags().StringSliceVar(&f.admin, "admin", nil,
		"ask this admin `host:port` in place of a cluster; repeat it for replicas")
	f.addTo(cmd)
	return cmd
}

func (f *statusFlags) gather(
	ctx context.Context, name string, progress *output.Progress,
) (reports status.Reports, err error) {
	defer progress.Done()
	switch {
	case f.period <= 0:
		return reports, errors.New("--period must be positive; write it like 24h")
	case len(f.admin) > 0 && name != "":
		return reports, errors.New("NAME picks a guard in a cluster and --admin one by its address; give one of them")
	case slices.ContainsFunc(f.admin, lacksPort):
		return reports, errors.New("--admin needs a port; write it like 127.0.0.1:9644")
	case len(f.admin) > 0:
		return f.gatherAtAdmin(ctx, progress), nil
	}
	const local = "for a proxy on this machine, use --admin 127.0.0.1:9644"
	client, namespace, err := f.connect()
	if err != nil {
		return reports, fmt.Errorf("%w; %s", err, local)
	}
	progress.Update("Looking for sidecars and gateways")
	if _, err := client.Version(ctx); err != nil {
		return reports, err
	}
	if err := client.CheckNamespace(ctx, namespace); err != nil {
		return reports, err
	}
	found, err := guards.Search(ctx, client, namespace, name)
	if err != nil {
		return reports, err
	}
	if len(found.Guards) == 0 {
		where := "in namespace " + namespace + "; look elsewhere with -n or -A"
		if namespace == "" {
			where = "in any namespace"
		}
		return reports, fmt.Errorf("found no %s %s; %s", strings.TrimSpace("sidecar or gateway "+name), where, local)
	}
	f.details = f.details || name != "" || len(found.Guards) == 1 && !f.allNamespaces
	return status.Gather(ctx, client, found, f.period, progress), nil
}

func (f *statusFlags) gatherAtAdmin(ctx context.Context, progress *output.Progress) status.Reports {
	reports := status.Reports{Guards: []status.Report{{Report: guards.StatusAt(ctx, f.admin, f.period)}}}
	if !f.namesCluster {
		return reports
	}
	if client, _, err := f.connect(); err != nil {
		reports.Guards[0].OwnersUnchecked = []string{err.Error()}
	} else {
		reports.CheckOwners(ctx, client, progress)
	}
	return reports
}

func lacksPort(address string) bool {
	_, _, err := net.SplitHostPort(address)
	return err != nil && !strings.Contains(address, "://")
}

func (f *clusterFlags) completeGuards(
	cmd *cobra.Command, args []string, _ string,
) (names []string, _ cobra.ShellCompDirective) {
	if client, namespace, err := f.connect(); err == nil && len(args) == 0 {
		found, _ := guards.Find(cmd.Context(), client, namespace, "") // Without them there is nothing to offer.
		for _, g := range found {
			names = append(names, g.ID.String())
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
