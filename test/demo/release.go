package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	appsclient "k8s.io/client-go/kubernetes/typed/apps/v1"
	"k8s.io/client-go/rest"

	"replicaguard.io/replicaguard/internal/text"
	"replicaguard.io/replicaguard/test/cluster"
)

const (
	// maxPasses leaves room for the three rounds that start the view.
	maxPasses = 12
	// requeueAfter is longer than the HPA takes to undo a reset.
	requeueAfter = 2100 * time.Millisecond
)

// attempt is one run of the stepwise operator, and what the cluster then held.
type attempt struct {
	passes []pass
	// counts is the history of spec.replicas.
	counts []int32
	image  string
}

// showStuckRelease has one operator try one release, first directly and then through a guard with no flag.
func showStuckRelease(ctx context.Context, c *cluster.Cluster, operator *cluster.Account) error {
	fmt.Printf("Another operator checks its own count first, and mends one difference a pass. It is to release %s.\n\n", path.Base(releasedImage))
	direct, err := step("Running it directly", func() (attempt, error) { return tryRelease(ctx, c, operator.Config, "release-direct") })
	if err != nil {
		return err
	}
	direct.draw(os.Stdout)

	guarded, err := step("Running it through replicaguard, with no flag", func() (attempt, error) {
		proxy, err := c.StartProxy(ctx, cluster.ProxyOptions{})
		if err != nil {
			return attempt{}, err
		}
		defer proxy.Kill()
		return tryRelease(ctx, c, proxy.Route(operator.Config), "release-guarded")
	})
	if err != nil {
		return err
	}
	guarded.draw(os.Stdout)
	return judgeRelease(direct, guarded)
}

func tryRelease(ctx context.Context, c *cluster.Cluster, operator *rest.Config, name string) (a attempt, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stored := c.Client.AppsV1().Deployments(namespace)
	if err := createAutoscaled(ctx, c, stored, name); err != nil {
		return a, err
	}
	history, err := c.WatchCount(ctx, appsv1.SchemeGroupVersion.WithResource("deployments"), namespace, name)
	if err != nil {
		return a, err
	}
	apps, err := appsclient.NewForConfig(operator)
	if err != nil {
		return a, err
	}
	for range maxPasses {
		// After a conflict with the Deployment's controller, it just tries again.
		if p, err := mendOne(ctx, apps.Deployments(namespace), name); err == nil {
			a.passes = append(a.passes, p)
		} else if !apierrors.IsConflict(err) {
			return a, err
		}
		if a.done() {
			break
		}
		if err := pause(ctx, requeueAfter); err != nil {
			return a, err
		}
	}
	live, err := stored.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return a, err
	}
	err = history.Sync(ctx)
	a.counts, a.image = history.Counts(), cluster.Image(live)
	return a, err
}

func (a attempt) done() bool { return len(a.passes) > 0 && a.passes[len(a.passes)-1].wrote == "" }

func (a attempt) resets() (resets int) {
	for _, count := range a.counts {
		if count < autoscaled {
			resets++
		}
	}
	return resets
}

// draw gives one line to each run of equal passes.
func (a attempt) draw(w io.Writer) {
	fmt.Fprintln(w)
	first := 0
	for i, p := range a.passes {
		if i+1 < len(a.passes) && a.passes[i+1] == p {
			continue
		}
		numbers, action := fmt.Sprintf("pass %d", i+1), "is done"
		if first < i {
			numbers = fmt.Sprintf("passes %d-%d", first+1, i+1)
		}
		if p.wrote != "" {
			action = "writes " + p.wrote
		}
		fmt.Fprintf(w, "  %-12s reads %s, %s\n", numbers, p.read, action)
		first = i + 1
	}
	fmt.Fprintf(w, "  %-12s holds %s, after %s\n\n", "the cluster", describe(a.counts[len(a.counts)-1], a.image), text.Count(a.resets(), "reset"))
}

func judgeRelease(direct, guarded attempt) error {
	switch {
	case direct.done():
		return errors.New("the release finished without the guard, so the demo shows nothing")
	case guarded.image != releasedImage || !guarded.done():
		return errors.New("the release did not finish through the guard")
	case guarded.resets() > 0:
		return fmt.Errorf("the guarded count moved during the release: %v", guarded.counts)
	}
	return nil
}
