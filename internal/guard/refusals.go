package guard

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// refusals are the rules of checkPod, as CEL conditions on a pod that is being created. A pod that meets one of them
// gets no sidecar. The two must be kept in step.
func (s Settings) refusals() []cel {
	const (
		containers  cel = "(object.spec.?initContainers.orValue([]) + object.spec.containers)"
		commandLine cel = `(c.?command.orValue([]) + c.?args.orValue([])).map(word, string(word)).join(" ")`
	)
	ports := []int32{s.port(), s.adminPort()}
	portInArguments := fmt.Sprintf(`%s(%d|%d)\b`, beforeLocalPort, s.port(), s.adminPort())
	reservedDirs := fmt.Sprintf("^(/var)?(%s|%s)(/|$)", belowVar(ServiceAccountDir), belowVar(secretsDir))

	refusals := []cel{
		celf(`object.spec.?volumes.orValue([]).exists(v, v.name in %s)`, guardVolumes),
		celf(`%s.exists(c, c.name in %s)`, containers, []string{sidecarName, initContainerName}),
		celf(`%s.exists(c, c.?ports.orValue([]).exists(p, p.containerPort in %s || p.?name.orValue("") == %s))`,
			containers, ports, adminPortName),
		celf(`%s.exists(c, ["livenessProbe", "readinessProbe", "startupProbe"].exists(probe, `+
			`["httpGet", "tcpSocket", "grpc"].exists(action, c[?probe][?action].?port.orValue(dyn(0)) in %s)))`,
			containers, ports),
		celf(`%s.exists(c, %s.matches(%s))`, containers, commandLine, portInArguments),
		celf(`[variables.operator].exists(c, %s.matches(%s))`, commandLine, serverFlag.String()),
		celf(`variables.operator.?env.orValue([]).exists(v, v.name in %s)`, clientVariables),
		celf(`variables.operator.?volumeMounts.orValue([]).exists(i, m, `+
			`m.mountPath.matches(%s) && (!(i in variables.tokenMounts) || has(m.subPath)))`, reservedDirs),
		// The sidecar needs a projected token that its user may read.
		`variables.hasToken && !object.spec.volumes.exists(v, v.name == variables.tokenVolume && has(v.projected) && ` +
			`v.projected.sources.exists(source, source.?serviceAccountToken.?path.orValue("") == "token") && ` +
			`(v.projected.?defaultMode.orValue(4) % 8 >= 4 || object.spec.?securityContext.?fsGroup.hasValue()))`,
		celf(`object.spec.?os.?name.orValue("") == %[1]s || object.spec.?nodeSelector[?%[2]s].orValue("") == %[1]s`,
			corev1.Windows, corev1.LabelOSStable),
	}
	if s.Port == 0 || s.AdminPort == 0 {
		refusals = append(refusals, `object.spec.?hostNetwork.orValue(false)`)
	}
	return append(refusals, s.referenceRefusals()...)
}

// referenceRefusals are the rules of checkReferences.
func (s Settings) referenceRefusals() (refusals []cel) {
	known := []string{}
	for _, name := range s.upstreamVariables() {
		// A container that sets one of these is refused anyway.
		if !slices.Contains(clientVariables, name) {
			refusals = append(refusals, celf(`variables.operator.?env.orValue([]).exists(v, v.name == %s && `+
				`string(v.?value.orValue("")).findAll(%s).exists(used, !(used in %s) && `+
				`(size(variables.operator.?envFrom.orValue([])) > 0 || `+
				`variables.operator.env.exists(other, used == "$(" + string(other.name) + ")"))))`,
				name, variableReference.String(), known))
		}
		known = append(known, referenceTo(name))
	}
	return refusals
}

// belowVar is a pattern for a folder without its /var, since in most images /var/run is a link to /run.
func belowVar(dir string) string { return regexp.QuoteMeta(strings.TrimPrefix(dir, "/var")) }
