package guard

import (
	"net"
	"slices"
	"strconv"
	"strings"

	"replicaguard.io/replicaguard/internal/policy"
)

// Settings reads an earlier injection back from the pod. It returns nil if there is no sidecar and no gateway.
func (t *Template) Settings() *Settings {
	operator, sidecar := find(t.workloadContainers(), container.isRedirected), t.sidecar()
	s := Settings{Container: operator.Name}
	switch {
	case sidecar.Name != "":
		t.readSidecar(&s, sidecar, operator)
	case t.hasVolume(gatewayVolume) && operator.gatewayAddress() != "":
		_, files := t.volume(gatewayVolume)
		s.Gateway, s.GatewayCAConfigMap = operator.gatewayAddress(), files.caConfigMap()
		if operator.variable(kubeconfigVariable) != "" {
			s.Via = ViaKubeconfig
		}
	default:
		return nil
	}
	return new(s.normalized())
}

func (t *Template) readSidecar(s *Settings, sidecar, operator container) {
	s.Image = sidecar.Image
	s.LegacySidecar = slices.ContainsFunc(t.pod.Spec.Containers, container.isInjected)
	s.Requests = overridesOf(sidecar.Resources.Requests, defaultRequests)
	s.Limits = overridesOf(sidecar.Resources.Limits, defaultLimits)
	_, mounted := t.volume(policyVolume)
	for _, arg := range joinValues(sidecar.Args) {
		if arg == policyArg && mounted.ConfigMap.Name != "" {
			s.PolicyConfigMap = mounted.ConfigMap.Name
		} else if !s.readArgument(arg) {
			s.ExtraArgs = append(s.ExtraArgs, arg)
		}
	}
	s.WatchNamespaces = distinct(s.WatchNamespaces)

	// On the host's network the ports must be stated, even if they are the defaults.
	if s.Port == DefaultPort && !t.pod.Spec.HostNetwork {
		s.Port = 0
	}
	if s.AdminPort == DefaultAdminPort && !t.pod.Spec.HostNetwork {
		s.AdminPort = 0
	}
	for _, variable := range sidecar.Env {
		if variable.Name != RecordVariable && !isCopy(variable.typed(), sidecar, operator) {
			s.ExtraEnv = append(s.ExtraEnv, variable.typed())
		}
	}
}

// joinValues spells each flag that has a setting as --flag=value, however it was written.
func joinValues(args []scalar) []string {
	withValue := []string{modeFlag, viewFlag, namespaceFlag, policyFlag, listenFlag, adminListenFlag}
	var joined []string
	for _, scalar := range args {
		arg, last := string(scalar), len(joined)-1
		switch {
		case last >= 0 && slices.Contains(withValue, joined[last]):
			joined[last] += "=" + arg
		case arg == "-n" || strings.HasPrefix(arg, "-n="):
			joined = append(joined, namespaceFlag+arg[len("-n"):])
		default:
			joined = append(joined, arg)
		}
	}
	return joined
}

// readArgument reports whether the settings now account for an argument of the sidecar.
func (s *Settings) readArgument(arg string) bool {
	flag, value, _ := strings.Cut(arg, "=")
	switch {
	case arg == auditArg || arg == modeFlag+"="+string(policy.Enforce):
		s.Audit = arg == auditArg
	case arg == writeKubeconfigArg:
		s.Via = ViaKubeconfig
	case flag == viewFlag:
		s.View = policy.View(value)
	case flag == namespaceFlag:
		s.WatchNamespaces = append(s.WatchNamespaces, strings.Split(value, ",")...)
	case flag == listenFlag:
		return readPort(&s.Port, value, loopback)
	case flag == adminListenFlag:
		return readPort(&s.AdminPort, value, "")
	case arg == legacyShutdownDelay || flag == shutdownWaitFlag:
		return s.LegacySidecar
	default:
		return arg == "serve" || arg == certDirArg || arg == writeAccountArg || flag == tokenFileFlag
	}
	return true
}

// readPort reports whether the address is the usual host and a port.
func readPort(port *int32, address, usualHost string) bool {
	host, text, _ := net.SplitHostPort(address) // A bad address has no port.
	number, err := strconv.ParseUint(text, 10, 16)
	if err != nil {
		return false
	}
	*port = int32(number)
	return host == usualHost
}

// gatewayAddress is where a redirected container sends its requests, or "" if its variables are gone.
func (c container) gatewayAddress() string {
	if c.variable(hostVariable) == "" {
		return c.variable(gatewayVariable)
	}
	return net.JoinHostPort(c.variable(hostVariable), c.variable(portVariable))
}

func (v volume) caConfigMap() string {
	if v.Projected == nil {
		return ""
	}
	for _, source := range v.Projected.Sources {
		if source.ConfigMap != nil && len(source.ConfigMap.Items) > 0 && source.ConfigMap.Items[0].Key == caKey {
			return source.ConfigMap.Name
		}
	}
	return ""
}
