package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// narrowingFlags mean something wider when they are left out, so an unset shell variable must not pass for that.
var narrowingFlags = []string{
	"policy", "service-account", "guard-account", "watch-namespace", "workload", "container",
	"gateway", "gateway-ca-file", "admin",
}

func refuseEmptyFlags(cmd *cobra.Command, _ []string) (err error) {
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		if _, unsets := flag.Annotations[unsettable]; unsets {
			return
		}
		empty := flag.Value.String() == ""
		narrows := slices.Contains(narrowingFlags, flag.Name)
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			values := list.GetSlice()
			empty = len(values) == 0 || narrows && slices.Contains(values, "")
			// Every list means something wider when it is left out.
			narrows = true
		}
		if empty && narrows {
			err = fmt.Errorf("--%s is empty; give it a value, or leave it out", flag.Name)
		}
	})
	return err
}

// oneFile is a flag that names a file. A second one would take the place of the first without a sign.
type oneFile struct{ pflag.Value }

func (f oneFile) Set(path string) error {
	if f.String() != "" {
		return errors.New("it takes one file, so join them first")
	}
	return f.Value.Set(path)
}

func refuseSecondFiles(cmd *cobra.Command) {
	for _, name := range []string{"policy", "recipe", "gateway-ca-file"} {
		if flag := cmd.Flags().Lookup(name); flag != nil {
			flag.Value = oneFile{flag.Value}
		}
	}
}

// noArgs is cobra.NoArgs, which would call a stray file name an unknown command.
func noArgs(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("%q follows no flag; run '%s --help' for the flags", args[0], cmd.CommandPath())
	}
	return nil
}

func completeWith(cmd *cobra.Command, flag string, values ...string) {
	complete := cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp)
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, complete))
}
