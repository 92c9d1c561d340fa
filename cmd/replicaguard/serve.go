package main

import (
	"github.com/spf13/cobra"

	"replicaguard.io/replicaguard/internal/guard"
	"replicaguard.io/replicaguard/internal/server"
)

func newServeCommand() *cobra.Command {
	var options server.Options
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the proxy in front of the API server",
		Long: `Run the proxy in front of the API server.

Every request is forwarded with the caller's own token. When a routed caller writes a workload
that an HPA or a KEDA ScaledObject scales, the live spec.replicas is kept and the rest of the write lands.`,
		Example: `  # Guard one operator, and write the kubeconfig to start it with
  replicaguard serve --service-account ops/my-operator --cert-dir certs \
    --write-kubeconfig guarded.kubeconfig --client-token-file operator.token

  # Only report what would be corrected
  replicaguard serve --mode audit

  # Follow a policy file, with permissions in one namespace only
  replicaguard serve --policy policy.yaml --namespace prod`,
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := guard.ApplyEnvFrom(); err != nil {
				return err
			}
			return server.Run(cmd.Context(), options, cmd.ErrOrStderr())
		},
	}
	options.AddFlags(cmd.Flags())
	return cmd
}
