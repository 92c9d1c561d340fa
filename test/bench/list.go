package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"text/tabwriter"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"

	"replicaguard.io/replicaguard/test/cluster"
)

// longList measures a list in which every item has an HPA and the annotation. That is the view's worst case.
func (r *rig) longList(ctx context.Context) error {
	namespace, err := r.CreateNamespace(ctx, "list")
	if err != nil {
		return err
	}
	if err := r.createManyViewed(ctx, namespace); err != nil {
		return err
	}
	fmt.Printf("\nA list of autoscaled Deployments through a new replicaguard with default settings, which watches %d HPAs\n", *deployments)
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "  \titems\tsize\tdirect\tview\tratio\tview, each item\tproxy's CPU, each item\tpeak before\tpeak after")
	for _, e := range encodings {
		guard, _, err := r.startGuard(ctx, "replicaguard", "--namespace", namespace)
		if err != nil {
			return err
		}
		for _, items := range []int{*deployments / 10, *deployments} {
			path := fmt.Sprintf("%s?limit=%d", deploymentsPath(namespace), items)
			row, err := measureList(ctx, r.direct.accepting(e.mediaType), guard.accepting(e.mediaType), path, items)
			if err != nil {
				return errors.Join(fmt.Errorf("%d items in %s: %w", items, e.name, err), table.Flush())
			}
			fmt.Fprintf(table, "  %s\t%d\t%s\n", e.name, items, row)
		}
		guard.process.Kill()
	}
	return table.Flush()
}

func (r *rig) createManyViewed(ctx context.Context, namespace string) error {
	guard, _, err := r.startGuard(ctx, "view: asked", "--view", "asked", "--namespace", namespace, "--log-level=warn")
	if err != nil {
		return err
	}
	defer guard.process.Kill()
	return inParallel(ctx, *deployments, func(ctx context.Context, i int) error {
		name := fmt.Sprint("workload-", i)
		body, _ := json.Marshal(workload(namespace, name, own)) // a Deployment always marshals
		if _, err := guard.call(ctx, http.MethodPost, deploymentsPath(namespace), runtime.ContentTypeJSON, body); err != nil {
			return err
		}
		if _, err := r.direct.merge(ctx, deploymentPath(namespace, name)+"/scale", fmt.Sprintf(`{"spec":{"replicas":%d}}`, scaled)); err != nil {
			return err
		}
		_, err := r.Client.AutoscalingV2().HorizontalPodAutoscalers(namespace).Create(ctx, cluster.HPA(namespace, name, 1, 100), metav1.CreateOptions{})
		return err
	})
}

// measureList takes the median of one call by each way in each round. The calls that check the items warm up.
func measureList(ctx context.Context, direct, guard way, path string, items int) (row string, err error) {
	direct.compressed, guard.compressed = true, true
	peakBefore := guard.memory("VmHWM")
	size, err := checkList(ctx, direct, path, items, scaled)
	if err != nil {
		return "", err
	}
	if _, err := checkList(ctx, guard, path, items, own); err != nil {
		return "", err
	}
	usedBefore, err := guard.processorTime()
	if err != nil {
		return "", err
	}
	var timings [2][]time.Duration
	for range *rounds {
		for i, w := range []way{direct, guard} {
			took, err := timeList(ctx, w, path)
			if err != nil {
				return "", err
			}
			timings[i] = append(timings[i], took)
		}
	}
	used, err := guard.processorTime()
	plain, viewed := quantile(timings[0], 0.5), quantile(timings[1], 0.5)
	return fmt.Sprintf("%.1f MiB\t%.0f ms\t%.0f ms\t%.2f\t%.0f µs\t%.0f µs\t%.1f MiB\t%.1f MiB",
		float64(size)/(1<<20), plain*1e3, viewed*1e3, viewed/plain, viewed*1e6/float64(items),
		(used-usedBefore).Seconds()*1e6/float64(items**rounds), peakBefore, guard.memory("VmHWM")), err
}

func timeList(ctx context.Context, w way, path string) (time.Duration, error) {
	started := time.Now()
	list, err := w.open(ctx, http.MethodGet, path, "", nil)
	if err != nil {
		return 0, err
	}
	defer list.Close()
	_, err = io.Copy(io.Discard, list)
	return time.Since(started), err
}

func checkList(ctx context.Context, w way, path string, items int, want int32) (size int, err error) {
	body, err := w.call(ctx, http.MethodGet, path, "", nil)
	if err != nil {
		return 0, err
	}
	var list appsv1.DeploymentList
	if _, _, err := scheme.Codecs.UniversalDeserializer().Decode(body, nil, &list); err != nil {
		return 0, err
	}
	if len(list.Items) != items {
		return 0, fmt.Errorf("a list by %s has %d items, not %d", w.name, len(list.Items), items)
	}
	for i := range list.Items {
		if d := &list.Items[i]; *d.Spec.Replicas != want {
			return 0, fmt.Errorf("a list by %s shows %d replicas for %s, not %d", w.name, *d.Spec.Replicas, d.Name, want)
		}
	}
	return len(body), nil
}
