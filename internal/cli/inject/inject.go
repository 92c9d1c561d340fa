package inject

import (
	"cmp"
	"errors"
	"fmt"

	"replicaguard.io/replicaguard/internal/cli/manifest"
	"replicaguard.io/replicaguard/internal/cli/output"
)

// job is the part of a Run that concerns one workload.
type job struct {
	options  Options
	stream   *manifest.Stream
	objects  []*manifest.Object
	workload *workload
	// current is nil if the workload has no guard yet. settings are those of the guard afterwards.
	current  *Settings
	settings Settings
	notes    []string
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
	j.current = cmp.Or(j.options.Current, j.workload.settings())
	if j.options.Reverse {
		j.beside, err = j.reverse()
	} else {
		j.beside, err = j.inject()
	}
	if err != nil {
		return nil, err
	}

	switch j.options.Output {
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

// placeResources swaps the objects of an earlier injection for this one's.
// Other objects move, so it comes after all edits.
func (j *job) placeResources() error {
	objects, err := j.stream.Objects()
	if err != nil {
		return err
	}
	old := keep(objects, j.workload.owns)
	if j.options.Reverse {
		return j.stream.Replace(old, nil, j.workload.Object)
	}
	old = keep(old, func(o *manifest.Object) bool { return !j.keeps(o) })
	return j.stream.Replace(old, j.beside, j.workload.Object)
}

// inject is the one path for a first injection, a change of settings and an upgrade: read, change, strip, render.
func (j *job) inject() ([]any, error) {
	if err := j.chooseSettings(); err != nil {
		return nil, err
	}
	if err := j.workload.strip(j.current); err != nil {
		return nil, err
	}
	if err := j.checkPod(); err != nil {
		return nil, err
	}
	j.noteSettings()
	var err error
	switch {
	case j.settings.UsesGateway():
		err = j.addGateway()
	case j.settings.Into != IntoPods:
		err = j.addSidecar()
	}
	if err != nil {
		return nil, err
	}
	return j.resources()
}

func (j *job) chooseSettings() error {
	w := j.workload
	var current Settings
	var err error
	switch {
	case j.current != nil:
		current = *j.current
	case w.injected() && !j.options.Reset:
		return errors.New("only part of an earlier injection is left in it, so its settings are unknown: " +
			"give --reset with the flags that it should have")
	default:
		err = j.options.checkNothingUnset()
	}
	if err == nil && !j.options.Reset {
		err = w.checkNoEditIsLost()
	}
	if err != nil {
		return err
	}
	j.settings = j.options.applyTo(current, w.configMapName())
	if err := j.settings.validate(); err != nil {
		return err
	}
	j.settings.Container, err = w.chooseContainer(j.options.Container, current.Container, j.options.LikelyContainer)
	return err
}

func (j *job) noteSettings() {
	s := j.settings
	if s.UsesGateway() && j.options.Image != "" && !j.options.NamesGateway() {
		j.note("%s keeps using its gateway, so --image has no effect; for a sidecar, add --via in-cluster", j.workload)
	}
	if s.Audit && !j.options.Audit {
		j.note("%s stays in audit mode; to enforce, give --audit=false", j.workload)
	}
	if s.Via == ViaKubeconfig {
		j.note("a client that ignores KUBECONFIG silently bypasses the guard, and one that ignores its tokenFile " +
			"(fabric8, kr8s, the .NET and JavaScript clients) has no token: drop --via kubeconfig for those, " +
			"and confirm with 'replicaguard status' that requests arrive")
	}
	if !s.UsesGateway() && j.workload.serviceAccount() == "default" {
		j.note("the pod uses the default service account, so every pod that shares it gains the guard's permissions")
	}
}

func (j *job) reverse() ([]any, error) {
	w := j.workload
	printsApart := j.options.Output == OutputPatch || j.options.Output == OutputResources
	if !w.injected() && j.current == nil {
		if printsApart {
			return nil, errors.New("replicaguard is not in it, so there is nothing to undo: " +
				"pass the injected workload, as 'kubectl get -o yaml' prints it")
		}
		j.note("replicaguard is not in %s; it is unchanged", w)
		return nil, nil
	}
	if j.current == nil {
		return nil, w.strip(nil)
	}

	// The input may be the live workload alone, so its settings tell what was made.
	j.settings = *j.current
	var resources []any
	if printsApart && !j.settings.UsesGateway() {
		rbac, err := j.rbac()
		if err != nil {
			return nil, err
		}
		resources = rbac
	}
	if j.settings.UsesGateway() && j.settings.Via == ViaKubeconfig {
		resources = append(resources, j.configMap(kubeconfigMapName(w.in("")), nil))
	}
	if j.settings.ConfigMap() == w.configMapName() {
		resources = append(resources, j.configMap(w.configMapName(), nil))
	}
	return append(resources, j.recordToDelete()...), w.strip(j.current)
}

// recordToDelete is made by the sidecar, and one that stays behind is reported as a lost guard.
func (j *job) recordToDelete() []any {
	w := j.workload
	home, err := j.homeNamespace()
	if err != nil || j.settings.UsesGateway() || w.recordVariables() == nil {
		return nil
	}
	name := w.in(home).Record().Name
	if j.options.Output != OutputResources {
		j.note("delete the guard's record too, or it is reported as lost: %s",
			output.Command("kubectl", "delete", "configmap", name, "-n", home, "--ignore-not-found"))
	}
	return []any{configMap{header: w.header("v1", "ConfigMap", home, name)}}
}
