package guard

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/util/cert"

	"replicaguard.io/replicaguard/internal/policy"
)

// maxConfigMap is the API server's limit for a ConfigMap.
const maxConfigMap = 1 << 20

// imageReference is loose enough for a placeholder that a later tool fills in.
var imageReference = regexp.MustCompile(`^[\w$][\w.:/@${}=+-]*$`)

// Validate reports flags that are malformed, whatever the guard that they change.
func (o Overrides) Validate() error {
	switch {
	case !slices.Contains([]Into{"", IntoPods, IntoTemplate}, o.Into):
		return fmt.Errorf("--into %q is unknown: use pods or template", o.Into)
	case !slices.Contains([]Via{"", ViaInCluster, ViaKubeconfig, ViaGateway}, o.Via):
		return fmt.Errorf("--via %q is unknown: use in-cluster, kubeconfig or gateway", o.Via)
	}
	if len(o.Policy) > maxConfigMap {
		return errors.New("--policy is larger than the 1 MiB that a ConfigMap holds: shorten it")
	}
	if o.Policy != nil {
		if _, err := policy.Parse(o.Policy); err != nil {
			return fmt.Errorf("--policy: %w", err)
		}
	}
	if o.GatewayCA == nil {
		return nil
	}
	if o.GatewayCAConfigMap != "" {
		return errors.New("--gateway-ca-file makes a ConfigMap and --gateway-ca-configmap names one that exists: " +
			"give one of them")
	}
	if _, err := cert.ParseCertsPEM(o.GatewayCA); err != nil {
		return fmt.Errorf("--gateway-ca-file must hold the gateway's CA as PEM: %w", err)
	}
	return nil
}

// checkNothingUnset is for a first injection. There an empty flag has nothing to unset, and is more likely a shell
// variable that nobody set, which must not widen the guard.
func (o Overrides) checkNothingUnset() error {
	for _, flag := range []struct {
		name  string
		empty bool
	}{
		{"policy", o.Policy == nil}, {"watch-namespace", len(o.WatchNamespaces) == 0}, {"via", o.Via == ""},
		{"gateway", o.Gateway == ""}, {"gateway-ca-file", o.GatewayCA == nil},
		{"gateway-ca-configmap", o.GatewayCAConfigMap == ""},
	} {
		if flag.empty && o.Names(flag.name) {
			return fmt.Errorf("--%s is empty, and there is no guard whose setting it could unset: "+
				"give it a value, or leave it out", flag.name)
		}
	}
	return nil
}

// validate reports settings that are malformed or do not fit together, under the names of their flags.
func (s Settings) validate() error {
	if s.UsesGateway() {
		return s.validateGateway()
	}
	switch {
	case s.Image == "":
		return errors.New("--image is required: name the replicaguard image that you built and pushed")
	case !imageReference.MatchString(s.Image):
		return fmt.Errorf("--image %q is not an image reference: write it as REGISTRY/NAME:TAG", s.Image)
	case min(s.port(), s.adminPort()) < 1024 || max(s.port(), s.adminPort()) > 65535 || s.port() == s.adminPort():
		return errors.New("--port and --admin-port must differ and lie from 1024 to 65535, " +
			"since the sidecar does not run as root")
	case s.LegacySidecar && s.Into == IntoPods:
		return errors.New("--into pods adds only native sidecars: drop --legacy-sidecar, or give --into template")
	}
	for _, namespace := range s.WatchNamespaces {
		if err := ValidateNamespace("--watch-namespace", namespace); err != nil {
			return err
		}
	}
	if _, err := policy.ParseView(string(cmp.Or(s.View, policy.ViewAuto))); err != nil {
		return fmt.Errorf("--view: %w", err)
	}
	return nil
}

func (s Settings) validateGateway() error {
	if s.Into == IntoPods {
		return errors.New("--into pods adds a sidecar, and a gateway needs none: give --into template")
	}
	sidecarOnly := s
	sidecarOnly.Into, sidecarOnly.Container, sidecarOnly.Via = "", "", ""
	sidecarOnly.Gateway, sidecarOnly.GatewayCAConfigMap = "", ""
	if unused := append(sidecarOnly.Flags(), s.Extras()...); len(unused) > 0 {
		return fmt.Errorf("a gateway adds no sidecar, so %s would have no effect: set that in the gateway's own "+
			"values, and give --reset to drop an earlier sidecar's settings", strings.Join(unused, " "))
	}
	host, port := s.gatewayAddress()
	number, err := strconv.ParseUint(port, 10, 16)
	if err != nil || number == 0 || net.ParseIP(host) == nil && len(validation.IsDNS1123Subdomain(host)) > 0 {
		return fmt.Errorf("--gateway %q is not HOST or HOST:PORT: write it like %s", s.Gateway, DefaultGateway)
	}
	if s.GatewayCAConfigMap != "" && len(validation.IsDNS1123Subdomain(s.GatewayCAConfigMap)) > 0 {
		return fmt.Errorf("--gateway-ca-configmap %q is not the name of a ConfigMap: "+
			"use lower-case letters, digits, '-' and '.'", s.GatewayCAConfigMap)
	}
	return nil
}

// ValidateNamespace reports a flag's value that cannot be a namespace's name.
func ValidateNamespace(flag, name string) error {
	if problems := validation.IsDNS1123Label(name); len(problems) > 0 {
		return fmt.Errorf("%s %q is not a namespace's name: %s", flag, name, strings.Join(problems, "; "))
	}
	return nil
}
