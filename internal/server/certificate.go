package server

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"time"

	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

const (
	caName = "replicaguard CA"
	// Clients read a CA once, so it must outlive any pod. Its key is dropped
	// after one signature, so a long life lets nobody issue more.
	certificateLifetime = 10 * 365 * 24 * time.Hour
	clockSkew           = time.Hour
)

// serviceNames are the API server's in every cluster. Some clients dial the address that they
// are given and expect one of these. Only the proxy's own clients trust its CA.
var serviceNames = []string{
	"kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc.cluster.local",
}

// ownFiles is the proxy's own CA, certificate and key, as PEM.
type ownFiles struct{ ca, cert, key []byte }

func createInMemory(host string) (*identity, error) {
	files, err := generateCertificate(host)
	if err != nil {
		return nil, err
	}
	return files.identity(host)
}

// loadOrCreate reuses the certificate in dir while it is good for host. It
// replaces only files that an earlier run wrote.
func loadOrCreate(dir, host string) (*identity, error) {
	var files ownFiles
	// In the order of writing: a run that was cut short leaves a ca.crt that marks the rest as ours.
	layout := []struct {
		name string
		data *[]byte
		mode fs.FileMode
	}{{"ca.crt", &files.ca, 0o644}, {"tls.crt", &files.cert, 0o644}, {"tls.key", &files.key, 0o600}}

	found := false
	for _, file := range layout {
		data, err := os.ReadFile(filepath.Join(dir, file.name))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("--cert-dir must be a folder that this user can read: %w", err)
		}
		*file.data = data
		found = found || len(data) > 0
	}
	if found {
		kept, err := files.identity(host)
		if err == nil {
			return kept, nil
		}
		if !isOwnCA(files.ca) {
			return nil, fmt.Errorf("--cert-dir %q holds certificate files that replicaguard did not write "+
				"and cannot use (%w): name an empty folder, or serve them with --tls-cert-file", dir, err)
		}
		slog.Warn("replacing the kept certificate; running clients must read the new CA", "dir", dir, "cause", err)
	}

	files, err := generateCertificate(host)
	if err != nil {
		return nil, err
	}
	for _, file := range layout {
		if err := writeFile(filepath.Join(dir, file.name), *file.data, file.mode); err != nil {
			return nil, fmt.Errorf("--cert-dir must be a folder that this user can write: %w", err)
		}
	}
	return files.identity(host)
}

// identity checks that the files belong together and are good for host today.
func (f ownFiles) identity(host string) (*identity, error) {
	certificate, err := tls.X509KeyPair(f.cert, f.key)
	if err != nil {
		return nil, err
	}
	roots, err := cert.NewPoolFromBytes(f.ca)
	if err != nil {
		return nil, err
	}
	if _, err := certificate.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: host}); err != nil {
		return nil, err
	}
	return &identity{certificate: certificate, trust: f.ca}, nil
}

func isOwnCA(data []byte) bool {
	certs, err := cert.ParseCertsPEM(data)
	return err == nil && certs[0].Subject.CommonName == caName
}

func generateCertificate(host string) (ownFiles, error) {
	now := time.Now()
	ca := &x509.Certificate{
		Subject:               pkix.Name{CommonName: caName},
		NotBefore:             now.Add(-clockSkew),
		NotAfter:              now.Add(certificateLifetime),
		KeyUsage:              x509.KeyUsageCertSign,
		IsCA:                  true,
		MaxPathLenZero:        true,
		BasicConstraintsValid: true,
	}
	leaf := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "replicaguard"},
		NotBefore:   ca.NotBefore,
		NotAfter:    ca.NotAfter,
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		DNSNames:    append([]string{"localhost"}, serviceNames...),
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback},
	}
	if leaf.VerifyHostname(host) != nil {
		if ip := net.ParseIP(host); ip != nil {
			leaf.IPAddresses = append(leaf.IPAddresses, ip)
		} else {
			leaf.DNSNames = append(leaf.DNSNames, host)
		}
	}

	ca, caKey, err := issue(ca, nil, nil)
	if err != nil {
		return ownFiles{}, fmt.Errorf("make a CA: %w", err)
	}
	leaf, key, err := issue(leaf, ca, caKey)
	if err != nil {
		return ownFiles{}, fmt.Errorf("make a certificate for %q: %w", host, err)
	}
	keyPEM, err := keyutil.MarshalPrivateKeyToPEM(key)
	return ownFiles{ca: encodeCertificate(ca.Raw), cert: encodeCertificate(leaf.Raw), key: keyPEM}, err
}

// issue makes a key and its certificate, self-signed where parent is nil.
func issue(template, parent *x509.Certificate, parentKey crypto.Signer) (*x509.Certificate, crypto.Signer, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	if parent == nil {
		parent, parentKey = template, key
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent, &key.PublicKey, parentKey)
	if err != nil {
		return nil, nil, err
	}
	issued, err := x509.ParseCertificate(der)
	return issued, key, err
}

func encodeCertificate(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: cert.CertificateBlockType, Bytes: der})
}
