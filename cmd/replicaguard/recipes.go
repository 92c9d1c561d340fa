package main

import (
	"github.com/spf13/cobra"

	"replicaguard.io/replicaguard/internal/cli/output"
	"replicaguard.io/replicaguard/internal/cli/recipe"
	"replicaguard.io/replicaguard/internal/guard"
)

func newRecipesCommand() *cobra.Command {
	var format output.Format
	cmd := &cobra.Command{
		Use:   "recipes [NAME|FILE]",
		Short: "List the built-in recipes for known operators, or show one",
		Long: `A recipe holds the options of inject and the policy that suit one operator.
Give one to install or inject with --recipe NAME|FILE. Showing a file checks it.`,
		Example: `  replicaguard recipes
  replicaguard recipes NAME
  replicaguard recipes NAME -o yaml > my-recipe.yaml`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: completeRecipe,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 1 {
				found, err := recipe.Find(args[0])
				if err != nil {
					return err
				}
				printNotes(cmd, guard.PolicyNotes(found.Policy()))
				return format.Write(cmd.OutOrStdout(), found, found.Print)
			}
			recipes, err := recipe.Shipped()
			if err != nil {
				return err
			}
			return format.Write(cmd.OutOrStdout(), recipes, func(p *output.Printer) { recipe.PrintTable(p, recipes) })
		},
	}
	cmd.Flags().VarP(&format, "output", "o", "print JSON or YAML; one recipe printed so is a valid recipe file")
	completeWith(cmd, "output", "json", "yaml")
	return cmd
}

func completeRecipe(*cobra.Command, []string, string) ([]cobra.Completion, cobra.ShellCompDirective) {
	recipes, err := recipe.Shipped()
	if err != nil {
		return nil, cobra.ShellCompDirectiveError
	}
	var names []cobra.Completion
	for _, r := range recipes {
		names = append(names, cobra.CompletionWithDesc(r.Name, r.Summary))
	}
	return names, cobra.ShellCompDirectiveDefault
}
