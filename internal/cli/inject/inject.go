package inject

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"replicaguard.io/replicaguard/internal/cli/manifest"
	"replicaguard.io/replicaguard/internal/cli/terminal"
)

// job is the part of a Run that concerns one workload.
type job struct {
	Options
	stream   *manifest.Stream
	objects  []*manifest.Object
	workload *workload
	notes    []string
	// upgrades says that the sidecar keeps its settings.
	upgrades bool
	// beside is what belongs beside the workload, or with Reverse what did.
	beside []any
}

func (j *job) failure(err error) error {
	return j.workload.InFile(fmt.Errorf("%s (line %d): %w", j.workload, j.workload.Line(), err))
}

func (j *job) note(format string, args ...any) {
	j.notes = append(j.notes, fmt.Sprintf(format, args...))
}

// run edits the workload, and returns what is to be printed for it apart from the manifests.
func (j *job) run() ([]byte, error) {
	before, err := j.workload.templateValue()
	if err != nil {
		return nil, err
	}
	sidecar, hasSidecar := j.workload.sidecar()
	sameContainer := j.Container == "" || slices.ContainsFunc(j.workload.pod.Spec.Containers, func(c container) bool {
		return c.Name == j.Container && c.redirected()
	})
	j.upgrades = j.ImageOnly && hasSidecar && sameContainer && !j.Reverse

	switch {
	case j.Reverse:
		j.beside, err = j.reverse()
	case j.upgrades:
		j.noteAuditStays(sidecar)
		j.beside, err = j.upgrade(sidecar)
	default:
		j.beside, err = j.inject()
	}
	if err != nil {
		return nil, err
	}

	switch j.Output {
	case OutputResources:
		return manifest.Marshal(j.beside...)
	case OutputPatch:
		if len(j.beside) > 0 {
			j.note("a patch covers only the workload; '-o resources' prints the RBAC objects and ConfigMaps that go with it")
		}
		return j.workload.patchFrom(before)
	}
	return nil, nil
}

// placeResources swaps the objects of an earlier injection for this one's. Other objects move, so it comes after all edits.
func (j *job) placeResources() error {
	objects, err := j.stream.Objects()
	if err != nil {
		return err
	}
	old, resources := keep(objects, j.workload.owns), j.beside
	switch {
	case j.Reverse:
		resources = nil
	case j.upgrades && resources == nil:
		return nil
	case j.upgrades:
		old = keep(old, func(o *manifest.Object) bool { return strings.HasSuffix(o.Metadata.Name, ":record") })
	}
	return j.stream.Replace(old, resources, j.workload.Object)
}

// noteAuditStays is for whoever leaves --audit out in order to enforce.
func (j *job) noteAuditStays(sidecar container) {
	if slices.Contains(sidecar.flagValues(modeFlag), "audit") {
		j.note("%s stays in audit mode, since --image alone keeps every setting; to enforce, give --audit=false with the other flags that you injected with", j.workload)
	}
}

func (j *job) inject() ([]any, error) {
	w := j.workload
	name, err := w.chooseContainer(j.Container, j.LikelyContainer)
	if err != nil {
		return nil, err
	}
	if old, ok := w.sidecar(); ok {
		j.noteDropped(old)
	} else if w.injected() && j.via() != ViaGateway {
		j.note("%s used a gateway and now gets a sidecar; repeat the --gateway flags to keep the gateway", w)
	}
	if err := w.strip(); err != nil {
		return nil, err
	}
	if err := j.checkPod(name); err != nil {
		return nil, err
	}
	if j.via() == ViaGateway {
		return j.addGateway(name)
	}
	if err := j.addSidecar(name); err != nil {
		return nil, err
	}
	if err := w.read(); err != nil {
		return nil, err
	}
	if w.serviceAccount() == "default" {
		j.note("the pod uses the default service account, so every pod that shares it gains the guard's permissions")
	}
	resources, err := j.rbac(j.WatchNamespaces)
	if err != nil || j.Policy == nil {
		return resources, err
	}
	policy, err := j.policyConfigMap(j.Policy)
	return append(resources, policy), err
}

// noteDropped names settings that a run with other flags is about to lose.
func (j *job) noteDropped(old container) {
	defaults, _ := Options{}.resources() // They are valid.
	for _, setting := range []struct {
		flag     string
		had, has bool
	}{
		{"--policy", len(old.flagValues(policyFlag)) > 0, j.Policy != nil},
		{"--via kubeconfig", len(old.flagValues("--write-kubeconfig")) > 0, j.via() == ViaKubeconfig},
		{"--audit", slices.Contains(old.flagValues(modeFlag), "audit"), j.Audit},
		{"--view live", slices.Contains(old.flagValues(viewFlag), "live"), j.View != ""},
		{"--view asked", slices.Contains(old.flagValues(viewFlag), "asked"), j.View != ""},
		{"--watch-namespace", len(old.flagValues(namespaceFlag)) > 0, len(j.WatchNamespaces) > 0},
		{"--legacy-sidecar", old.RestartPolicy == "", j.LegacySidecar},
		{"--port", !slices.Contains(old.flagValues("--listen"), Options{}.listenAddress()), j.Port != 0},
		{"--admin-port", !old.uses(DefaultAdminPort), j.AdminPort != 0},
		{"--requests", !sameQuantities(old.Resources.Requests, defaults.Requests), len(j.Requests) > 0},
		{"--limits", !sameQuantities(old.Resources.Limits, defaults.Limits), len(j.Limits) > 0},
	} {
		if setting.had && !setting.has {
			j.note("%s was injected with %s and now is without; repeat the flag to keep it", j.workload, setting.flag)
		}
	}
}

func sameQuantities(stated map[string]any, list corev1.ResourceList) bool {
	for name, quantity := range list {
		if stated[string(name)] != quantity.String() {
			return false
		}
	}
	return len(stated) == len(list)
}

// upgrade changes the image and mends what an earlier release got wrong. It keeps every setting.
func (j *job) upgrade(sidecar container) ([]any, error) {
	w := j.workload
	for path, c := range w.allContainers() {
		if w.isOurs(c) && c.Image != j.Image {
			if err := w.Substitute(path.To("image"), c.Image, j.Image); err != nil {
				return nil, err
			}
		}
	}
	gained, err := j.addRecord()
	if err != nil {
		return nil, err
	}
	if j.Output != OutputResources {
		return gained, j.mend(sidecar)
	}
	if w.mountsOwnConfigMap() {
		j.note("the policy's ConfigMap %s is not printed, since it does not change; keep the one that you have", w.configMapName())
	}
	return j.rbac(sidecar.flagValues(namespaceFlag))
}

func (j *job) reverse() ([]any, error) {
	w := j.workload
	if !w.injected() {
		if j.Output == OutputPatch || j.Output == OutputResources {
			return nil, errors.New("replicaguard is not in it, so there is nothing to undo: pass the injected workload, as 'kubectl get -o yaml' prints it")
		}
		j.note("replicaguard is not in %s; it is unchanged", w)
		return nil, nil
	}

	// The input may be the live workload alone, so its pod tells what was made.
	var resources []any
	if sidecar, ok := w.sidecar(); ok && j.Output != "" && j.Output != OutputManifests {
		var err error
		if resources, err = j.rbac(sidecar.flagValues(namespaceFlag)); err != nil {
			return nil, err
		}
	}
	if w.mountsOwnConfigMap() {
		resources = append(resources, j.configMap(nil))
	}
	// The sidecar made it, and one that stays behind is reported as a lost guard.
	if home, err := j.homeNamespace(); err == nil && w.keepsRecord() {
		name := w.in(home).Record().Name
		resources = append(resources, configMap{header: w.header("v1", "ConfigMap", home, name)})
		if j.Output != OutputResources {
			j.note("delete the guard's record too, or it is reported as lost: %s", terminal.Command("kubectl", "delete", "configmap", name, "-n", home, "--ignore-not-found"))
		}
	}
	return resources, w.strip()
}
