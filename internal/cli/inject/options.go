package inject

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

// Via is the way in: how the operator's client is pointed at the guard.
type Via string

const (
	// ViaInCluster redirects the in-cluster configuration to a sidecar. It is the default.
	ViaInCluster Via = "in-cluster"
	// ViaKubeconfig sets KUBECONFIG to a file that a sidecar writes.
	ViaKubeconfig Via = "kubeconfig"
	// ViaGateway redirects the in-cluster configuration to a shared gateway.
	ViaGateway Via = "gateway"
)

// Output is what Run returns.
type Output string

const (
	// OutputManifests is the whole input with the change made. It is the default.
	OutputManifests Output = "manifests"
	// OutputPatch is the change to the workload, as a strategic merge patch.
	OutputPatch Output = "patch"
	// OutputResources is what a patch cannot carry: the RBAC objects and ConfigMaps.
	OutputResources Output = "resources"
)

// Defaults for the Options that are left zero.
const (
	DefaultPort               = 6444
	DefaultAdminPort          = 9644
	DefaultGateway            = "replicaguard.replicaguard.svc"
	DefaultGatewayCAConfigMap = "replicaguard-ca"
)

// MaxInput is the size in bytes of the largest input that Run takes, all files together.
const MaxInput = 64 << 20

// The API server's limit for a ConfigMap.
const maxConfigMap = 1 << 20

// Options describes one injection. Each field is the flag of the same name.
type Options struct {
	// Workload is NAME, KIND/NAME or NAMESPACE/KIND/NAME; * matches any run of characters.
	// Commas part several, each of which picks one workload.
	Workload string
	// Container is the operator's container.
	Container string
	// LikelyWorkload and LikelyContainer have no flag. They settle a doubt that Workload and
	// Container leave, and mean nothing where they match no candidate.
	LikelyWorkload, LikelyContainer string
	// Namespace is where the operator runs, for manifests that do not say.
	Namespace string
	Via       Via
	Output    Output
	// Reverse takes an injection out.
	Reverse bool
	// ImageOnly upgrades a sidecar that is already there and keeps its settings.
	// It has no effect on a workload without one.
	ImageOnly bool

	Image         string
	LegacySidecar bool
	// Policy is the content of a policy file.
	Policy []byte
	Audit  bool
	// View is that of routes that state none. Empty means auto.
	View policy.View
	// WatchNamespaces limits the guard, and its rights, to these namespaces.
	WatchNamespaces []string
	Port, AdminPort int32
	// Requests and Limits override the sidecar's resources one by one. An empty quantity drops one.
	Requests, Limits map[string]string

	// Gateway is the gateway's HOST or HOST:PORT.
	Gateway string
	// GatewayCA is PEM to put in a ConfigMap. Without it, GatewayCAConfigMap must exist.
	GatewayCA          []byte
	GatewayCAConfigMap string
}

// Loose enough for a placeholder that a later tool fills in.
var imageReference = regexp.MustCompile(`^[\w$][\w.:/@${}=+-]*$`)

func (o Options) via() Via {
	if o.Via == "" && (o.Gateway != "" || o.GatewayCA != nil || o.GatewayCAConfigMap != "") {
		return ViaGateway
	}
	return cmp.Or(o.Via, ViaInCluster)
}

func (o Options) workloads() []string { return strings.Split(o.Workload, ",") }

func (o Options) port() int32      { return cmp.Or(o.Port, DefaultPort) }
func (o Options) adminPort() int32 { return cmp.Or(o.AdminPort, DefaultAdminPort) }

func (o Options) gatewayAddress() (host, port string) {
	address := cmp.Or(o.Gateway, DefaultGateway)
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return address, "443"
	}
	return host, port
}

// Validate reports options that are malformed or do not fit together, under the names of their flags.
func (o Options) Validate() error {
	switch o.Output {
	case "", OutputManifests, OutputPatch, OutputResources:
	default:
		return fmt.Errorf("--output %q is unknown: use manifests, patch or resources", o.Output)
	}
	if o.Namespace != "" {
		if err := checkNamespace("--namespace", o.Namespace); err != nil {
			return err
		}
	}
	if o.Workload != "" && slices.Contains(o.workloads(), "") {
		return fmt.Errorf("--workload %q has an empty name: remove the spare comma", o.Workload)
	}
	if o.Reverse {
		return nil
	}
	switch o.via() {
	case ViaInCluster, ViaKubeconfig:
		return o.validateSidecar()
	case ViaGateway:
		return o.validateGateway()
	}
	return fmt.Errorf("--via %q is unknown: use in-cluster, kubeconfig or gateway", o.Via)
}

func (o Options) validateSidecar() error {
	switch {
	case o.Gateway != "" || o.GatewayCA != nil || o.GatewayCAConfigMap != "":
		return fmt.Errorf("the --gateway flags do not go with --via %s: drop one or the other", o.Via)
	case o.Image == "":
		return errors.New("--image is required: name the replicaguard image that you built and pushed")
	case !imageReference.MatchString(o.Image):
		return fmt.Errorf("--image %q is not an image reference: write it as REGISTRY/NAME:TAG", o.Image)
	case min(o.port(), o.adminPort()) < 1024 || max(o.port(), o.adminPort()) > 65535 || o.port() == o.adminPort():
		return errors.New("--port and --admin-port must differ and lie from 1024 to 65535, since the sidecar does not run as root")
	case len(o.Policy) > maxConfigMap:
		return errors.New("--policy is larger than the 1 MiB that a ConfigMap holds: shorten it")
	}
	for _, namespace := range o.WatchNamespaces {
		if err := checkNamespace("--watch-namespace", namespace); err != nil {
			return err
		}
	}
	if _, err := policy.ParseView(string(cmp.Or(o.View, policy.ViewAuto))); err != nil {
		return fmt.Errorf("--view: %w", err)
	}
	if o.Policy != nil {
		if _, err := policy.Parse(o.Policy); err != nil {
			return fmt.Errorf("--policy: %w", err)
		}
	}
	return nil
}

func (o Options) validateGateway() error {
	if o.LegacySidecar || o.Policy != nil || o.Audit || o.View != "" || len(o.WatchNamespaces)+len(o.Requests)+len(o.Limits) > 0 || o.Port != 0 || o.AdminPort != 0 {
		return errors.New("a gateway adds no sidecar, so a policy, --audit, --view, --watch-namespace, --legacy-sidecar, ports and resources would have no effect: set them in the gateway's own values")
	}
	host, port := o.gatewayAddress()
	number, err := strconv.ParseUint(port, 10, 16)
	if err != nil || number == 0 || net.ParseIP(host) == nil && len(validation.IsDNS1123Subdomain(host)) > 0 {
		return fmt.Errorf("--gateway %q is not HOST or HOST:PORT: write it like %s", o.Gateway, DefaultGateway)
	}
	switch name := o.GatewayCAConfigMap; {
	case name != "" && o.GatewayCA != nil:
		return errors.New("--gateway-ca-file makes a ConfigMap and --gateway-ca-configmap names one that exists: give one of them")
	case name != "" && len(validation.IsDNS1123Subdomain(name)) > 0:
		return fmt.Errorf("--gateway-ca-configmap %q is not the name of a ConfigMap: use lower-case letters, digits, '-' and '.'", name)
	case o.GatewayCA != nil:
		if _, err := cert.ParseCertsPEM(o.GatewayCA); err != nil {
			return fmt.Errorf("--gateway-ca-file must hold the gateway's CA as PEM: %w", err)
		}
	}
	return nil
}

func checkNamespace(flag, name string) error {
	if problems := validation.IsDNS1123Label(name); len(problems) > 0 {
		return fmt.Errorf("%s %q is not a namespace's name: %s", flag, name, strings.Join(problems, "; "))
	}
	return nil
}
