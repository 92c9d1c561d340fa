package main

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

	"replicaguard.io/replicaguard/internal/server"
)

// newSidecarCommand holds a sidecar's probes, and the steps that a legacy one needs. The image has no shell for them.
func newSidecarCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "sidecar", Short: "Steps that a pod with a sidecar runs", Hidden: true}
	cmd.AddCommand(newPrepareCommand(), newWaitCommand())
	return cmd
}

func newPrepareCommand() *cobra.Command {
	var options server.CredentialOptions
	var listen string
	cmd := &cobra.Command{
		Use:   "prepare",
		Short: "Write the certificate and the operator's files that serve would, and exit",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			upstream, err := rest.InClusterConfig()
			if err != nil {
				return fmt.Errorf("this command runs in a pod that has a service-account token: %w", err)
			}
			return options.WriteFiles(listen, upstream)
		},
	}
	options.AddFlags(cmd.Flags())
	cmd.Flags().StringVar(&listen, "listen", "127.0.0.1:6444", "the `address` at which serve will listen")
	return cmd
}

func newWaitCommand() *cobra.Command {
	var admin string
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:   "wait",
		Short: "Exit once serve answers",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			err := wait.PollUntilContextTimeout(cmd.Context(), 100*time.Millisecond, timeout, true, isLive(admin))
			if err != nil {
				return fmt.Errorf("serve did not answer at %q; the replicaguard container's log says why: %w",
					admin, err)
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&admin, "admin", "127.0.0.1:9644", "serve's admin `address`")
	cmd.Flags().DurationVar(&timeout, "timeout", 2*time.Minute, "how long to wait")
	return cmd
}

func isLive(admin string) wait.ConditionWithContextFunc {
	return func(ctx context.Context) (bool, error) {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+admin+"/livez", nil)
		if err != nil {
			return false, err
		}
		if response, err := http.DefaultClient.Do(request); err == nil {
			return response.StatusCode == http.StatusOK, response.Body.Close()
		}
		return false, nil
	}
}
