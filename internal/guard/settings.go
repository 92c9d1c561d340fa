package guard

import (
	"cmp"
	"fmt"
	"net"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"replicaguard.io/replicaguard/internal/policy"
)

// Via is how the operator's client is pointed at the guard.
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

// Defaults for the Settings that are left zero.
const (
	DefaultPort               = 6444
	DefaultAdminPort          = 9644
	DefaultGateway            = "replicaguard.replicaguard.svc"
	DefaultGatewayCAConfigMap = "replicaguard-ca"
)

// Settings describe one guard, and all of it is rendered from them. A field is zero for the default, and its flag
// tag names the flag that sets it. The JSON form is stored in clusters.
type Settings struct {
	Into  Into   `json:"into,omitempty" flag:"into"`
	Image string `json:"image,omitempty" flag:"image"`
	// Container is the operator's container.
	Container     string `json:"container,omitempty" flag:"container"`
	Via           Via    `json:"via,omitempty" flag:"via"`
	LegacySidecar bool   `json:"legacySidecar,omitempty" flag:"legacy-sidecar"`
	// PolicyConfigMap is the ConfigMap that the sidecar mounts its policy from.
	PolicyConfigMap string `json:"policyConfigMap,omitempty" flag:"policy"`
	Audit           bool   `json:"audit,omitempty" flag:"audit"`
	// View is that of routes that state none.
	View policy.View `json:"view,omitempty" flag:"view"`
	// WatchNamespaces limits the guard, and its permissions, to these namespaces.
	WatchNamespaces []string `json:"watchNamespaces,omitempty" flag:"watch-namespace"`
	Port            int32    `json:"port,omitempty" flag:"port"`
	AdminPort       int32    `json:"adminPort,omitempty" flag:"admin-port"`
	// Requests and Limits override the sidecar's resources one by one. An empty quantity drops one.
	Requests map[string]string `json:"requests,omitempty" flag:"requests"`
	Limits   map[string]string `json:"limits,omitempty" flag:"limits"`
	// Gateway is the gateway's HOST or HOST:PORT.
	Gateway            string `json:"gateway,omitempty" flag:"gateway"`
	GatewayCAConfigMap string `json:"gatewayCAConfigMap,omitempty" flag:"gateway-ca-configmap"`
	// ExtraArgs and ExtraEnv have no flag. They hold what someone added to the sidecar.
	ExtraArgs []string        `json:"extraArgs,omitempty"`
	ExtraEnv  []corev1.EnvVar `json:"extraEnv,omitempty"`
}

// UsesGateway reports whether the operator is pointed at a gateway, and so gets no sidecar.
func (s Settings) UsesGateway() bool {
	return s.Via == ViaGateway || s.Gateway != "" || s.GatewayCAConfigMap != ""
}

// GatewayHost is empty for settings that add a sidecar.
func (s Settings) GatewayHost() string {
	if !s.UsesGateway() {
		return ""
	}
	host, _ := s.gatewayAddress()
	return host
}

func (s Settings) gatewayAddress() (host, port string) {
	address := cmp.Or(s.Gateway, DefaultGateway)
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return address, "443"
	}
	return host, port
}

func (s Settings) port() int32      { return cmp.Or(s.Port, DefaultPort) }
func (s Settings) adminPort() int32 { return cmp.Or(s.AdminPort, DefaultAdminPort) }

// ConfigMap returns the name of the ConfigMap with the policy or the gateway's CA, or "" if the pod mounts neither.
func (s Settings) ConfigMap() string { return cmp.Or(s.PolicyConfigMap, s.GatewayCAConfigMap) }

// normalized spells each setting in one way, so that equal guards have equal settings.
func (s Settings) normalized() Settings {
	if s.UsesGateway() {
		s.Image = ""
		s.Gateway = strings.TrimSuffix(cmp.Or(s.Gateway, DefaultGateway), ":443")
	}
	if s.GatewayCAConfigMap == DefaultGatewayCAConfigMap {
		s.GatewayCAConfigMap = ""
	}
	if s.Via == ViaInCluster || s.Via == ViaGateway {
		s.Via = ""
	}
	if s.View == policy.ViewAuto {
		s.View = ""
	}
	return s
}

// setting is a field of Settings that has a flag.
type setting struct {
	flag  string
	field reflect.Value
}

// list returns the fields that have a flag tag, in their order. They can be set.
func (s *Settings) list() []setting {
	var settings []setting
	for field, value := range reflect.ValueOf(s).Elem().Fields() {
		if flag := field.Tag.Get("flag"); flag != "" {
			settings = append(settings, setting{flag, value})
		}
	}
	return settings
}

// String returns the value as its flag takes it, or "" for the default.
func (s setting) String() string {
	if s.field.IsZero() {
		return ""
	}
	if s.flag == "policy" {
		// The flag takes a file, and only the ConfigMap's name is kept.
		return PolicyKey
	}
	switch value := s.field.Interface().(type) {
	case []string:
		return strings.Join(value, ",")
	case map[string]string:
		return labels.Set(value).String()
	default:
		return fmt.Sprint(value)
	}
}

// Flags returns the settings that are not defaults, as the words of a command line.
func (s Settings) Flags() []string {
	var words []string
	for _, item := range s.list() {
		switch {
		case item.String() == "":
		case item.field.Kind() == reflect.Bool:
			words = append(words, "--"+item.flag)
		default:
			words = append(words, "--"+item.flag, item.String())
		}
	}
	return words
}

// Extras lists the added arguments, and the names of the added variables. A variable's value may be a secret.
func (s Settings) Extras() []string {
	extras := slices.Clone(s.ExtraArgs)
	for _, variable := range s.ExtraEnv {
		extras = append(extras, "$"+variable.Name)
	}
	return extras
}

// ChangesFrom returns a line for each setting that differs.
func (s Settings) ChangesFrom(old Settings) []string {
	var changes []string
	compare := func(name, from, to string) {
		if from != to {
			changes = append(changes, fmt.Sprintf("%s: %s -> %s", name, cmp.Or(from, "(unset)"), cmp.Or(to, "(unset)")))
		}
	}
	before := old.list()
	for i, item := range s.list() {
		compare("--"+item.flag, before[i].String(), item.String())
	}
	compare("added to the sidecar", strings.Join(old.Extras(), " "), strings.Join(s.Extras(), " "))
	return changes
}
