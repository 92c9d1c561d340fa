package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	"replicaguard.io/replicaguard/internal/cli/output"
	"replicaguard.io/replicaguard/internal/kube"
	"replicaguard.io/replicaguard/internal/version"
)

var errNoCluster = errors.New("no cluster is configured; name a kubeconfig with --kubeconfig or $KUBECONFIG")

// clusterFlags are kubectl's flags, for the commands that use a cluster.
type clusterFlags struct {
	kubeconfig    string
	overrides     clientcmd.ConfigOverrides
	allNamespaces bool
	output        output.Format
}

// addTo is for a command that prints a table.
func (f *clusterFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().BoolVarP(&f.allNamespaces, "all-namespaces", "A", false, "look in all namespaces")
	cmd.Flags().VarP(&f.output, "output", "o", "print this format in place of a table")
	completeWith(cmd, "output", "json", "yaml")
	f.addConnectionTo(cmd)
}

func (f *clusterFlags) addConnectionTo(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVarP(&f.overrides.Context.Namespace, "namespace", "n", "",
		"the `namespace` to look in (default: the context's)")
	flags.StringVar(&f.kubeconfig, "kubeconfig", "",
		"the kubeconfig `file` (default: $KUBECONFIG, ~/.kube/config, in-cluster)")
	flags.StringVar(&f.overrides.CurrentContext, "context", "", "the `name` of the kubeconfig's context to use")
	flags.StringVar(&f.overrides.AuthInfo.Impersonate, "as", "", "the `user` to impersonate")
	flags.StringArrayVar(&f.overrides.AuthInfo.ImpersonateGroups, "as-group", nil,
		"a `group` to impersonate; may be repeated")
	flags.StringVar(&f.overrides.Timeout, "request-timeout", "",
		"the `duration` to wait for each request (default 30s)")
	cobra.CheckErr(errors.Join(
		cmd.RegisterFlagCompletionFunc("context", f.completeContexts),
		cmd.RegisterFlagCompletionFunc("namespace", f.completeNamespaces),
	))
}

func (f *clusterFlags) loader() clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = f.kubeconfig, nil
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &f.overrides)
}

// connect returns a client and the namespace to look in, which is empty for all.
func (f *clusterFlags) connect() (*kube.Client, string, error) {
	// client-go logs what it also returns as an error.
	klog.SetLogger(klog.Logger{})
	if _, err := clientcmd.ParseTimeout(cmp.Or(f.overrides.Timeout, "0")); err != nil {
		return nil, "", fmt.Errorf("--request-timeout %q is no duration; write it like 30s", f.overrides.Timeout)
	}
	loader := f.loader()
	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, "", errNoCluster
	} else if err != nil {
		return nil, "", fmt.Errorf("read the kubeconfig: %w; check --kubeconfig and --context", err)
	}
	config.UserAgent = "replicaguard/" + version.Get().Version
	client, err := kube.New(config)
	if err != nil || f.allNamespaces {
		return client, metav1.NamespaceAll, err
	}
	namespace, _, err := loader.Namespace()
	return client, namespace, err
}

// selection returns the flags that point another command at the same cluster, as the same user.
func (f *clusterFlags) selection() (words []string) {
	if f.kubeconfig != "" {
		words = append(words, "--kubeconfig", f.kubeconfig)
	}
	if f.overrides.CurrentContext != "" {
		words = append(words, "--context", f.overrides.CurrentContext)
	}
	if user := f.overrides.AuthInfo.Impersonate; user != "" {
		words = append(words, "--as", user)
	}
	for _, group := range f.overrides.AuthInfo.ImpersonateGroups {
		words = append(words, "--as-group", group)
	}
	return words
}

func (f *clusterFlags) completeContexts(*cobra.Command, []string, string) (names []string, _ cobra.ShellCompDirective) {
	config, _ := f.loader().RawConfig() // Without one there is nothing to offer.
	for name := range config.Contexts {
		names = append(names, name)
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

func (f *clusterFlags) completeNamespaces(
	cmd *cobra.Command, _ []string, _ string,
) (names []string, _ cobra.ShellCompDirective) {
	if client, _, err := f.connect(); err == nil {
		add := func(namespace *metav1.PartialObjectMetadata) { names = append(names, namespace.Name) }
		_, _ = kube.List(cmd.Context(), client, kube.Resource("", "v1", "namespaces"), "", add)
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

// adoptName makes the program a kubectl plugin when its file is named as one.
func adoptName(root *cobra.Command, argv []string) {
	program := filepath.Base(argv[0])
	if strings.HasPrefix(program, "kubectl_complete-") {
		root.SetArgs(append([]string{cobra.ShellCompRequestCmd}, argv[1:]...))
	} else if !strings.HasPrefix(program, "kubectl-") {
		return
	}
	root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl " + root.Name()}
	for _, cmd := range root.Commands() {
		cmd.Example = strings.ReplaceAll(cmd.Example, " "+root.Name()+" "+cmd.Name(), " "+cmd.CommandPath())
	}
}

// printError keeps an error's lines, and lets nothing in them act on the terminal.
func printError(out io.Writer, err error) {
	printer := output.NewPrinter(out)
	for line := range strings.Lines("error: " + err.Error()) {
		// Cobra indents its suggestions with a tab.
		if rest, indented := strings.CutPrefix(line, "\t"); indented {
			line = "  " + rest
		}
		printer.Line("%s", strings.TrimSuffix(line, "\n"))
	}
}

// errFound ends a command that worked and found something wrong, which it has already printed.
var errFound = errors.New("found something to fix")

// foundExitStatus tells a finding from an error, whose status is 1.
const foundExitStatus = 2
