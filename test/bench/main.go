// Command bench measures replicaguard on the test cluster against the API server itself, kubectl proxy and an
// admission policy. With -soak it runs mixed load for that long instead. Memory is read from /proc, so it needs Linux.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"strings"
	"syscall"
	"time"

	"replicaguard.io/replicaguard/test/cluster"
)

// The parts that leave thousands of objects behind come last.
const allParts = "latency,view,shapes,streams,autoscalers,list"

var (
	rounds      = flag.Int("rounds", 9, "rounds of each measure; the spread is taken over these")
	samples     = flag.Int("samples", 150, "calls by each way in a round")
	parts       = flag.String("parts", allParts, "which parts to run")
	deployments = flag.Int("deployments", 10_000, "items in the longer list; the shorter has a tenth")
	settle      = flag.Duration("settle", 30*time.Second, "how long an operator has to finish a release")
	baseline    = flag.String("baseline", "", "another build of replicaguard, to measure beside this one")
	soak        = flag.Duration("soak", 0, "run mixed load for this long, and fail on a reset or on growth")
)

func main() {
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	var options cluster.Options
	if *soak == 0 {
		options = withPolicies
	}
	options.NoControllerManager = true
	c, err := cluster.Start(ctx, options)
	if err != nil {
		return err
	}
	defer c.Stop()
	r, err := newRig(ctx, c)
	if err != nil {
		return err
	}
	defer r.stop()
	fmt.Printf("Kubernetes %s, %d cores, %s/%s, %s\n", c.Version(), runtime.NumCPU(), runtime.GOOS, runtime.GOARCH, runtime.Version())
	if *soak > 0 {
		return r.soak(ctx, *soak)
	}
	known := map[string]func(context.Context) error{
		"latency": r.latency, "view": r.view, "shapes": shapes, "streams": r.streams, "autoscalers": r.manyAutoscalers, "list": r.longList,
	}
	for name := range strings.SplitSeq(*parts, ",") {
		part := known[name]
		if part == nil {
			return fmt.Errorf("-parts: %q is not one of %s", name, allParts)
		}
		if err := part(ctx); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}
