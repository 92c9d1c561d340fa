package main

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"

	"replicaguard.io/replicaguard/test/cluster"
)

// target is a workload of one way's own, and the count that the reply to a write by that way must show.
type target struct {
	way
	namespace, workload string
	want                int32
}

// putStyle is how an operator writes.
type putStyle struct {
	title, mediaType string
	versioned        bool
	// busy changes the status before each write, as a controller does during a rollout.
	busy bool
}

var putStyles = []putStyle{
	{"PUT in JSON, no version, object at rest", runtime.ContentTypeJSON, false, false},
	{"PUT in JSON, no version, status changed just before", runtime.ContentTypeJSON, false, true},
	{"PUT in protobuf, with a version, object at rest", runtime.ContentTypeProtobuf, true, false},
	{"PUT in protobuf, with a version, status changed just before", runtime.ContentTypeProtobuf, true, true},
}

func (r *rig) latency(ctx context.Context) error {
	plain, err := r.startKubectlProxy(ctx)
	if err != nil {
		return err
	}
	guard, _, err := r.startGuard(ctx, "replicaguard")
	if err != nil {
		return err
	}
	targets := []target{{r.direct, r.namespace, "a", own}, {plain, r.namespace, "b", own}, {guard, r.namespace, "c", scaled}}
	// kubectl proxy serves HTTP/1.1, which costs less than the HTTP/2 that client-go picks.
	for i, variant := range []struct{ name, env string }{
		{"with GOMAXPROCS=1", "GOMAXPROCS=1"}, {"over HTTP/1.1", ""}, {"over HTTP/1.1 with GOMAXPROCS=1", "GOMAXPROCS=1"},
	} {
		_, proxy, err := r.startGuardWith(ctx, variant.name, cluster.ProxyOptions{Env: strings.Fields(variant.env)})
		if err != nil {
			return err
		}
		config := proxy.Route(r.operator.Config)
		if i > 0 {
			config.NextProtos = []string{"http/1.1"}
		}
		w, err := newWay("replicaguard "+variant.name, config)
		if err != nil {
			return err
		}
		targets = append(targets, target{w, r.namespace, fmt.Sprint("d", i), scaled})
	}
	if *baseline != "" {
		w, _, err := r.startGuardWith(ctx, "baseline", cluster.ProxyOptions{Binary: *baseline})
		if err != nil {
			return err
		}
		targets = append(targets, target{w, r.namespace, "f", scaled})
	}
	var gets, watches []arm
	for _, t := range targets {
		if err := r.createAutoscaled(ctx, t.namespace, t.workload); err != nil {
			return err
		}
		watch, err := r.configMapEventArm(ctx, t)
		if err != nil {
			return err
		}
		gets, watches = append(gets, getArm(ctx, t.way, t.path(), anyReply)), append(watches, watch)
	}
	if err := compare("GET", gets...); err != nil {
		return err
	}
	if err := compare("From a direct write to its watch event", watches...); err != nil {
		return err
	}
	admitted, err := r.policyTarget(ctx)
	if err != nil {
		return err
	}
	for _, style := range putStyles {
		if err := r.comparePuts(ctx, style, append(targets, admitted)...); err != nil {
			return err
		}
	}
	fmt.Printf("\nResident memory after that load: replicaguard %.1f MiB (peak %.1f), kubectl proxy %.1f MiB\n", guard.memory("VmRSS"), guard.memory("VmHWM"), plain.memory("VmRSS"))
	return nil
}

// policyTarget gives the policy its best case: it is evaluated once for each HPA in the namespace, and here there is one.
func (r *rig) policyTarget(ctx context.Context) (t target, err error) {
	t = target{way: r.direct, workload: "e", want: scaled}
	t.name = "admission policy"
	if t.namespace, err = r.CreateNamespace(ctx, "policy"); err != nil {
		return t, err
	}
	if err := r.createAutoscaled(ctx, t.namespace, t.workload); err != nil {
		return t, err
	}
	return t, r.installPolicy(ctx, t)
}

func (t target) path() string { return deploymentPath(t.namespace, t.workload) }

// check makes sure that each way does the work that it is timed for.
func (t target) check(response []byte) (version string, err error) {
	var stored appsv1.Deployment
	if _, _, err := scheme.Codecs.UniversalDeserializer().Decode(response, nil, &stored); err != nil {
		return "", err
	}
	if *stored.Spec.Replicas != t.want {
		return "", fmt.Errorf("a reply by %s shows %d replicas, not %d", t.name, *stored.Spec.Replicas, t.want)
	}
	return stored.ResourceVersion, nil
}

func (t target) shows(reply []byte) error {
	_, err := t.check(reply)
	return err
}

// getArm times a GET, and then checks its reply.
func getArm(ctx context.Context, w way, path string, check func(reply []byte) error) arm {
	return arm{w.name, func() (time.Duration, error) {
		started := time.Now()
		reply, err := w.call(ctx, http.MethodGet, path, "", nil)
		took := time.Since(started)
		if err == nil {
			err = check(reply)
		}
		return took, err
	}}
}

func anyReply([]byte) error { return nil }

func (r *rig) comparePuts(ctx context.Context, style putStyle, targets ...target) error {
	var arms []arm
	for _, t := range targets {
		live, err := r.Client.AppsV1().Deployments(t.namespace).Get(ctx, t.workload, metav1.GetOptions{})
		if err != nil {
			return err
		}
		arms = append(arms, r.putArm(ctx, style, t, live.ResourceVersion))
	}
	return compare(style.title, arms...)
}

func (r *rig) putArm(ctx context.Context, style putStyle, t target, version string) arm {
	encoding, _ := runtime.SerializerInfoForMediaType(scheme.Codecs.SupportedMediaTypes(), style.mediaType)
	serial := 0
	return arm{t.name, func() (time.Duration, error) {
		serial++
		if style.busy {
			changed, err := r.Client.AppsV1().Deployments(t.namespace).Patch(ctx, t.workload, "application/merge-patch+json",
				fmt.Appendf(nil, `{"status":{"replicas":%d}}`, serial), metav1.PatchOptions{}, "status")
			if err != nil {
				return 0, err
			}
			version = changed.ResourceVersion
		}
		desired := workload(t.namespace, t.workload, own)
		// A write that left the spec as it was would be taken for a loop, and start the view.
		desired.Spec.RevisionHistoryLimit = new(int32(serial))
		if style.versioned {
			desired.ResourceVersion = version
		}
		var body bytes.Buffer
		if err := encoding.Serializer.Encode(desired, &body); err != nil {
			return 0, err
		}
		started := time.Now()
		response, err := t.call(ctx, http.MethodPut, t.path(), style.mediaType, body.Bytes())
		took := time.Since(started)
		if err == nil {
			version, err = t.check(response)
		}
		return took, err
	}}
}
