package main

import (
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"replicaguard.io/replicaguard/internal/guard"
	"replicaguard.io/replicaguard/internal/policy"
)

// settingFlags describe a guard, to inject and to install alike.
type settingFlags struct {
	overrides                     guard.Overrides
	policyFile, gatewayCA, recipe string
	set                           *pflag.FlagSet
}

// unsettable is the annotation of a flag whose empty value returns a setting to its default.
const unsettable = "unsettable"

// orEmpty lets a flag for a number, a boolean or a map take an empty value, which leaves it zero.
type orEmpty struct{ pflag.Value }

func (v orEmpty) Set(value string) error {
	if value == "" {
		return nil
	}
	return v.Value.Set(value)
}

func (f *settingFlags) addTo(cmd *cobra.Command) {
	f.set = pflag.NewFlagSet("settings", pflag.ContinueOnError)
	flags, o := f.set, &f.overrides
	flags.SortFlags, cmd.Flags().SortFlags = false, false
	flags.StringVar(&o.Image, "image", "", "the replicaguard image's `reference`; needed only the first time")
	flags.StringVar(&f.recipe, "recipe", "",
		"take defaults for the other flags from a recipe: a `name` that 'replicaguard recipes' lists, or a file")
	flags.StringVarP(&o.Container, "container", "c", "", "the `name` of the operator's container")
	flags.StringVar((*string)(&o.Via), "via", "",
		"the `way` in: in-cluster, kubeconfig or gateway (default in-cluster)")
	flags.BoolVar(&o.LegacySidecar, "legacy-sidecar", false, "add an ordinary container, for Kubernetes before 1.29")
	flags.StringVar(&f.policyFile, "policy", "", "a policy `file`, added as a ConfigMap")
	flags.BoolVar(&o.Audit, "audit", false,
		"report what would be corrected and change nothing, on routes that state no mode")
	flags.StringVar((*string)(&o.View), "view", "",
		"the `view` of routes that state none: auto, live or asked (default auto)")
	flags.StringSliceVar(&o.WatchNamespaces, "watch-namespace", nil,
		"guard only these `namespaces`, with Roles in place of a ClusterRole")
	flags.Int32Var(&o.Port, "port", 0, fmt.Sprintf("the sidecar's `port` on loopback (default %d)", guard.DefaultPort))
	flags.Int32Var(&o.AdminPort, "admin-port", 0,
		fmt.Sprintf("the sidecar's `port` for probes and metrics (default %d)", guard.DefaultAdminPort))
	flags.StringToStringVar(&o.Requests, "requests", nil,
		"the sidecar's resource `requests` (default cpu=10m,memory=64Mi)")
	flags.StringToStringVar(&o.Limits, "limits", nil, "the sidecar's resource `limits` (default memory=256Mi)")
	flags.StringVar(&o.Gateway, "gateway", "",
		"the shared gateway's `host[:port]`, in place of a sidecar (default "+guard.DefaultGateway+")")
	flags.StringVar(&f.gatewayCA, "gateway-ca-file", "", "a PEM `file` with the gateway's CA, added as a ConfigMap")
	flags.StringVar(&o.GatewayCAConfigMap, "gateway-ca-configmap", "",
		"the `name` of a ConfigMap that has the gateway's CA as ca.crt (default "+guard.DefaultGatewayCAConfigMap+")")
	for _, name := range []string{"legacy-sidecar", "audit", "port", "admin-port", "requests", "limits"} {
		flags.Lookup(name).Value = orEmpty{flags.Lookup(name).Value}
	}
	flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Name != "container" {
			flag.Annotations = map[string][]string{unsettable: nil}
		}
	})
	cmd.Flags().AddFlagSet(flags)
	cmd.Flags().BoolVar(&o.Reset, "reset", false, "return the settings that no flag names to their defaults")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("recipe", completeRecipe))
	completeWith(cmd, "via", string(guard.ViaInCluster), string(guard.ViaKubeconfig), string(guard.ViaGateway))
	completeWith(cmd, "view", string(policy.ViewAuto), string(policy.ViewLive), string(policy.ViewAsked))
	// Else the help prints a second, empty default.
	flags.Lookup("requests").DefValue, flags.Lookup("limits").DefValue = "", ""
}

// read returns the overrides, with the files that the flags name.
func (f *settingFlags) read() (overrides guard.Overrides, err error) {
	overrides = f.overrides
	f.set.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed {
			overrides.Named = append(overrides.Named, flag.Name)
		}
	})
	if f.policyFile != "" {
		overrides.Policy, err = readInput(f.policyFile)
		if err != nil {
			return overrides, fmt.Errorf("--policy: %w", err)
		}
	}
	if f.gatewayCA != "" {
		overrides.GatewayCA, err = readInput(f.gatewayCA)
		if err != nil {
			return overrides, fmt.Errorf("--gateway-ca-file: %w", err)
		}
	}
	return overrides, nil
}
