package server

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
)

// Polling sees a kubelet's symlink swap and an editor's rename alike.
const reloadInterval = time.Second

// CredentialOptions say where the serving certificate comes from and which files to write
// for clients. The zero value makes a certificate in memory and writes nothing.
type CredentialOptions struct {
	CertFile, KeyFile, CertDir                          string
	WriteKubeconfig, ServiceAccountDir, ClientTokenFile string
}

// AddFlags binds the options to their flags.
func (o *CredentialOptions) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.CertFile, "tls-cert-file", "",
		"serve the certificate in this PEM `file`, reloaded on change (default: a certificate of its own)")
	flags.StringVar(&o.KeyFile, "tls-private-key-file", "", "the PEM `file` with the key of --tls-cert-file")
	flags.StringVar(&o.CertDir, "cert-dir", "",
		"keep its own ca.crt, tls.crt and tls.key in this `folder` across restarts (default: in memory)")
	flags.StringVar(&o.WriteKubeconfig, "write-kubeconfig", "",
		"write a kubeconfig `file` that points a client at the proxy")
	flags.StringVar(&o.ServiceAccountDir, "write-service-account", "",
		"fill this `folder` for a client to mount in place of its service-account folder")
	flags.StringVar(&o.ClientTokenFile, "client-token-file", "",
		"the `file` that holds the client's own token, for --write-kubeconfig and --write-service-account")
}

func (o CredentialOptions) validate() error {
	writesClientFiles := o.WriteKubeconfig != "" || o.ServiceAccountDir != ""
	switch {
	case (o.CertFile == "") != (o.KeyFile == ""):
		return errors.New("--tls-cert-file and --tls-private-key-file go together: " +
			"give both, or neither for a certificate of the proxy's own")
	case o.CertFile != "" && o.CertDir != "":
		return errors.New("--cert-dir is for a certificate of the proxy's own: drop either it or --tls-cert-file")
	case writesClientFiles && o.ClientTokenFile == "":
		return errors.New("a client authenticates with its own token: " +
			"name the file that holds it with --client-token-file")
	case !writesClientFiles && o.ClientTokenFile != "":
		return errors.New("--client-token-file has no effect alone: add --write-kubeconfig or --write-service-account")
	}
	return nil
}

// WriteFiles writes the certificate and the clients' files that serve would, for a proxy at listen (host:port).
func (o CredentialOptions) WriteFiles(listen string, upstream *rest.Config) error {
	_, err := newCredentials(o, listen, upstream)
	return err
}

// credentials hold the serving certificate and keep the clients' files current.
type credentials struct {
	options  CredentialOptions
	upstream *rest.Config
	// server is the URL at which a client on this host reaches the proxy.
	server  string
	serving atomic.Pointer[identity]
}

// identity is a serving certificate and what a client must trust to accept it.
type identity struct {
	certificate tls.Certificate
	trust       []byte
}

func newCredentials(options CredentialOptions, listen string, upstream *rest.Config) (*credentials, error) {
	if err := options.validate(); err != nil {
		return nil, err
	}
	host, port, err := net.SplitHostPort(listen)
	if err != nil {
		return nil, fmt.Errorf("the listen address must be host:port: %w", err)
	}
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}

	var serving *identity
	switch {
	case options.CertFile != "":
		serving, err = loadGiven(options.CertFile, options.KeyFile)
	case options.CertDir != "":
		serving, err = loadOrCreate(options.CertDir, host)
	default:
		serving, err = createInMemory(host)
	}
	if err != nil {
		return nil, err
	}

	c := &credentials{options: options, upstream: upstream, server: "https://" + net.JoinHostPort(host, port)}
	c.serving.Store(serving)
	return c, c.writeClientFiles()
}

func (c *credentials) getCertificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	return &c.serving.Load().certificate, nil
}

// ca returns the PEM certificates that a client must trust to reach the proxy.
func (c *credentials) ca() []byte { return c.serving.Load().trust }

// run follows changes to a given certificate and to the upstream CA until ctx ends.
func (c *credentials) run(ctx context.Context) {
	var logged string
	wait.UntilWithContext(ctx, func(context.Context) {
		switch err := c.reload(); {
		case err == nil:
			logged = ""
		case err.Error() != logged:
			logged = err.Error()
			slog.Warn("cannot reload certificates; keeping the last good ones", "error", err)
		}
	}, reloadInterval)
}

func (c *credentials) reload() error {
	if c.options.CertFile != "" {
		next, err := loadGiven(c.options.CertFile, c.options.KeyFile)
		if err != nil {
			return err
		}
		if !slices.EqualFunc(next.certificate.Certificate, c.serving.Load().certificate.Certificate, bytes.Equal) {
			c.serving.Store(next)
			slog.Info("reloaded the serving certificate", "file", c.options.CertFile)
		}
	}
	return c.writeClientFiles()
}

func loadGiven(certFile, keyFile string) (*identity, error) {
	certificate, err := tls.LoadX509KeyPair(certFile, keyFile)
	if err != nil {
		return nil, fmt.Errorf("--tls-cert-file %q and --tls-private-key-file %q must hold a PEM certificate "+
			"and its key: %w", certFile, keyFile, err)
	}
	// Encoded afresh, since the file may hold the key too.
	var trust []byte
	for _, der := range certificate.Certificate {
		trust = append(trust, encodeCertificate(der)...)
	}
	return &identity{certificate: certificate, trust: trust}, nil
}
