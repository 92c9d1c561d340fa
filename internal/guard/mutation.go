package guard

import (
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
)

// podVariables work out from each pod what the sidecar depends on, since a chart may change that at any time.
func (s Settings) podVariables() []admissionv1.Variable {
	var variables []admissionv1.Variable
	define := func(name, format string, args ...any) {
		variables = append(variables, admissionv1.Variable{Name: name, Expression: string(celf(format, args...))})
	}
	define("names", `object.spec.containers.map(c, string(c.name))`)
	define("defaultName", `string(object.metadata.?annotations[?%s].orValue(""))`, defaultContainerAnnotation)
	// A container that was renamed is found as kubectl finds a pod's default container.
	define("index", `%[1]s in variables.names ? variables.names.indexOf(%[1]s) : `+
		`variables.defaultName in variables.names ? variables.names.indexOf(variables.defaultName) : 0`, s.Container)
	define("operator", `object.spec.containers[variables.index]`)
	define("operatorPath", `"/spec/containers/" + string(variables.index)`)
	define("sidecarPath", `"/spec/initContainers/" + string(size(object.spec.?initContainers.orValue([])))`)
	// The ServiceAccount plugin has usually mounted a token by now.
	define("tokenMounts", `variables.operator.?volumeMounts.orValue([]).transformList(i, m, m.mountPath in %s, i)`,
		[]string{ServiceAccountDir, ServiceAccountDir + "/"})
	define("hasToken", `size(variables.tokenMounts) > 0`)
	define("tokenVolume",
		`variables.hasToken ? string(variables.operator.volumeMounts[variables.tokenMounts[0]].name) : %s`, tokenVolume)
	define("evictable", `string(object.metadata.?annotations[?%s].orValue(""))`, evictableAnnotation)
	define("refused", "%s", joinCEL(s.refusals(), " ||\n"))
	return variables
}

// podPatches do to a pod at admission what addSidecar does to a template.
func (s Settings) podPatches(env []corev1.EnvVar) ([]cel, error) {
	added, err := s.sidecarFor(podTraits{
		tokenVolume: tokenVolume, tokenFile: tokenDir + "/token", seccomp: true, runsAsRoot: true, env: env,
	})
	if err != nil {
		return nil, err
	}
	emptyList := []string{}
	patches := []cel{
		patchIf("!has(object.metadata.annotations)", addPatch("/metadata/annotations", struct{}{})),
		patchIf("!has(object.spec.initContainers)", addPatch("/spec/initContainers", emptyList)),
		patchIf("!has(object.spec.volumes)", addPatch("/spec/volumes", emptyList)),
		patchIf("!has(variables.operator.env)", addPatch(inOperator("/env"), emptyList)),
		patchIf("!has(variables.operator.volumeMounts)", addPatch(inOperator("/volumeMounts"), emptyList)),
	}
	patches = append(patches, sidecarPatches(added.server)...)
	for _, name := range s.upstreamVariables() {
		patches = append(patches, copyPatches(name))
	}
	patches = append(patches, operatorPatches(added)...)
	for _, volume := range added.volumes {
		patch := addPatch("/spec/volumes/-", volume)
		if volume.Name == tokenVolume {
			patch = patchIf("!variables.hasToken", patch)
		}
		patches = append(patches, patch)
	}
	evictable := celf(`variables.evictable == "" ? %s : variables.evictable + %s`, sharedVolume, ","+sharedVolume)
	return append(patches, addPatch(annotationPath(evictableAnnotation), evictable)), nil
}

// sidecarPatches add the sidecar, and then those of its fields that depend on the pod.
func sidecarPatches(server corev1.Container) []cel {
	security, mounts := *server.SecurityContext, server.VolumeMounts
	server.SecurityContext.SeccompProfile, server.SecurityContext.RunAsUser, server.VolumeMounts = nil, nil, nil
	var mountValues []cel
	for _, mount := range mounts {
		mountValues = append(mountValues, mountValue(mount))
	}
	confined := celf(`[object.spec, variables.operator].exists(x, `+
		`x.?securityContext.?seccompProfile.?type.orValue(%[1]s) != %[1]s)`, corev1.SeccompProfileTypeUnconfined)
	const root = `object.spec.?securityContext.?runAsUser.orValue(-1) == 0`
	image := celf(`{"name": %s, "value": string(variables.operator.image)}`, OperatorImageVariable)
	return []cel{
		addPatch("/spec/initContainers/-", server),
		addPatch(inSidecar("/volumeMounts"), "["+joinCEL(mountValues, ", ")+"]"),
		patchIf(confined, addPatch(inSidecar("/securityContext/seccompProfile"), security.SeccompProfile)),
		patchIf(root, addPatch(inSidecar("/securityContext/runAsUser"), security.RunAsUser)),
		addPatch(inSidecar("/env/-"), image),
	}
}

// copyPatches do what container.copiesOf does.
func copyPatches(name string) cel {
	const env cel = "variables.operator.?env.orValue([])"
	stated := celf(`%s.transformList(i, v, v.name == %s, JSONPatch{op: "copy", from: %s + string(i), path: %s})`,
		env, name, inOperator("/env/"), inSidecar("/env/-"))

	const prefix cel = `string(source.?prefix.orValue(""))`
	copyName := celf(`i == 0 ? %s : %s + string(i) + %s`, name, envFromPrefix, "_"+name)
	reference := celf(`{has(source.configMapRef) ? "configMapKeyRef" : "secretKeyRef": {`+
		`"name": dyn(has(source.configMapRef) ? source.configMapRef.name : source.secretRef.name), `+
		`"key": dyn(%s.substring(size(%s))), "optional": dyn(true)}}`, name, prefix)
	fromSources := celf(`variables.operator.?envFrom.orValue([]).transformList(i, source, `+
		`%[1]s.startsWith(%[2]s) && %[1]s != %[2]s, `+
		`JSONPatch{op: "add", path: %[3]s, value: {"name": dyn(%[4]s), "valueFrom": dyn(%[5]s)}})`,
		name, prefix, inSidecar("/env/-"), copyName, reference)
	return celf(`(%s.exists(v, v.name == %s) ? %s : %s)`, env, name, stated, fromSources)
}

// operatorPatches point the operator's container at the sidecar.
func operatorPatches(added sidecar) []cel {
	var patches []cel
	if mountAt(added.operatorMounts, ServiceAccountDir) >= 0 {
		patches = append(patches, celf(`variables.tokenMounts.map(i, JSONPatch{op: "remove", path: %s + string(i)})`,
			inOperator("/volumeMounts/")))
	}
	for _, variable := range added.operatorEnv {
		patches = append(patches, addPatch(inOperator("/env/-"), variable))
	}
	for _, mount := range added.operatorMounts {
		patches = append(patches, addPatch(inOperator("/volumeMounts/-"), mountValue(mount)))
	}
	return patches
}

// mountValue mounts the pod's own token volume in place of ours, if it has one.
func mountValue(mount corev1.VolumeMount) cel {
	if mount.Name != tokenVolume {
		return literal(mount)
	}
	return celf(`{"mountPath": dyn(%s), "name": dyn(variables.tokenVolume), "readOnly": dyn(true)}`, mount.MountPath)
}

func inOperator(path string) cel { return celf("variables.operatorPath + %s", path) }

func inSidecar(path string) cel { return celf("variables.sidecarPath + %s", path) }

func annotationPath(key string) string {
	return "/metadata/annotations/" + strings.ReplaceAll(key, "/", "~1")
}
