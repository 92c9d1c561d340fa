package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"replicaguard.io/replicaguard/internal/cli/output"
	"replicaguard.io/replicaguard/internal/cli/scan"
)

func newScanCommand() *cobra.Command {
	var cluster clusterFlags
	var options scan.Options
	cmd := &cobra.Command{
		Use:   "scan",
		Short: "Find workloads whose spec.replicas is reset, and the operator that does it",
		Long: `Find workloads whose spec.replicas both an autoscaler and another writer set, from
their managedFields and their scaling Events. For each, name the operator and print
the command that guards it, or the fix for Argo CD, Flux, Helm or kubectl. Workloads
that are guarded already show their guard.

With --watch, also find any field that two field managers set back and forth, and
print the policy that would stop that.

It changes nothing, and needs no proxy. Without permission to list Events, pods or
RBAC, it says what it left out. The exit status is 0 for a clean scan, 2 if a workload
or a field is in a fight or suspect, and 1 for an error or an incomplete scan.`,
		Example: `  # Take a snapshot of the whole cluster
  replicaguard scan -A

  # Also catch resets as they happen
  replicaguard scan -n shop --watch 10m

  # Watch ConfigMaps and webhooks too, and save the policy
  replicaguard scan -n shop --watch 10m --resource cm --resource mutatingwebhookconfigurations -o json |
    jq -r '.policy // empty' > policy.yaml

  # List the next command for each operator in a fight
  replicaguard scan -A -o json | jq -r '[.workloads[] | select(.state == "fight") | .next // empty] | unique[]'`,
		Args:              noArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if options.Watch < 0 {
				return errors.New("--watch must not be negative; write it like 10m")
			}
			if options.Watch == 0 && len(options.Resources) > 0 {
				return errors.New("--resource needs --watch, since only a watch shows a field going back and forth; " +
					"add --watch 10m")
			}
			client, namespace, err := cluster.connect()
			if err != nil {
				return err
			}
			options.Namespace, options.Progress = namespace, output.NewProgress(cmd.ErrOrStderr())
			options.Program, options.ClusterFlags = cmd.Root().DisplayName(), cluster.selection()
			result, err := scan.Run(cmd.Context(), client, options)
			if err != nil {
				return err
			}
			forPerson := func(p *output.Printer) { result.Print(p, namespace) }
			if err := cluster.output.Write(cmd.OutOrStdout(), result, forPerson); err != nil {
				return err
			}
			switch {
			case len(result.Gaps) > 0:
				return fmt.Errorf("the scan is incomplete: %s", strings.Join(result.Gaps, "; "))
			case result.Found():
				return errFound
			}
			return nil
		},
	}
	cmd.Flags().DurationVarP(&options.Watch, "watch", "w", 0,
		"after the snapshot, watch for resets for this `duration`")
	cmd.Flags().StringSliceVar(&options.Resources, "resource", nil,
		"watch the fields of this `resource` too, spelled as for kubectl get; may be repeated")
	cluster.addTo(cmd)
	return cmd
}
