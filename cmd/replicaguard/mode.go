package main

import (
	"errors"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"replicaguard.io/replicaguard/internal/cli/guards"
	"replicaguard.io/replicaguard/internal/cli/output"
	"replicaguard.io/replicaguard/internal/policy"
	"replicaguard.io/replicaguard/internal/text"
)

// resume is the word that ends a mode override.
const resume = "resume"

var modeWords = []string{string(policy.Enforce), string(policy.Audit), string(policy.Pass), resume}

type modeFlags struct {
	clusterFlags
	span time.Duration
}

func newModeCommand() *cobra.Command {
	var f modeFlags
	cmd := &cobra.Command{
		Use:   "mode NAME enforce|audit|pass|resume",
		Short: "Switch an operator's guard to another mode for a time, with no restart",
		Long: `Switch an operator's guard to another mode for a time, with no restart.

enforce corrects writes, audit only reports them, and pass does neither. When
the time is up, or at resume, the guard goes back to its own settings. NAME is
the operator's workload, or a gateway's to switch every operator behind it.`,
		Example: `  replicaguard mode shop-operator -n shop pass --for 30m
  replicaguard mode shop-operator -n shop resume`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 2 || args[0] == "" || !slices.Contains(modeWords, args[1]) {
				return errors.New("name the operator's workload and then enforce, audit, pass or resume, " +
					"as in: replicaguard mode shop-operator -n shop pass")
			}
			return nil
		},
		ValidArgsFunction: func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
			if len(args) == 1 {
				return modeWords, cobra.ShellCompDirectiveNoFileComp
			}
			return f.completeGuards(cmd, args, typed)
		},
		RunE: func(cmd *cobra.Command, args []string) error { return f.run(cmd, args[0], args[1]) },
	}
	cmd.Flags().DurationVar(&f.span, "for", time.Hour, "the `duration` after which it switches back")
	f.addConnectionTo(cmd)
	return cmd
}

func (f *modeFlags) run(cmd *cobra.Command, name, word string) error {
	switch {
	case word == resume && cmd.Flags().Changed("for"):
		return errors.New("resume ends a switch for good; drop --for")
	case f.span < time.Second:
		return errors.New("--for must be a second or more; write it like 1h")
	}
	ctx, out := cmd.Context(), output.NewPrinter(cmd.OutOrStdout())
	client, id, err := f.connectTo(ctx, name)
	if err != nil {
		return err
	}
	found, caller, err := guards.Of(ctx, client, id)
	if err != nil {
		return err
	}
	clock, err := client.Clock(ctx)
	if err != nil {
		return err
	}
	s := policy.ModeOverride{
		Caller: caller, Mode: policy.Mode(word), Until: clock.Now().Add(f.span).UTC().Round(time.Second),
	}
	for _, g := range found {
		var confirmed int
		var outcome string
		if word == resume {
			confirmed, err = g.Resume(ctx, caller, clock.Now())
			outcome = "follows its own settings"
		} else {
			confirmed, err = g.SetMode(ctx, s, clock.Now())
			outcome = "is in mode " + word + " until " + s.Until.Format(time.RFC3339)
		}
		if err != nil {
			return err
		}
		out.Line("%s %s, confirmed by %s of its guard.", id.Title(), outcome, text.Count(confirmed, "pod"))
	}
	return out.Err()
}
