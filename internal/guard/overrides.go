package guard

import (
	"cmp"
	"slices"
	"strings"
)

// Overrides are the changes that a command line asks for in a guard's settings.
type Overrides struct {
	// Settings holds the values of the flags. A zero field changes nothing, unless its flag is in Named.
	Settings
	// Named lists the flags on the command line, without their dashes.
	Named []string
	// Reset starts from the defaults. The image, the container and Into stay.
	Reset bool
	// Policy and GatewayCA are the contents of files, each to be put in a ConfigMap.
	Policy, GatewayCA []byte

	// Current, if set, takes the place of the settings that are read back from the pod template.
	Current *Settings
	// LikelyContainer is taken for the operator's if the pod has it, and no other is named.
	LikelyContainer string
}

// Names reports whether a flag is on the command line.
func (o Overrides) Names(flag string) bool { return slices.Contains(o.Named, flag) }

// NamesGateway reports whether the flags ask for a gateway.
func (o Overrides) NamesGateway() bool { return o.UsesGateway() || o.GatewayCA != nil }

// HasFile reports whether a policy or a gateway's CA was given. Only that replaces the ConfigMap of an earlier run,
// since someone may have edited it.
func (o Overrides) HasFile() bool { return o.Policy != nil || o.GatewayCA != nil }

// Preview returns the settings that the flags make of the Current ones, apart from the name of a new ConfigMap.
func (o Overrides) Preview() Settings { return o.applyTo(*cmp.Or(o.Current, &Settings{}), "new") }

// applyTo returns settings with the flags applied. A file that was given goes into the ConfigMap of that name.
func (o Overrides) applyTo(s Settings, configMap string) Settings {
	if o.Reset {
		s = Settings{Into: s.Into, Image: s.Image, Container: s.Container}
	}
	flags := o.Settings
	if o.Policy != nil {
		flags.PolicyConfigMap = configMap
	}
	if o.GatewayCA != nil {
		flags.GatewayCAConfigMap = configMap
	}
	flags.WatchNamespaces = distinct(flags.WatchNamespaces)

	// A gateway has no sidecar, and every server with admission policies has native ones.
	if flags.UsesGateway() || flags.Into == IntoPods {
		s.LegacySidecar = false
	}
	backToSidecar := o.Names("gateway") || o.Names("via") && flags.Via != ViaKubeconfig
	if backToSidecar && !flags.UsesGateway() {
		s.Gateway, s.GatewayCAConfigMap = "", ""
	}
	if o.Names("gateway-ca-file") {
		s.GatewayCAConfigMap = ""
	}

	requests := mergeQuantities(s.Requests, flags.Requests, defaultRequests, o.Names("requests"))
	limits := mergeQuantities(s.Limits, flags.Limits, defaultLimits, o.Names("limits"))
	settings := s.list()
	for i, given := range flags.list() {
		if !given.field.IsZero() || o.Names(given.flag) {
			settings[i].field.Set(given.field)
		}
	}
	s.Requests, s.Limits = requests, limits

	// An added argument comes last, and would win over the flag that is meant to replace it.
	s.ExtraArgs = filter(s.ExtraArgs, func(arg string) bool {
		name, _, _ := strings.Cut(arg, "=")
		return !o.Names(flagForArgument[name])
	})
	return s.normalized()
}

// flagForArgument names the flag that sets each argument of the sidecar which someone may have given another value.
var flagForArgument = map[string]string{
	modeFlag: "audit", policyFlag: "policy", listenFlag: "port", adminListenFlag: "admin-port",
}
