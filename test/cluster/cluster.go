package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/keyutil"
)

// Options change a cluster. The zero value suits most tests.
type Options struct {
	// APIServerFlags come after the usual flags, so they override them.
	APIServerFlags []string
	// APIServerNames are further names or addresses for the server's certificate.
	APIServerNames []string
	// Controllers run besides the usual ones.
	Controllers []string
	// FeatureGates of the API server, each as Name=true or Name=false.
	FeatureGates []string
	// NoControllerManager leaves the controllers out: no HPA acts and no pod is made.
	NoControllerManager bool
}

// Cluster is a running control plane. Its fields are for reading.
type Cluster struct {
	// Dir holds the cluster's files and logs until Stop.
	Dir string
	// Config is a cluster admin's, with no rate limit. It uses a token, so it can cross the proxy.
	Config *rest.Config
	// Client and Kubeconfig are made from Config.
	Client     *kubernetes.Clientset
	Kubeconfig string
	// Kubectl is the path of the kubectl of the server's version.
	Kubectl string
	// CA signed the serving certificate in CertFile and KeyFile, which the server reloads on
	// change. Config, Kubeconfig and the controllers trust CAFile.
	CA                        *Authority
	CAFile, CertFile, KeyFile string
	// Kubelet stands in for the cluster's one node.
	Kubelet *Kubelet
	// APIServer is the server's latest process.
	APIServer *Process

	options                      Options
	programs                     string
	version                      *version.Version
	address, etcdAddress         string
	etcd, controllers            *Process
	tokenFile, serviceAccountKey string
}

// Start returns a cluster that is ready. ctx bounds the start only; the cluster runs until Stop.
func Start(ctx context.Context, options Options) (*Cluster, error) {
	dir, err := os.MkdirTemp("", "replicaguard-cluster-")
	if err != nil {
		return nil, err
	}
	c := &Cluster{Dir: dir, options: options}
	if err := c.start(ctx); err != nil {
		c.Stop()
		return nil, fmt.Errorf("start the test cluster: %w", err)
	}
	return c, nil
}

func (c *Cluster) start(ctx context.Context) error {
	fetch, fetching := errgroup.WithContext(ctx)
	fetch.Go(func() error { return c.findKubernetes(fetching) })
	fetch.Go(func() error { return c.startEtcd(fetching) })
	if err := fetch.Wait(); err != nil {
		return err
	}
	if err := c.writeCredentials(ctx); err != nil {
		return err
	}
	if err := c.StartAPIServer(ctx); err != nil {
		return err
	}
	if err := c.WaitReady(ctx); err != nil {
		return err
	}
	if c.options.NoControllerManager {
		return nil
	}
	return c.startControllers(ctx)
}

// Stop ends every process of the cluster and removes its files.
func (c *Cluster) Stop() {
	if c.Kubelet != nil {
		c.Kubelet.stop()
	}
	for _, process := range []*Process{c.controllers, c.APIServer, c.etcd} {
		if process != nil {
			process.Kill()
		}
	}
	_ = os.RemoveAll(c.Dir) // What stays is in the system's temporary folder.
}

// AtLeast tells whether the server is Kubernetes 1.minor or later.
func (c *Cluster) AtLeast(minor uint) bool { return c.version.Minor() >= minor }

// HasAdmissionPolicies tells whether the server has MutatingAdmissionPolicy. The cluster turns it on where it is beta.
func (c *Cluster) HasAdmissionPolicies() bool { return c.AtLeast(34) }

// Version is the server's version, such as 1.34.3.
func (c *Cluster) Version() string { return c.version.String() }

// Port is the API server's.
func (c *Cluster) Port() string {
	_, port, _ := net.SplitHostPort(c.address) // FreeAddress made it.
	return port
}

func (c *Cluster) findKubernetes(ctx context.Context) (err error) {
	if c.programs, err = KubernetesDir(ctx); err != nil {
		return err
	}
	c.Kubectl = filepath.Join(c.programs, "kubectl")
	out, err := exec.CommandContext(ctx, filepath.Join(c.programs, "kube-apiserver"), "--version").Output()
	if err != nil {
		return fmt.Errorf("kube-apiserver --version: %w", err)
	}
	c.version, err = version.ParseGeneric(strings.TrimPrefix(strings.TrimSpace(string(out)), "Kubernetes "))
	return err
}

func (c *Cluster) path(name string) string { return filepath.Join(c.Dir, name) }

func (c *Cluster) launch(ctx context.Context, program string, args ...string) (*Process, error) {
	cmd := exec.CommandContext(context.WithoutCancel(ctx), program, args...)
	// These servers live for minutes, so memory is cheaper than collecting it.
	cmd.Env = append(os.Environ(), "GOGC=300")
	return StartProcess(cmd, c.path(filepath.Base(program)+".log"))
}

func (c *Cluster) startEtcd(ctx context.Context) error {
	program, err := Etcd(ctx)
	if err != nil {
		return err
	}
	var peer string
	if err := freeAddresses(ctx, &c.etcdAddress, &peer); err != nil {
		return err
	}
	if c.etcd, err = c.launch(ctx, program, "-data-dir", c.path("etcd"), "-client", c.etcdAddress, "-peer", peer); err != nil {
		return err
	}
	return c.etcd.Await(ctx, func(ctx context.Context) error {
		return get(ctx, "http://"+c.etcdAddress+"/health", io.Discard)
	})
}

func (c *Cluster) writeCredentials(ctx context.Context) (err error) {
	c.CAFile, c.CertFile, c.KeyFile = c.path("ca.crt"), c.path("apiserver.crt"), c.path("apiserver.key")
	c.Kubeconfig, c.tokenFile, c.serviceAccountKey = c.path("admin.kubeconfig"), c.path("tokens.csv"), c.path("service-account.key")
	if c.address, err = FreeAddress(ctx); err != nil {
		return err
	}
	if c.CA, err = NewAuthority(); err != nil {
		return err
	}
	signingKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return err
	}
	c.Config = &rest.Config{
		Host:            "https://" + c.address,
		BearerToken:     rand.Text(),
		TLSClientConfig: rest.TLSClientConfig{CAFile: c.CAFile},
		QPS:             -1,
	}
	if err := errors.Join(
		os.WriteFile(c.CAFile, c.CA.PEM, 0o600),
		c.CA.WriteServing(c.CertFile, c.KeyFile, append([]string{"kubernetes.default.svc"}, c.options.APIServerNames...)...),
		os.WriteFile(c.serviceAccountKey, signingKey, 0o600),
		os.WriteFile(c.tokenFile, []byte(c.Config.BearerToken+",admin,admin,system:masters\n"), 0o600),
		WriteKubeconfig(c.Kubeconfig, c.Config, ""),
	); err != nil {
		return err
	}
	if c.Client, err = kubernetes.NewForConfig(c.Config); err != nil {
		return err
	}
	c.Kubelet = newKubelet(c.Client, c.CA)
	return nil
}

// StartAPIServer starts the server on its one port and does not wait for it: see WaitReady.
func (c *Cluster) StartAPIServer(ctx context.Context) (err error) {
	args := []string{
		"--etcd-servers=http://" + c.etcdAddress,
		"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--secure-port=" + c.Port(),
		"--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.96.0.0/16",
		"--tls-cert-file=" + c.CertFile, "--tls-private-key-file=" + c.KeyFile,
		"--authorization-mode=RBAC", "--token-auth-file=" + c.tokenFile,
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file=" + c.serviceAccountKey,
		"--service-account-signing-key-file=" + c.serviceAccountKey,
		"--kubelet-preferred-address-types=InternalIP", "--allow-privileged",
	}
	gates := c.options.FeatureGates
	if c.AtLeast(32) {
		gates = append([]string{"CBORServingAndStorage=true"}, gates...)
	}
	if c.HasAdmissionPolicies() && !c.AtLeast(36) {
		gates = append([]string{"MutatingAdmissionPolicy=true"}, gates...)
		args = append(args, "--runtime-config=admissionregistration.k8s.io/v1beta1=true")
	}
	if len(gates) > 0 {
		args = append(args, "--feature-gates="+strings.Join(gates, ","))
	}
	c.APIServer, err = c.launch(ctx, filepath.Join(c.programs, "kube-apiserver"), append(args, c.options.APIServerFlags...)...)
	return err
}

// KillAPIServer ends the server as a crash would. etcd keeps the data.
func (c *Cluster) KillAPIServer() { c.APIServer.Kill() }

// WaitReady waits until the server's /readyz passes and its default namespace exists.
func (c *Cluster) WaitReady(ctx context.Context) error {
	// A client of its own, which trusts what CAFile holds now.
	config := rest.CopyConfig(c.Config)
	if err := rest.LoadTLSFiles(config); err != nil {
		return err
	}
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	return c.APIServer.Await(ctx, func(ctx context.Context) error {
		if err := client.RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error(); err != nil {
			return err
		}
		_, err := client.CoreV1().Namespaces().Get(ctx, metav1.NamespaceDefault, metav1.GetOptions{})
		return err
	})
}

func (c *Cluster) startControllers(ctx context.Context) (err error) {
	controllers := []string{
		"deployment", "replicaset", "statefulset", "replicationcontroller", "horizontalpodautoscaling",
		"serviceaccount", "root-ca-cert-publisher", "garbagecollector", "namespace", "clusterrole-aggregation",
	}
	c.controllers, err = c.launch(ctx, filepath.Join(c.programs, "kube-controller-manager"),
		"--kubeconfig="+c.Kubeconfig, "--root-ca-file="+c.CAFile,
		"--secure-port=0", "--leader-elect=false", "--kube-api-qps=1000", "--kube-api-burst=2000",
		"--horizontal-pod-autoscaler-sync-period=1s",
		"--controllers="+strings.Join(append(controllers, c.options.Controllers...), ","))
	if err != nil {
		return err
	}
	return c.controllers.Await(ctx, func(ctx context.Context) error {
		_, err := c.Client.CoreV1().ServiceAccounts(metav1.NamespaceDefault).Get(ctx, "default", metav1.GetOptions{})
		return err
	})
}
