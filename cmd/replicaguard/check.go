package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"replicaguard.io/replicaguard/internal/cli/check"
	"replicaguard.io/replicaguard/internal/cli/output"
	"replicaguard.io/replicaguard/internal/kube"
	"replicaguard.io/replicaguard/internal/policy"
	"replicaguard.io/replicaguard/internal/text"
)

type checkFlags struct {
	clusterFlags
	options   check.Options
	gatewayCA string
	offline   bool
}

func newCheckCommand() *cobra.Command {
	var f checkFlags
	cmd := &cobra.Command{
		Use:   "check [NAME]",
		Short: "Verify a policy, the permissions that a guard needs, and a gateway's certificate",
		Long: `Verify a policy, the permissions that a guard needs, and a gateway's certificate.

It checks the sidecars and gateways that run in the cluster, or the one whose
Deployment or pod is NAME. With --policy, --service-account, --guard-account,
--watch-namespace or --view it checks a guard that you plan. It changes nothing.

The exit status is 0 if no check failed, 2 if one did, and 1 if one could not be made.`,
		Example: `  # Validate a policy, with no cluster
  replicaguard check --policy policy.yaml --offline

  # Before installing a gateway: will it, and the operators, have the permissions?
  replicaguard check --policy policy.yaml --guard-account replicaguard/replicaguard

  # Every sidecar and gateway that is installed
  replicaguard check -A`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: f.completeGuards,
		RunE: func(cmd *cobra.Command, args []string) error {
			f.options.Name, f.options.Progress = strings.Join(args, ""), output.NewProgress(cmd.ErrOrStderr())
			client, err := f.prepare()
			if err != nil {
				return err
			}
			result := check.Run(cmd.Context(), client, f.options)
			if err := f.output.Write(cmd.OutOrStdout(), result, result.Print); err != nil {
				return err
			}
			switch {
			case result.Count(check.Unknown) > 0:
				return fmt.Errorf("%s could not be made", text.Count(result.Count(check.Unknown), "check"))
			case result.Count(check.Failed) > 0:
				return errFound
			}
			return nil
		},
	}
	flags, plan := cmd.Flags(), &f.options.Plan
	flags.StringVar(&plan.PolicyFile, "policy", "", "the policy `file`")
	flags.StringSliceVar(&plan.ServiceAccounts, "service-account", nil,
		"an operator's account, as `NAMESPACE/NAME`; may be repeated")
	flags.StringVar(&plan.Account, "guard-account", "",
		"the account that the guard runs as, as `NAMESPACE/NAME` (default: you)")
	flags.StringSliceVar(&plan.WatchNamespaces, "watch-namespace", nil,
		"the `namespaces` that the guard is limited to (default: none)")
	flags.StringVar((*string)(&plan.View), "view", "",
		"the `view` of routes that state none: auto, live or asked (default auto)")
	completeWith(cmd, "view", string(policy.ViewAuto), string(policy.ViewLive), string(policy.ViewAsked))
	flags.StringVar(&f.options.Gateway, "gateway", "", "also check the certificate served at this `host:port`")
	flags.StringVar(&f.gatewayCA, "gateway-ca-file", "", "a PEM `file` with the CA that the clients of --gateway trust")
	flags.BoolVar(&f.offline, "offline", false, "ask no cluster")
	f.addTo(cmd)
	return cmd
}

// prepare returns a nil client where there is something to check without a cluster, and none to ask.
func (f *checkFlags) prepare() (client *kube.Client, err error) {
	if f.gatewayCA != "" {
		f.options.GatewayCA, err = os.ReadFile(f.gatewayCA)
		if err != nil {
			return nil, fmt.Errorf("--gateway-ca-file: %w", err)
		}
	}
	if err := f.options.Validate(); err != nil {
		return nil, err
	}
	standsAlone := f.options.Plan.PolicyFile != "" || f.options.Gateway != ""
	if f.offline {
		if !standsAlone {
			return nil, errors.New("--offline leaves nothing to check; name a file with --policy")
		}
		return nil, nil
	}
	client, f.options.Namespace, err = f.connect()
	if errors.Is(err, errNoCluster) && standsAlone {
		return nil, nil
	}
	return client, err
}
