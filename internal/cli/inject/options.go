package inject

import (
	"slices"
	"strings"
)

// Via is the way in: how the operator's client is pointed at the guard.
type Via string

const (
	// ViaInCluster redirects the in-cluster configuration. It is the default.
	ViaInCluster Via = "in-cluster"
	// ViaKubeconfig sets KUBECONFIG to a file that names the guard.
	ViaKubeconfig Via = "kubeconfig"
	// ViaGateway is ViaInCluster with a shared gateway in place of a sidecar.
	ViaGateway Via = "gateway"
)

// Into is where the guard is added.
type Into string

const (
	// IntoTemplate edits the workload's pod template.
	IntoTemplate Into = "template"
	// IntoPods has a MutatingAdmissionPolicy edit the workload's pods as they are created.
	IntoPods Into = "pods"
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

// Defaults for the Settings that are left zero.
const (
	DefaultPort               = 6444
	DefaultAdminPort          = 9644
	DefaultGateway            = "replicaguard.replicaguard.svc"
	DefaultGatewayCAConfigMap = "replicaguard-ca"
)

// MaxInput is the size in bytes of the largest input that Run takes, all files together.
const MaxInput = 64 << 20

// Options describes one run. Each field is the flag of the same name.
type Options struct {
	// Settings holds the flags that change the guard. A zero field changes nothing, unless its flag is in Named.
	Settings
	// Named lists the flags on the command line, without their dashes.
	Named []string
	// Reset starts from the defaults. The image, the container and Into stay.
	Reset bool
	// Policy and GatewayCA are the contents of files, each to be put in a ConfigMap.
	Policy, GatewayCA []byte
	// Current stands in for the settings that are read from the workload. It has no flag.
	Current *Settings
	// AdmissionVersion is the server's version of MutatingAdmissionPolicy, for IntoPods. It has no flag.
	AdmissionVersion string

	// Workload is NAME, KIND/NAME or NAMESPACE/KIND/NAME; * matches any run of characters.
	// Commas part several, each of which picks one workload.
	Workload string
	// LikelyWorkload and LikelyContainer have no flag. They settle a doubt that Workload and
	// Container leave, and mean nothing where they match no candidate.
	LikelyWorkload, LikelyContainer string
	// Namespace is where the operator runs, for manifests that do not say.
	Namespace string
	Output    Output
	// Reverse takes an injection out.
	Reverse bool
}

// Names reports whether a flag is on the command line.
func (o Options) Names(flag string) bool { return slices.Contains(o.Named, flag) }

// NamesGateway reports whether the flags ask for a gateway.
func (o Options) NamesGateway() bool { return o.UsesGateway() || o.GatewayCA != nil }

func (o Options) workloads() []string { return strings.Split(o.Workload, ",") }
