package server

import (
	"bytes"
	"context"
	"crypto/x509"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/cert"
)

const proxyAddress = "127.0.0.1:6444"

func prepare(t *testing.T, options CredentialOptions, upstream *rest.Config) *credentials {
	t.Helper()
	c, err := newCredentials(options, proxyAddress, upstream)
	require.NoError(t, err)
	return c
}

// verify checks the served certificate as a client that trusts ca and dials host would.
func verify(c *credentials, ca []byte, host string) error {
	served, err := c.getCertificate(nil)
	if err != nil {
		return err
	}
	roots, err := cert.NewPoolFromBytes(ca)
	if err != nil {
		return err
	}
	_, err = served.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: host})
	return err
}

func newFiles(t *testing.T) ownFiles {
	t.Helper()
	files, err := generateCertificate("localhost")
	require.NoError(t, err)
	return files
}

func put(t *testing.T, dir, name string, data []byte) string {
	t.Helper()
	path := filepath.Join(dir, name)
	require.NoError(t, writeFile(path, data, 0o600))
	return path
}

func read(t *testing.T, path ...string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	require.NoError(t, err)
	return data
}

func TestOwnCertificateCoversTheListenAddress(t *testing.T) {
	for address, host := range map[string]string{
		":1": "127.0.0.1", "0.0.0.0:1": "localhost", "[::]:1": "::1", "192.0.2.7:1": "192.0.2.7", "guard.test:1": "guard.test",
	} {
		c, err := newCredentials(CredentialOptions{}, address, &rest.Config{})
		require.NoError(t, err, address)
		assert.NoError(t, verify(c, c.ca(), host), address)
		assert.Error(t, verify(c, c.ca(), "other.test"), address)
	}
}

// kube-rs 0.77 to 0.80 dials KUBERNETES_SERVICE_HOST and verifies kubernetes.default.svc.
func TestOwnCertificateHasTheAPIServersNames(t *testing.T) {
	c := prepare(t, CredentialOptions{}, &rest.Config{})
	for _, host := range []string{"kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc.cluster.local"} {
		assert.NoError(t, verify(c, c.ca(), host))
	}
}

func TestCAOutlivesARestart(t *testing.T) {
	options := CredentialOptions{CertDir: filepath.Join(t.TempDir(), "new")}
	first := prepare(t, options, &rest.Config{})
	assert.NoError(t, verify(prepare(t, options, &rest.Config{}), first.ca(), "127.0.0.1"))
	assert.Equal(t, first.ca(), read(t, options.CertDir, "ca.crt"))

	key, err := os.Stat(filepath.Join(options.CertDir, "tls.key"))
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), key.Mode())
}

func TestHalfWrittenCertDirIsRepaired(t *testing.T) {
	dir := t.TempDir()
	put(t, dir, "ca.crt", newFiles(t).ca)
	c := prepare(t, CredentialOptions{CertDir: dir}, &rest.Config{})
	assert.NoError(t, verify(c, read(t, dir, "ca.crt"), "127.0.0.1"))
}

func TestOthersFilesAreNeverReplaced(t *testing.T) {
	for name, options := range map[string]func(dir string) CredentialOptions{
		"tls.key": func(dir string) CredentialOptions { return CredentialOptions{CertDir: dir} },
		"config": func(dir string) CredentialOptions {
			return CredentialOptions{WriteKubeconfig: filepath.Join(dir, "config"), ClientTokenFile: "t"}
		},
		"token": func(dir string) CredentialOptions {
			return CredentialOptions{ServiceAccountDir: dir, ClientTokenFile: "t"}
		},
	} {
		dir := t.TempDir()
		path := put(t, dir, name, []byte("current-context: production\n"))
		_, err := newCredentials(options(dir), proxyAddress, &rest.Config{})
		assert.ErrorContains(t, err, "name a", name)
		assert.Equal(t, "current-context: production\n", string(read(t, path)), name)
	}
}

func TestFlagsThatDoNotFit(t *testing.T) {
	for want, options := range map[string]CredentialOptions{
		"give both":                {CertFile: "c"},
		"drop either":              {CertFile: "c", KeyFile: "k", CertDir: "d"},
		"with --client-token-file": {WriteKubeconfig: "k"},
		"has no effect alone":      {ClientTokenFile: "t"},
		"must hold a PEM":          {CertFile: "missing", KeyFile: "missing"},
	} {
		_, err := newCredentials(options, proxyAddress, &rest.Config{})
		assert.ErrorContains(t, err, want)
	}
}

func TestBadPairKeepsTheLastGood(t *testing.T) {
	dir, old, next := t.TempDir(), newFiles(t), newFiles(t)
	c := prepare(t, CredentialOptions{CertFile: put(t, dir, "crt", old.cert), KeyFile: put(t, dir, "key", old.key)}, &rest.Config{})

	put(t, dir, "crt", next.cert)
	require.Error(t, c.reload())
	assert.NoError(t, verify(c, old.ca, "localhost"))

	put(t, dir, "key", next.key)
	require.NoError(t, c.reload())
	assert.NoError(t, verify(c, next.ca, "localhost"))
}

func TestKubeconfigHoldsOnlyTheClientsToken(t *testing.T) {
	dir, files := t.TempDir(), newFiles(t)
	put(t, dir, "namespace", []byte("shop\n"))
	combined := put(t, dir, "both.pem", slices.Concat(files.cert, files.key))
	options := CredentialOptions{CertFile: combined, KeyFile: combined, WriteKubeconfig: filepath.Join(dir, "config"), ClientTokenFile: put(t, dir, "token", []byte("client"))}
	prepare(t, options, &rest.Config{})
	c := prepare(t, options, &rest.Config{BearerToken: "proxy"})

	loaded, err := clientcmd.NewClientConfigFromBytes(read(t, options.WriteKubeconfig))
	require.NoError(t, err)
	config, err := loaded.ClientConfig()
	require.NoError(t, err)
	assert.Equal(t, "https://"+proxyAddress, config.Host)
	assert.Equal(t, options.ClientTokenFile, config.BearerTokenFile)
	assert.Equal(t, "client", config.BearerToken)
	assert.NoError(t, verify(c, config.CAData, "127.0.0.1"))
	assert.NotContains(t, string(config.CAData), "PRIVATE KEY")
	namespace, _, err := loaded.Namespace()
	require.NoError(t, err)
	assert.Equal(t, "shop", namespace)
}

func TestServiceAccountFolderFollowsRotations(t *testing.T) {
	projected, shared := t.TempDir(), t.TempDir()
	oldCA, nextCA := newFiles(t).ca, newFiles(t).ca
	put(t, projected, "namespace", []byte("shop"))
	upstream := &rest.Config{TLSClientConfig: rest.TLSClientConfig{CAFile: put(t, projected, "ca.crt", oldCA)}}
	c := prepare(t, CredentialOptions{ServiceAccountDir: shared, ClientTokenFile: put(t, projected, "token", []byte("one"))}, upstream)

	assert.Equal(t, "shop", string(read(t, shared, "namespace")))
	assert.Equal(t, slices.Concat(c.ca(), oldCA), read(t, shared, "ca.crt"))
	assert.NoFileExists(t, filepath.Join(shared, "tls.key"))
	bundle, err := os.Stat(filepath.Join(shared, "ca.crt"))
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o644), bundle.Mode())

	put(t, projected, "token", []byte("two"))
	assert.Equal(t, "two", string(read(t, shared, "token")))

	ctx, stop := context.WithCancel(t.Context())
	done := make(chan struct{})
	go func() { c.run(ctx); close(done) }()
	defer func() { stop(); <-done }()
	put(t, projected, "ca.crt", nextCA)
	assert.Eventually(t, func() bool {
		data, _ := os.ReadFile(filepath.Join(shared, "ca.crt"))
		return bytes.Equal(data, slices.Concat(c.ca(), nextCA))
	}, time.Minute, 20*time.Millisecond)
}
