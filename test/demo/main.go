// Command demo runs one legacy operator against a real API server and a real HPA, first directly
// and then through replicaguard, and draws what became of the replica count. It then shows an operator
// that checks its own count, and finishes a release only through replicaguard.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"k8s.io/klog/v2"

	"replicaguard.io/replicaguard/test/cluster"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	klog.SetLogger(klog.Logger{})
	err := demo(ctx)
	interrupted := ctx.Err() != nil
	stop()
	switch {
	case interrupted:
		fmt.Fprintln(os.Stderr, "Interrupted. Everything that the demo started has ended.")
		os.Exit(130)
	case err != nil:
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func demo(ctx context.Context) error {
	for _, need := range []struct {
		title string
		get   func(context.Context) (string, error)
	}{
		{"Getting Kubernetes", cluster.KubernetesDir},
		{"Building etcd", cluster.Etcd},
		{"Building replicaguard", cluster.Binary},
	} {
		if _, err := step(need.title, func() (string, error) { return need.get(ctx) }); err != nil {
			return err
		}
	}
	c, err := step("Starting etcd, kube-apiserver and kube-controller-manager", func() (*cluster.Cluster, error) {
		return cluster.Start(ctx, cluster.Options{})
	})
	if err != nil {
		return err
	}
	defer c.Stop()

	operator, err := c.CreateAccount(ctx, namespace, "legacy-operator", cluster.Rule("apps", "deployments", "get,create,update"))
	if err != nil {
		return err
	}
	fmt.Printf("\nOn Kubernetes %s, an HPA wants %d replicas. Every %s an operator rewrites\n"+
		"the whole Deployment with a new image and replicas: %d.\n\n", c.Version(), autoscaled, reconcileEvery, hardCoded)

	direct, err := step("Running the operator directly", func() (recording, error) {
		return record(ctx, c, operator.Config, "direct")
	})
	if err != nil {
		return err
	}
	direct.draw(os.Stdout)

	guarded, err := step("Running the same operator through replicaguard", func() (recording, error) {
		proxy, err := c.StartProxy(ctx, cluster.ProxyOptions{Args: []string{"--service-account", operator.String()}})
		if err != nil {
			return recording{}, err
		}
		defer proxy.Kill()
		return record(ctx, c, proxy.Route(operator.Config), "guarded")
	})
	if err != nil {
		return err
	}
	guarded.draw(os.Stdout)
	if err := judge(direct, guarded); err != nil {
		return err
	}
	return showStuckRelease(ctx, c, operator)
}

func judge(direct, guarded recording) error {
	switch {
	case direct.resets() == 0:
		return errors.New("the unguarded count never fell, so the demo shows nothing")
	case slices.ContainsFunc(guarded.points, func(p point) bool { return p.count < autoscaled }):
		return errors.New("the guarded count fell")
	case guarded.imagesLanded != reconciles:
		return fmt.Errorf("only %d of %d guarded image changes landed", guarded.imagesLanded, reconciles)
	}
	return nil
}
