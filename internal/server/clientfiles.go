package server

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
)

const contextName = "replicaguard"

// writeClientFiles brings the clients' files up to date. They hold certificates and the path of the
// client's own token, and never the proxy's key or its upstream credential.
func (c *credentials) writeClientFiles() error {
	if c.options.ClientTokenFile == "" {
		return nil
	}
	// The client has a working directory of its own.
	token, err := filepath.Abs(c.options.ClientTokenFile)
	if err != nil {
		return fmt.Errorf("--client-token-file: %w", err)
	}
	if path := c.options.WriteKubeconfig; path != "" {
		if err := c.writeKubeconfig(path, token); err != nil {
			return fmt.Errorf("--write-kubeconfig %q: %w", path, err)
		}
	}
	if dir := c.options.ServiceAccountDir; dir != "" {
		if err := c.writeServiceAccount(dir, token); err != nil {
			return fmt.Errorf("--write-service-account %q: %w", dir, err)
		}
	}
	return nil
}

func (c *credentials) writeKubeconfig(path, token string) error {
	if old, err := os.ReadFile(path); err == nil && len(old) > 0 {
		config, err := clientcmd.Load(old)
		if err != nil || config.CurrentContext != contextName || len(config.Contexts) != 1 {
			return errors.New("the file exists and replicaguard did not write it: name a new file")
		}
	}
	// In a pod the namespace lies beside the token, and clients expect it as their default.
	namespace, err := os.ReadFile(filepath.Join(filepath.Dir(token), "namespace"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	data, err := clientcmd.Write(clientcmdapi.Config{
		CurrentContext: contextName,
		Clusters: map[string]*clientcmdapi.Cluster{contextName: {
			Server: c.server, CertificateAuthorityData: c.ca(),
		}},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{contextName: {TokenFile: token}},
		Contexts: map[string]*clientcmdapi.Context{contextName: {
			Cluster: contextName, AuthInfo: contextName, Namespace: strings.TrimSpace(string(namespace)),
		}},
	})
	if err != nil {
		return err
	}
	return writeFile(path, data, 0o644)
}

// writeServiceAccount links to what the kubelet rotates, so no copy goes stale.
// A link to a file that the cluster does not project reads as a missing file.
func (c *credentials) writeServiceAccount(dir, token string) error {
	for _, name := range []string{"token", "namespace", "service-ca.crt"} {
		target := filepath.Join(filepath.Dir(token), name)
		if name == "token" {
			target = token
		}
		if err := ensureLink(filepath.Join(dir, name), target); err != nil {
			return err
		}
	}
	// Clients also verify kubelets and the real server with this file.
	upstream, err := c.upstreamCA()
	if err != nil {
		return err
	}
	return writeFile(filepath.Join(dir, "ca.crt"), slices.Concat(c.ca(), upstream), 0o644)
}

// upstreamCA is empty where the API server is trusted through the system's roots.
func (c *credentials) upstreamCA() ([]byte, error) {
	if c.upstream.CAFile == "" {
		return c.upstream.CAData, nil
	}
	certs, err := cert.CertsFromFile(c.upstream.CAFile)
	if err != nil {
		return nil, fmt.Errorf("the API server's CA file must hold PEM certificates: %w", err)
	}
	return cert.EncodeCertificates(certs...)
}

// writeFile replaces path in one step, so that a reader never sees half of it.
func writeFile(path string, data []byte, mode fs.FileMode) error {
	if old, err := os.ReadFile(path); err == nil && bytes.Equal(old, data) {
		return nil
	}
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	temp, err := os.CreateTemp(dir, ".replicaguard-*")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(temp.Name()) }()
	_, err = temp.Write(data)
	// Chmod, because the client may run as another user whatever the umask is.
	if err := errors.Join(err, temp.Chmod(mode), temp.Sync(), temp.Close()); err != nil {
		return err
	}
	return os.Rename(temp.Name(), path)
}

// ensureLink makes path a symbolic link to target, and replaces nothing.
func ensureLink(path, target string) error {
	if current, err := os.Readlink(path); err == nil && current == target {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	err := os.Symlink(target, path)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%q exists and is not a link to %q: name an empty folder", path, target)
	}
	return err
}
