package inject

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"replicaguard.io/replicaguard/internal/policy"
)

// Settings describe one guard, and all of it is rendered from them. A field has the name of its flag, and is zero
// for the default. The JSON form is stored in clusters.
type Settings struct {
	Into  Into   `json:"into,omitempty"`
	Image string `json:"image,omitempty"`
	// Container is the operator's container.
	Container     string `json:"container,omitempty"`
	Via           Via    `json:"via,omitempty"`
	LegacySidecar bool   `json:"legacySidecar,omitempty"`
	// PolicyConfigMap is the ConfigMap that the sidecar mounts its policy from.
	PolicyConfigMap string `json:"policyConfigMap,omitempty"`
	Audit           bool   `json:"audit,omitempty"`
	// View is that of routes that state none.
	View policy.View `json:"view,omitempty"`
	// WatchNamespaces limits the guard, and its permissions, to these namespaces.
	WatchNamespaces []string `json:"watchNamespaces,omitempty"`
	Port            int32    `json:"port,omitempty"`
	AdminPort       int32    `json:"adminPort,omitempty"`
	// Requests and Limits override the sidecar's resources one by one. An empty quantity drops one.
	Requests map[string]string `json:"requests,omitempty"`
	Limits   map[string]string `json:"limits,omitempty"`
	// Gateway is the gateway's HOST or HOST:PORT.
	Gateway            string `json:"gateway,omitempty"`
	GatewayCAConfigMap string `json:"gatewayCAConfigMap,omitempty"`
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

// Result tells which kind of guard the flags make of the Current one.
func (o Options) Result() Settings {
	// The name of the workload's own ConfigMap makes no difference to that.
	return o.applyTo(*cmp.Or(o.Current, &Settings{}), "own")
}

// applyTo returns a guard's settings with the options' flags applied. ownConfigMap is where a given file goes.
func (o Options) applyTo(s Settings, ownConfigMap string) Settings {
	if o.Reset {
		s = Settings{Into: s.Into, Image: s.Image, Container: s.Container}
	}
	flags := o.Settings
	if o.Policy != nil {
		flags.PolicyConfigMap = ownConfigMap
	}
	if o.GatewayCA != nil {
		flags.GatewayCAConfigMap = ownConfigMap
	}
	s = o.switchGateway(s, flags)

	override(&s.Into, flags.Into, false)
	override(&s.Image, flags.Image, o.Names("image"))
	override(&s.Container, flags.Container, false)
	override(&s.Via, flags.Via, o.Names("via"))
	override(&s.LegacySidecar, flags.LegacySidecar, o.Names("legacy-sidecar"))
	override(&s.PolicyConfigMap, flags.PolicyConfigMap, o.Names("policy"))
	override(&s.Audit, flags.Audit, o.Names("audit"))
	override(&s.View, flags.View, o.Names("view"))
	override(&s.Port, flags.Port, o.Names("port"))
	override(&s.AdminPort, flags.AdminPort, o.Names("admin-port"))
	override(&s.Gateway, flags.Gateway, o.Names("gateway"))
	override(&s.GatewayCAConfigMap, flags.GatewayCAConfigMap,
		o.Names("gateway-ca-configmap") || o.Names("gateway-ca-file"))
	if len(flags.WatchNamespaces) > 0 || o.Names("watch-namespace") {
		s.WatchNamespaces = distinct(flags.WatchNamespaces)
	}
	s.Requests = mergeQuantities(s.Requests, flags.Requests, defaultRequests, o.Names("requests"))
	s.Limits = mergeQuantities(s.Limits, flags.Limits, defaultLimits, o.Names("limits"))

	// An added argument comes last, and would win over the flag that is meant to replace it.
	s.ExtraArgs = keep(s.ExtraArgs, func(arg string) bool {
		name, _, _ := strings.Cut(arg, "=")
		return !o.Names(flagForArgument[name])
	})
	return s.normalized()
}

var flagForArgument = map[string]string{
	modeFlag: "audit", policyFlag: "policy", listenFlag: "port", adminListenFlag: "admin-port",
}

// switchGateway drops what has no meaning once the flags move an operator to a gateway, or back to a sidecar.
func (o Options) switchGateway(s, flags Settings) Settings {
	switch {
	case flags.UsesGateway():
		s.LegacySidecar = false
	case s.UsesGateway() && (o.Names("gateway") || o.Names("via") && flags.Via != ViaKubeconfig):
		s.Gateway, s.GatewayCAConfigMap = "", ""
	}
	if flags.Into == IntoPods {
		// Every server with admission policies has native sidecars.
		s.LegacySidecar = false
	}
	return s
}

func override[T comparable](setting *T, flag T, named bool) {
	var zero T
	if named || flag != zero {
		*setting = flag
	}
}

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

// setting is a flag with its value, which is empty for the default.
type setting struct{ flag, value string }

const flagIsSet = "true"

func (s Settings) list() []setting {
	when := func(stated bool, value any) string {
		if !stated {
			return ""
		}
		return fmt.Sprint(value)
	}
	return []setting{
		{"--into", string(s.Into)},
		{"--image", s.Image},
		{"--container", s.Container},
		{"--via", string(s.Via)},
		{"--legacy-sidecar", when(s.LegacySidecar, flagIsSet)},
		{"--policy", when(s.PolicyConfigMap != "", PolicyKey)},
		{"--audit", when(s.Audit, flagIsSet)},
		{"--view", string(s.View)},
		{"--watch-namespace", strings.Join(s.WatchNamespaces, ",")},
		{"--port", when(s.Port != 0, s.Port)},
		{"--admin-port", when(s.AdminPort != 0, s.AdminPort)},
		{"--requests", joinQuantities(s.Requests)},
		{"--limits", joinQuantities(s.Limits)},
		{"--gateway", s.Gateway},
		{"--gateway-ca-configmap", s.GatewayCAConfigMap},
	}
}

func joinQuantities(quantities map[string]string) string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(quantities)) {
		pairs = append(pairs, name+"="+quantities[name])
	}
	return strings.Join(pairs, ",")
}

// Flags returns the settings that are not defaults, as the words of a command line.
func (s Settings) Flags() []string {
	var words []string
	for _, item := range s.list() {
		switch {
		case item.value == "":
		case item.flag == "--audit" || item.flag == "--legacy-sidecar":
			words = append(words, item.flag)
		default:
			words = append(words, item.flag, item.value)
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
	const extras = "added to the sidecar"
	before := append(old.list(), setting{extras, strings.Join(old.Extras(), " ")})
	after := append(s.list(), setting{extras, strings.Join(s.Extras(), " ")})
	var changes []string
	for i, item := range after {
		if item != before[i] {
			from, to := cmp.Or(before[i].value, "(unset)"), cmp.Or(item.value, "(unset)")
			changes = append(changes, fmt.Sprintf("%s: %s -> %s", item.flag, from, to))
		}
	}
	return changes
}
