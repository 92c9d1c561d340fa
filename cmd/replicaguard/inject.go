package main

import (
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"replicaguard.io/replicaguard/internal/cli/inject"
	"replicaguard.io/replicaguard/internal/cli/recipe"
	"replicaguard.io/replicaguard/internal/text"
)

type injectFlags struct {
	settingFlags
	options          inject.Options
	files, workloads []string
}

func newInjectCommand() *cobra.Command {
	var f injectFlags
	cmd := &cobra.Command{
		Use:   "inject -f FILE|FOLDER|- --image REF",
		Short: "Put replicaguard in front of an operator, by editing its manifests",
		Long: `Read an operator's manifests and print them with the sidecar and its RBAC added.
No cluster is needed, and all else in the input stays as it is.

On manifests that are already injected, a flag changes what it names and all
other settings stay. An empty value unsets a flag, and --reset unsets the rest.`,
		Example: `  replicaguard inject -f operator.yaml --image REF | kubectl apply -f -
  helm template op ./chart -n ops | replicaguard inject -f - -n ops --image REF --policy policy.yaml
  kubectl get deployment op -n ops -o yaml | replicaguard inject -f - --image REF -o patch
  replicaguard inject -f injected.yaml --reverse`,
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}

	flags, o := cmd.Flags(), &f.options
	flags.SortFlags = false
	flags.StringArrayVarP(&f.files, "filename", "f", nil,
		"the manifests: a YAML or JSON `file`, a folder of them, or - for standard input; may be repeated")
	flags.StringArrayVar(&f.workloads, "workload", nil,
		"the operator's workload, as `[[NAMESPACE/]KIND/]NAME`; * matches any run of characters; may be repeated")
	flags.StringVarP(&o.Namespace, "namespace", "n", "",
		"the `namespace` that the operator runs in, if the manifests do not say")
	flags.StringVarP((*string)(&o.Output), "output", "o", string(inject.OutputManifests),
		"`what` to print: manifests, patch (for the workload), or resources (what goes with a patch)")
	flags.BoolVar(&o.Reverse, "reverse", false, "take replicaguard out again")
	completeWith(cmd, "output", string(inject.OutputManifests), string(inject.OutputPatch),
		string(inject.OutputResources))
	f.addTo(cmd)
	return cmd
}

func (f *injectFlags) run(cmd *cobra.Command) error {
	if len(f.files) == 0 || slices.Contains(f.files, "") {
		return errors.New("no manifests to read: name a file with -f FILE, or pipe them in with -f -")
	}
	overrides, err := f.read()
	if err != nil {
		return err
	}
	options := f.options
	options.Overrides = overrides
	options.Workload = strings.Join(f.workloads, ",")

	var notes []string
	var used *recipe.Recipe
	if cmd.Flags().Changed("recipe") {
		found, err := recipe.Find(f.recipe)
		if err != nil {
			return err
		}
		used, options.LikelyWorkload = &found, found.Inject.Workload
		if !options.Reverse {
			notes = found.Apply(&options.Overrides)
		}
	}

	files, err := readManifests(f.files, cmd.InOrStdin())
	if err != nil {
		return err
	}

	result, err := inject.Run(files, options)
	if err != nil {
		return err
	}
	fitNotes, err := recipe.FitNotes(used, result.Injected)
	if err != nil {
		return err
	}
	printNotes(cmd, slices.Concat(fitNotes, notes, result.Notes))
	_, err = cmd.OutOrStdout().Write(result.Output)
	return err
}

func printNotes(cmd *cobra.Command, notes []string) {
	for _, note := range notes {
		cmd.PrintErrln("note:", text.Plain(note))
	}
}
