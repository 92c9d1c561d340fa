// Command replicaguard keeps Kubernetes operators from undoing what an autoscaler set.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// After the first signal, a second one ends the process at once.
	context.AfterFunc(ctx, stop)
	root := newRootCommand()
	adoptName(root, os.Args)
	if err := root.ExecuteContext(ctx); errors.Is(err, errFound) {
		os.Exit(foundExitStatus)
	} else if err != nil {
		printError(os.Stderr, err)
		os.Exit(1)
	}
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "replicaguard",
		Short:         "Keep operators from undoing the replica count that an autoscaler set",
		SilenceUsage:  true,
		SilenceErrors: true,

		PersistentPreRunE: refuseEmptyFlags,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; run '%s --help' for the flags", err, cmd.CommandPath())
	})
	root.AddCommand(
		newScanCommand(), newInstallCommand(), newUninstallCommand(), newModeCommand(), newCheckCommand(),
		newStatusCommand(), newServeCommand(), newInjectCommand(), newRecipesCommand(), newSidecarCommand(),
		newVersionCommand(),
	)
	for _, cmd := range root.Commands() {
		refuseSecondFiles(cmd)
	}
	return root
}
