// Command operator runs one of several common shapes of controller-runtime operator. Each keeps a Deployment for
// every App in its namespace, and knows nothing of autoscalers. Tests read its output: see journal.go.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

type options struct {
	kubeconfig, namespace, shape string
	resync                       time.Duration
}

func main() {
	var o options
	// A set of its own, since controller-runtime puts a -kubeconfig that has fallbacks in the global one.
	flags := flag.NewFlagSet("operator", flag.ExitOnError)
	flags.StringVar(&o.kubeconfig, "kubeconfig", "", "the only way to a cluster")
	flags.StringVar(&o.namespace, "namespace", "", "where the Apps are")
	flags.StringVar(&o.shape, "shape", "", "one of the functions in shapes.go")
	flags.DurationVar(&o.resync, "resync", 0, "look again this long after a pass that finished")
	_ = flags.Parse(os.Args[1:]) // It exits on an error.
	log.SetLogger(logr.FromSlogHandler(slog.NewTextHandler(os.Stderr, nil)))
	if err := run(signals.SetupSignalHandler(), o); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, o options) error {
	converge := shapes[o.shape]
	if converge == nil || o.kubeconfig == "" || o.namespace == "" {
		return errors.New("state -kubeconfig, -namespace and a known -shape; see -help")
	}
	config, err := clientcmd.BuildConfigFromFlags("", o.kubeconfig)
	if err != nil {
		return err
	}
	config.QPS = -1 // as controller-runtime's own loader sets it
	config.Wrap(journalWrites)
	scheme := runtime.NewScheme()
	addAppToScheme(scheme)
	if err := appsv1.AddToScheme(scheme); err != nil {
		return err
	}
	m, err := manager.New(config, manager.Options{
		Scheme:  scheme,
		Cache:   cache.Options{DefaultNamespaces: map[string]cache.Config{o.namespace: {}}},
		Metrics: metricsserver.Options{BindAddress: "0"},
	})
	if err != nil {
		return err
	}
	r := &reconciler{client: m.GetClient(), converge: converge, resync: o.resync}
	if err := builder.ControllerManagedBy(m).For(&App{}).Owns(&appsv1.Deployment{}).Complete(r); err != nil {
		return err
	}
	return m.Start(ctx)
}
