package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	"k8s.io/apimachinery/pkg/runtime"

	"replicaguard.io/replicaguard/test/cluster"
)

// encoding is one in which the view edits replies.
type encoding struct{ name, mediaType string }

var encodings = []encoding{{"JSON", runtime.ContentTypeJSON}, {"protobuf", runtime.ContentTypeProtobuf}}

// view measures what it costs to show an operator its own count.
func (r *rig) view(ctx context.Context) error {
	namespace, err := r.CreateNamespace(ctx, "view")
	if err != nil {
		return err
	}
	type variant struct {
		name    string
		options cluster.ProxyOptions
		want    int32
	}
	variants := []variant{
		{"default, no annotation", cluster.ProxyOptions{}, scaled},
		{"shown its own count", cluster.ProxyOptions{Args: []string{"--view", "asked"}}, own},
	}
	if *baseline != "" {
		variants = append(variants, variant{"baseline, default", cluster.ProxyOptions{Binary: *baseline}, scaled})
	}
	targets := []target{{r.direct, namespace, "direct", scaled}}
	for i, v := range variants {
		v.options.Args = append(v.options.Args, "--namespace", namespace)
		w, _, err := r.startGuardWith(ctx, v.name, v.options)
		if err != nil {
			return err
		}
		targets = append(targets, target{w, namespace, fmt.Sprint("guarded-", i), v.want})
	}
	for _, t := range targets {
		if err := r.createRunning(ctx, t); err != nil {
			return err
		}
	}
	asked := targets[2]
	body, _ := json.Marshal(workload(namespace, asked.workload, own)) // a Deployment always marshals
	if _, err := asked.call(ctx, http.MethodPut, asked.path(), runtime.ContentTypeJSON, body); err != nil {
		return err
	}
	for _, e := range encodings {
		if err := r.compareViewedReads(ctx, e, targets); err != nil {
			return err
		}
	}
	if err := r.compareOtherReads(ctx, targets); err != nil {
		return err
	}
	if err := r.compareViewedPuts(ctx, targets[0], asked); err != nil {
		return err
	}
	fmt.Printf("\nResident memory after that load: view: asked %.1f MiB (peak %.1f)\n", asked.memory("VmRSS"), asked.memory("VmHWM"))
	return nil
}

// createRunning gives a workload counters for the autoscaler's pods, which the view edits too.
func (r *rig) createRunning(ctx context.Context, t target) error {
	if err := r.createAutoscaled(ctx, t.namespace, t.workload); err != nil {
		return err
	}
	_, err := r.direct.merge(ctx, t.path()+"/status", fmt.Sprintf(
		`{"status":{"replicas":%[1]d,"updatedReplicas":%[1]d,"readyReplicas":%[1]d,"availableReplicas":%[1]d}}`, scaled))
	return err
}

func (r *rig) compareViewedReads(ctx context.Context, e encoding, targets []target) error {
	ctx, endWatches := context.WithCancel(ctx)
	defer endWatches()
	var gets, events []arm
	for _, t := range targets {
		w := t.accepting(e.mediaType)
		event, err := r.eventArm(ctx, w, deploymentsPath(t.namespace), t.workload, t.shows)
		if err != nil {
			return err
		}
		gets, events = append(gets, getArm(ctx, w, t.path(), t.shows)), append(events, event)
	}
	if err := compare("GET of an autoscaled Deployment in "+e.name, gets...); err != nil {
		return err
	}
	return compare("From a direct write to that Deployment to its watch event in "+e.name, events...)
}

func (r *rig) compareOtherReads(ctx context.Context, targets []target) error {
	ctx, endWatches := context.WithCancel(ctx)
	defer endWatches()
	var gets, events []arm
	for _, t := range targets {
		event, err := r.configMapEventArm(ctx, t)
		if err != nil {
			return err
		}
		gets, events = append(gets, getArm(ctx, t.way, configMapsPath(t.namespace)+"/"+t.workload, anyReply)), append(events, event)
	}
	if err := compare("GET of a ConfigMap, which the view does not cover", gets...); err != nil {
		return err
	}
	return compare("From a direct write to that ConfigMap to its watch event", events...)
}

// compareViewedPuts relies on each versioned PUT stating the version in the reply to the one before.
func (r *rig) compareViewedPuts(ctx context.Context, direct, asked target) error {
	direct.want = own
	styles := []putStyle{{title: "PUT in JSON, no version, so with a read", mediaType: runtime.ContentTypeJSON}}
	for _, e := range encodings {
		styles = append(styles, putStyle{title: "PUT in " + e.name + " of the version just shown", mediaType: e.mediaType, versioned: true})
	}
	for _, style := range styles {
		if err := r.comparePuts(ctx, style, direct, asked); err != nil {
			return err
		}
	}
	// The view's replies look the same whether the count was kept or not.
	truth := target{r.direct, asked.namespace, asked.workload, scaled}
	_, err := getArm(ctx, truth.way, truth.path(), truth.shows).once()
	return err
}
