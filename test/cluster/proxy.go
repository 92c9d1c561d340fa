package cluster

import (
	"cmp"
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/client-go/rest"
)

// ProxyOptions describe one `replicaguard serve`.
type ProxyOptions struct {
	// Kubeconfig is the proxy's own identity. The default is the cluster admin's.
	Kubeconfig string
	// Args come after the flags for the kubeconfig, the ports and the certificate folder.
	Args []string
	// Binary is the program to run. The default is built from the checkout.
	Binary string
	// Env is added to this program's environment.
	Env []string
	// NoWait returns without waiting for /readyz.
	NoWait bool
}

// Proxy is a `replicaguard serve` process. Its ports, certificate and log last across restarts.
type Proxy struct {
	*Process
	// Listen and Admin are the host:port of the HTTPS port and of the admin port.
	Listen, Admin string
	// CAFile is what Route trusts. Set it when Args name a certificate.
	CAFile string

	command, env []string
	dir          string
}

// StartProxy builds replicaguard and runs it until Stop or Kill. ctx bounds the start only.
func (c *Cluster) StartProxy(ctx context.Context, options ProxyOptions) (*Proxy, error) {
	binary, err := Binary(ctx)
	if err != nil {
		return nil, err
	}
	p := &Proxy{env: options.Env}
	if p.dir, err = os.MkdirTemp(c.Dir, "proxy-"); err != nil {
		return nil, err
	}
	if err := freeAddresses(ctx, &p.Listen, &p.Admin); err != nil {
		return nil, err
	}
	p.command = []string{cmp.Or(options.Binary, binary), "serve", "--kubeconfig", cmp.Or(options.Kubeconfig, c.Kubeconfig), "--listen", p.Listen, "--admin-listen", p.Admin}
	if !slices.ContainsFunc(options.Args, func(arg string) bool { return strings.HasPrefix(arg, "--tls-cert-file") }) {
		p.command = append(p.command, "--cert-dir", p.dir)
		p.CAFile = filepath.Join(p.dir, "ca.crt")
	}
	p.command = append(p.command, options.Args...)
	if err := p.Start(ctx); err != nil {
		return nil, err
	}
	path := "/readyz"
	if options.NoWait {
		path = "/livez"
	}
	if err := p.awaitOK(ctx, path); err != nil {
		p.Kill()
		return nil, err
	}
	return p, nil
}

// Start runs the proxy again after Stop or Kill, and does not wait for it: see WaitReady.
func (p *Proxy) Start(ctx context.Context) error {
	cmd := exec.CommandContext(context.WithoutCancel(ctx), p.command[0], p.command[1:]...)
	cmd.Env = append(os.Environ(), p.env...)
	process, err := StartProcess(cmd, filepath.Join(p.dir, "replicaguard.log"))
	if err == nil {
		p.Process = process
	}
	return err
}

// WaitReady waits until /readyz passes.
func (p *Proxy) WaitReady(ctx context.Context) error { return p.awaitOK(ctx, "/readyz") }

func (p *Proxy) awaitOK(ctx context.Context, path string) error {
	return p.Await(ctx, func(ctx context.Context) error { return get(ctx, "http://"+p.Admin+path, io.Discard) })
}

// Get returns the body of a path of the admin port. Any answer but 200 is an error.
func (p *Proxy) Get(ctx context.Context, path string) (string, error) {
	var body strings.Builder
	err := get(ctx, "http://"+p.Admin+path, &body)
	return body.String(), err
}

// Route returns a copy of config that reaches the API server through the proxy.
func (p *Proxy) Route(config *rest.Config) *rest.Config {
	routed := rest.CopyConfig(config)
	routed.Host = "https://" + p.Listen
	routed.TLSClientConfig = rest.TLSClientConfig{CAFile: p.CAFile}
	return routed
}
