package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"replicaguard.io/replicaguard/test/cluster"
)

// The autoscaler's count, and the operator's.
const scaled, own = 5, 2

// rig is a cluster with an operator's account, and the processes that were started on it.
type rig struct {
	*cluster.Cluster
	namespace string
	operator  *cluster.Account
	direct    way
	processes []*cluster.Process
}

func newRig(ctx context.Context, c *cluster.Cluster) (r *rig, err error) {
	r = &rig{Cluster: c}
	if r.namespace, err = c.CreateNamespace(ctx, "bench"); err != nil {
		return nil, err
	}
	if r.operator, err = c.CreateAccount(ctx, r.namespace, "operator"); err != nil {
		return nil, err
	}
	if err := c.Grant(ctx, r.operator, "", cluster.Rule("*", "*", "*")); err != nil {
		return nil, err
	}
	r.direct, err = newWay("direct", r.operator.Config)
	return r, err
}

func (r *rig) stop() {
	for _, p := range r.processes {
		p.Kill()
	}
}

// way is one route to the API server.
type way struct {
	name, host string
	client     *http.Client
	process    *cluster.Process
	// accept is the encoding of replies, if not JSON.
	accept string
	// compressed lets the client ask for gzip, as client-go does.
	compressed bool
}

func (w way) accepting(mediaType string) way {
	w.accept = mediaType
	return w
}

func newWay(name string, config *rest.Config) (way, error) {
	client, err := rest.HTTPClientFor(config)
	return way{name: name, host: config.Host, client: client}, err
}

func (r *rig) startGuard(ctx context.Context, name string, args ...string) (way, *cluster.Proxy, error) {
	return r.startGuardWith(ctx, name, cluster.ProxyOptions{Args: args})
}

func (r *rig) startGuardWith(ctx context.Context, name string, options cluster.ProxyOptions) (way, *cluster.Proxy, error) {
	options.Args = append(options.Args, "--service-account", r.operator.String())
	proxy, err := r.StartProxy(ctx, options)
	if err != nil {
		return way{}, nil, err
	}
	r.processes = append(r.processes, proxy.Process)
	w, err := newWay(name, proxy.Route(r.operator.Config))
	w.process = proxy.Process
	return w, proxy, err
}

func (r *rig) startKubectlProxy(ctx context.Context) (way, error) {
	address, err := cluster.FreeAddress(ctx)
	if err != nil {
		return way{}, err
	}
	kubeconfig := filepath.Join(r.Dir, "operator.kubeconfig")
	if err := cluster.WriteKubeconfig(kubeconfig, r.operator.Config, ""); err != nil {
		return way{}, err
	}
	host, port, _ := strings.Cut(address, ":")
	w := way{name: "kubectl proxy", host: "http://" + address, client: &http.Client{Transport: &http.Transport{}}}
	cmd := exec.CommandContext(ctx, r.Kubectl, "--kubeconfig", kubeconfig, "proxy", "--address", host, "--port", port)
	if w.process, err = cluster.StartProcess(cmd, filepath.Join(r.Dir, "kubectl-proxy.log")); err != nil {
		return way{}, err
	}
	r.processes = append(r.processes, w.process)
	return w, w.process.Await(ctx, func(ctx context.Context) error {
		_, err := w.call(ctx, http.MethodGet, "/version", "", nil)
		return err
	})
}

// open returns the body of a response of 2xx. The response comes in the encoding of a PUT's body, else in the way's.
func (w way) open(ctx context.Context, method, path, contentType string, body []byte) (io.ReadCloser, error) {
	req, err := http.NewRequestWithContext(ctx, method, w.host+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", contentType)
	if !w.compressed {
		req.Header.Set("Accept-Encoding", "identity")
	}
	if method == http.MethodPut {
		req.Header.Set("Accept", contentType)
	} else if w.accept != "" {
		req.Header.Set("Accept", w.accept)
	}
	resp, err := w.client.Do(req)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode/100 != 2 {
		defer resp.Body.Close()
		message, _ := io.ReadAll(resp.Body)
		return nil, fmt.Errorf("%s %s by %s: %s: %.300q", method, path, w.name, resp.Status, message)
	}
	return resp.Body, nil
}

func (w way) call(ctx context.Context, method, path, contentType string, body []byte) ([]byte, error) {
	stream, err := w.open(ctx, method, path, contentType, body)
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	return io.ReadAll(stream)
}

func (w way) merge(ctx context.Context, path, patch string) ([]byte, error) {
	return w.call(ctx, http.MethodPatch, path, "application/merge-patch+json", []byte(patch))
}

// memory returns a figure of /proc/PID/status in MiB: VmRSS is the resident memory, and VmHWM its peak.
func (w way) memory(field string) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", w.process.PID()))
	_, rest, _ := strings.Cut(string(status), field+":")
	var kibibytes float64
	if _, err := fmt.Sscan(rest, &kibibytes); err != nil {
		panic("cannot read a process's memory from /proc, which needs Linux")
	}
	return kibibytes / 1024
}

// processorTime is what the process has used so far, in steps of 10 ms.
func (w way) processorTime() (time.Duration, error) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", w.process.PID()))
	if err != nil {
		return 0, err
	}
	// The 14th and 15th fields, as the program's name has no space.
	var user, system int64
	_, err = fmt.Sscan(strings.Join(strings.Fields(string(stat))[13:15], " "), &user, &system)
	return time.Duration(user+system) * 10 * time.Millisecond, err
}

// workload is a Deployment of a usual size: about 3 KB of JSON once stored.
func workload(namespace, name string, replicas int32) *appsv1.Deployment {
	d := cluster.Deployment(namespace, name, replicas)
	container := &d.Spec.Template.Spec.Containers[0]
	container.Ports = []corev1.ContainerPort{{Name: "http", ContainerPort: 8080}}
	container.Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m")}
	for i := range 10 {
		container.Env = append(container.Env, corev1.EnvVar{Name: fmt.Sprint("SETTING_", i), Value: "a value of a usual length"})
	}
	return d
}

func deploymentsPath(namespace string) string {
	return "/apis/apps/v1/namespaces/" + namespace + "/deployments"
}

func deploymentPath(namespace, name string) string { return deploymentsPath(namespace) + "/" + name }

func configMapsPath(namespace string) string {
	return "/api/v1/namespaces/" + namespace + "/configmaps"
}

// createAutoscaled makes a workload at the autoscaler's count, and its HPA.
func (r *rig) createAutoscaled(ctx context.Context, namespace, name string) error {
	if _, err := r.Client.AutoscalingV2().HorizontalPodAutoscalers(namespace).Create(ctx, cluster.HPA(namespace, name, 1, 100), metav1.CreateOptions{}); err != nil {
		return err
	}
	_, err := r.Client.AppsV1().Deployments(namespace).Create(ctx, workload(namespace, name, scaled), metav1.CreateOptions{})
	return err
}
