package server

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"replicaguard.io/replicaguard/internal/guard"
	"replicaguard.io/replicaguard/internal/policy"
)

const podNamespaceFile = "/var/run/secrets/kubernetes.io/serviceaccount/namespace"

// Options are the flags of serve.
type Options struct {
	Kubeconfig, Context string
	Listen, AdminListen string
	Credentials         CredentialOptions
	ServiceAccounts     []string
	PolicyFile, Record  string
	Mode, View          string
	Namespaces          []string
	LogLevel, LogFormat string
	linger              lingering
}

// AddFlags binds the options to their flags.
func (o *Options) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.Kubeconfig, "kubeconfig", "",
		"the API server, and the proxy's own identity (default: $KUBECONFIG, in-cluster, ~/.kube/config)")
	flags.StringVar(&o.Context, "context", "", "the kubeconfig context to use")
	flags.StringVar(&o.Listen, "listen", "127.0.0.1:6444", "address of the HTTPS proxy")
	flags.StringVar(&o.AdminListen, "admin-listen", "127.0.0.1:9644",
		"address of /livez, /readyz, /metrics and /status, over HTTP")
	flags.StringSliceVar(&o.ServiceAccounts, "service-account", nil, "guard the writes of this `NAMESPACE/NAME`; "+
		"repeat for more (default: every caller, unless the policy has routes)")
	flags.StringVar(&o.PolicyFile, "policy", "", "policy `file`, reloaded on change")
	flags.StringVar(&o.Mode, "mode", string(policy.Enforce), "mode of routes that state none: enforce, audit or pass")
	flags.StringVar(&o.View, "view", string(policy.ViewAuto), "view of routes that state none: auto, live or asked")
	flags.StringSliceVarP(&o.Namespaces, "namespace", "n", nil,
		"watch and guard only this `namespace`, so that a Role is enough; repeat for more (default: all)")
	flags.StringVar(&o.Record, "record", "",
		"keep a record for this workload, as `[NAMESPACE/]KIND/NAME` (default: $"+guard.RecordVariable+")")
	flags.StringVar(&o.LogLevel, "log-level", "info", "debug, info, warn or error")
	flags.StringVar(&o.LogFormat, "log-format", "json", "json or text")
	flags.DurationVar(&o.linger.delay, "shutdown-delay", 0,
		"keep serving this long after SIGTERM, while a Service takes the pod out")
	flags.DurationVar(&o.linger.wait, "shutdown-wait", 0,
		"then keep serving up to this long, until every client has disconnected")
	o.Credentials.AddFlags(flags)
}

// ParseArgs reads the options from a guard's command line. It skips unknown flags, which may be another release's.
func ParseArgs(args []string) (Options, error) {
	var options Options
	flags := pflag.NewFlagSet("serve", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	options.AddFlags(flags)
	err := flags.ParseAll(args, func(flag *pflag.Flag, value string) error {
		// The value may be a $(VARIABLE) that only the kubelet can expand. Such a flag is skipped.
		_ = flags.Set(flag.Name, value)
		return nil
	})
	return options, err
}

func (o Options) validate() error {
	for _, account := range o.ServiceAccounts {
		if _, err := policy.ParseServiceAccount(account); err != nil {
			return fmt.Errorf("--service-account: %w", err)
		}
	}
	if _, err := policy.ParseMode(o.Mode); err != nil {
		return fmt.Errorf("--mode: %w", err)
	}
	if _, err := policy.ParseView(o.View); err != nil {
		return fmt.Errorf("--view: %w", err)
	}
	for _, namespace := range o.Namespaces {
		if len(validation.IsDNS1123Label(namespace)) > 0 {
			return fmt.Errorf("--namespace: %q is not valid; write the name of one namespace, "+
				"such as prod (patterns belong in the policy)", namespace)
		}
	}
	return o.Credentials.validate()
}

// recordedWorkload returns the zero Workload if there is to be no record. Manifests use the
// variable, which an older image ignores where it would refuse the flag.
func (o Options) recordedWorkload() (guard.Workload, error) {
	stated := cmp.Or(o.Record, os.Getenv(guard.RecordVariable))
	if stated == "" {
		return guard.Workload{}, nil
	}
	workload, err := guard.ParseWorkload(stated)
	if err != nil {
		return workload, fmt.Errorf("--record: %w", err)
	}
	if workload.Namespace == "" {
		namespace, err := os.ReadFile(podNamespaceFile)
		if err != nil {
			slog.Warn("keeping no record, since the pod's namespace is not known; name it as NAMESPACE/KIND/NAME",
				"error", err)
			return guard.Workload{}, nil
		}
		workload.Namespace = strings.TrimSpace(string(namespace))
	}
	return workload, nil
}

// upstream finds the API server: the flag, then $KUBECONFIG, the pod's account and ~/.kube/config.
func (o Options) upstream() (*rest.Config, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = o.Kubeconfig, nil
	if o.Kubeconfig == "" && o.Context == "" && os.Getenv(clientcmd.RecommendedConfigPathEnvVar) == "" {
		if config, err := rest.InClusterConfig(); err == nil {
			return config, nil
		}
	}
	for _, path := range rules.GetLoadingPrecedence() {
		if sameFile(path, o.Credentials.WriteKubeconfig) {
			return nil, fmt.Errorf("--write-kubeconfig names %s, from which the proxy finds the API server; "+
				"write to another file, or name the real one with --kubeconfig", path)
		}
	}
	// Loaded directly, since client-go's deferred loader falls back to the pod's account in silence.
	file, err := rules.Load()
	if err != nil {
		return nil, fmt.Errorf("cannot read the kubeconfig: %w; name a readable one with --kubeconfig", err)
	}
	if len(file.Clusters) == 0 {
		return nil, errors.New("found no API server: there is no kubeconfig with a cluster in it, " +
			"and no pod's service account; name a kubeconfig with --kubeconfig")
	}
	loader := clientcmd.NewNonInteractiveClientConfig(*file, o.Context, &clientcmd.ConfigOverrides{}, rules)
	config, err := loader.ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("cannot use the kubeconfig: %w; correct it, or pick a context with --context", err)
	}
	return config, nil
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}
