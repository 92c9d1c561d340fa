package main

import (
	"context"
	"fmt"
	"os"
	"text/tabwriter"
	"time"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"replicaguard.io/replicaguard/test/cluster"
)

const (
	oldImage, newImage = "example.invalid/app:1", "example.invalid/app:2"
	releaseAfter       = 5 * time.Second
	restPasses         = 10
)

// defence is what stands between an operator and the count.
type defence struct {
	name   string
	policy bool
	// guard has replicaguard's flags. It is nil without it.
	guard []string
}

var defences = []defence{
	{name: "no setting", guard: []string{}},
	{name: "unguarded"},
	{name: "admission policy", policy: true},
	{name: "view: live", guard: []string{"--view", "live"}},
	{name: "view: asked", guard: []string{"--view", "asked"}},
}

// trial is what became of one operator. Only writes to the Deployment count, accepted or not.
type trial struct {
	writes, writesAtRest, resets int
	ending                       string
}

// shapes counts the writes of real operators under the real HPA controller, so it needs a cluster of its own.
func shapes(ctx context.Context) error {
	c, err := cluster.Start(ctx, withPolicies)
	if err != nil {
		return err
	}
	defer c.Stop()
	r, err := newRig(ctx, c)
	if err != nil {
		return err
	}
	defer r.stop()
	fmt.Printf("\nWrites from a scale of %d to %d, through a release %s later, until the operator settles or %s more have passed;\n"+
		"and through %d seconds with a resync in each; then at rest, through as many more\n", own, scaled, releaseAfter, *settle, restPasses)
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "  \t\twrites\tat rest\tresets\tthe release")
	for _, d := range defences {
		trials, err := r.tryShapes(ctx, d)
		if err != nil {
			return fmt.Errorf("%s: %w", d.name, err)
		}
		var sum trial
		for i, t := range trials {
			fmt.Fprintf(table, "  %s\t%s\t%d\t%d\t%d\t%s\n", d.name, cluster.Shapes[i], t.writes, t.writesAtRest, t.resets, t.ending)
			sum = trial{writes: sum.writes + t.writes, writesAtRest: sum.writesAtRest + t.writesAtRest, resets: sum.resets + t.resets}
		}
		fmt.Fprintf(table, "  %s\tall\t%d\t%d\t%d\t\n", d.name, sum.writes, sum.writesAtRest, sum.resets)
	}
	return table.Flush()
}

// tryShapes runs one operator of each shape, all at once.
func (r *rig) tryShapes(ctx context.Context, d defence) ([]trial, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	defer r.stop()
	var operators []*cluster.Operator
	for _, shape := range cluster.Shapes {
		operator, err := r.startShape(ctx, d, shape)
		if err != nil {
			return nil, err
		}
		operators = append(operators, operator)
	}
	trials := make([]trial, len(operators))
	group, trying := errgroup.WithContext(ctx)
	for i, operator := range operators {
		group.Go(func() (err error) {
			trials[i], err = r.try(trying, operator)
			return err
		})
	}
	return trials, group.Wait()
}

// startShape returns an operator that has finished its first release, in a namespace of its own.
func (r *rig) startShape(ctx context.Context, d defence, shape cluster.Shape) (*cluster.Operator, error) {
	namespace, err := r.CreateNamespace(ctx, string(shape))
	if err != nil {
		return nil, err
	}
	if err := r.Kubelet.RunPods(ctx, namespace); err != nil {
		return nil, err
	}
	app, err := r.CreateApp(ctx, namespace, "web", oldImage, own)
	if err != nil {
		return nil, err
	}
	config := r.operator.Config
	if d.guard != nil {
		_, proxy, err := r.startGuard(ctx, d.name, append(d.guard, "--namespace", namespace)...)
		if err != nil {
			return nil, err
		}
		config = proxy.Route(config)
	}
	operator, err := r.StartOperator(ctx, app, cluster.OperatorOptions{Shape: shape, Config: config})
	if err != nil {
		return nil, err
	}
	r.processes = append(r.processes, operator.Process)
	if err := operator.Await(ctx, func(ctx context.Context) error { return settled(ctx, operator, oldImage, own) }); err != nil {
		return nil, err
	}
	if d.policy {
		err = r.installPolicy(ctx, target{r.direct, namespace, app.Name, own})
	}
	return operator, err
}

// settled fails unless the image runs at that count, and the operator has said so and asked for no further pass.
func settled(ctx context.Context, operator *cluster.Operator, image string, count int32) error {
	pass, err := operator.CurrentPass(ctx)
	if err != nil {
		return err
	}
	state, err := operator.App.State(ctx)
	if err == nil && (!pass.Finished || state.Reported != image || state.Deployment.ResourceVersion != pass.DeploymentVersion || *state.Deployment.Spec.Replicas != count) {
		err = fmt.Errorf("%s is not settled at %d replicas", image, count)
	}
	return err
}

func (r *rig) try(ctx context.Context, operator *cluster.Operator) (t trial, err error) {
	app := operator.App
	history, err := r.WatchCount(ctx, appsv1.SchemeGroupVersion.WithResource("deployments"), app.Namespace, app.Name)
	if err != nil {
		return t, err
	}
	before := len(operator.Writes())
	if err := app.Scale(ctx, scaled); err != nil {
		return t, err
	}
	if err := pause(ctx, releaseAfter); err != nil {
		return t, err
	}
	if err := app.Release(ctx, newImage); err != nil {
		return t, err
	}
	if t.ending, err = awaitEnding(ctx, operator); err != nil {
		return t, err
	}
	// An operator that finishes whatever the count gets the view only from its resyncs.
	if err := resync(ctx, app); err != nil {
		return t, err
	}
	t.writes = len(operator.Writes()) - before
	if err := resync(ctx, app); err != nil {
		return t, err
	}
	t.writesAtRest = len(operator.Writes()) - before - t.writes
	counts := history.Counts()
	for i := 1; i < len(counts); i++ {
		if counts[i] < counts[i-1] {
			t.resets++
		}
	}
	return t, nil
}

func resync(ctx context.Context, app *cluster.App) error {
	for range restPasses {
		if err := app.Touch(ctx); err != nil {
			return err
		}
		if err := pause(ctx, time.Second); err != nil {
			return err
		}
	}
	return nil
}

func awaitEnding(ctx context.Context, operator *cluster.Operator) (string, error) {
	released := time.Now()
	if wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, *settle, true, func(ctx context.Context) (bool, error) {
		return settled(ctx, operator, newImage, scaled) == nil, nil
	}) == nil {
		return fmt.Sprintf("settled after %.1f s", time.Since(released).Seconds()), nil
	}
	state, err := operator.App.State(ctx)
	switch {
	case err != nil:
		return "", err
	case cluster.Image(state.Deployment) != newImage:
		return "did not land", nil
	case state.Reported != newImage:
		return "landed, not reported", nil
	}
	return "reported, not settled", nil
}

func pause(ctx context.Context, duration time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(duration):
		return nil
	}
}
