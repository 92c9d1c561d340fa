package guard

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"replicaguard.io/replicaguard/internal/policy"
)

// Inject adds a guard to the template, upgrades it or changes its settings. It returns the settings afterwards, and
// the objects that go with the workload. A ConfigMap whose file was not given is not among them, since someone may
// have edited it. With IntoPods the template is only stripped, and AdmissionObjects adds the sidecar.
func (t *Template) Inject(overrides Overrides) (Settings, Objects, error) {
	current := cmp.Or(overrides.Current, t.Settings())
	s, err := t.newSettings(current, overrides)
	if err != nil {
		return s, nil, err
	}
	if err := t.Strip(current); err != nil {
		return s, nil, err
	}
	if err := t.checkPod(s); err != nil {
		return s, nil, err
	}
	t.noteSurprises(s, overrides)
	switch {
	case s.UsesGateway():
		err = t.addGateway(s)
	case s.Into != IntoPods:
		err = t.addSidecar(s)
	}
	if err != nil {
		return s, nil, err
	}
	objects, err := t.render(s, overrides)
	return s, objects, err
}

// newSettings applies the overrides to the current settings, which are nil for a workload that has no guard.
func (t *Template) newSettings(current *Settings, overrides Overrides) (Settings, error) {
	if current == nil {
		if t.IsInjected() && !overrides.Reset {
			return Settings{}, errors.New("only part of an earlier injection is left in it, " +
				"so its settings are unknown: give --reset with the flags that it should have")
		}
		if err := overrides.checkNothingUnset(); err != nil {
			return Settings{}, err
		}
		current = &Settings{}
	}
	if !overrides.Reset {
		if err := t.checkNoEditIsLost(); err != nil {
			return Settings{}, err
		}
	}
	s := overrides.applyTo(*current, t.Workload.configMapName())
	if err := s.validate(); err != nil {
		return s, err
	}
	var err error
	s.Container, err = t.chooseContainer(overrides.Container, current.Container, overrides.LikelyContainer)
	return s, err
}

// chooseContainer takes the named container, or else the first of the likely ones that the pod has.
func (t *Template) chooseContainer(name string, likely ...string) (string, error) {
	var all []string
	var listed strings.Builder
	for _, c := range t.workloadContainers() {
		all = append(all, c.Name)
		fmt.Fprintf(&listed, "\n  %q", c.Name)
	}
	if name != "" {
		likely = []string{name}
	}
	chosen := find(likely, func(name string) bool { return name != "" && slices.Contains(all, name) })
	switch {
	case chosen != "":
		return chosen, nil
	case len(all) == 0:
		return "", errors.New("its pod has no container: pass the whole workload, not a patch of it")
	case name != "":
		return "", fmt.Errorf("it has no container %q; choose one with --container:%s", name, &listed)
	case len(all) > 1:
		return "", fmt.Errorf("it has %d containers; name the operator's with --container:%s", len(all), &listed)
	}
	return all[0], nil
}

// noteSurprises points out the results that a user may not expect from the flags.
func (t *Template) noteSurprises(s Settings, overrides Overrides) {
	if s.UsesGateway() && overrides.Image != "" && !overrides.NamesGateway() {
		t.Note("%s keeps using its gateway, so --image has no effect; for a sidecar, add --via in-cluster", t)
	}
	if s.Audit && !overrides.Audit {
		t.Note("%s stays in audit mode; to enforce, give --audit=false", t)
	}
	if s.Via == ViaKubeconfig {
		t.Note("a client that ignores KUBECONFIG silently bypasses the guard, and one that ignores its tokenFile " +
			"(fabric8, kr8s, the .NET and JavaScript clients) has no token: drop --via kubeconfig for those, " +
			"and confirm with 'replicaguard status' that requests arrive")
	}
	if !s.UsesGateway() && t.ServiceAccount() == "default" {
		t.Note("the pod uses the default service account, so every pod that shares it gains the guard's permissions")
	}
	t.Notes = append(t.Notes, PolicyNotes(overrides.Policy)...)
}

// PolicyNotes names the rules that match nothing in a policy file. An invalid file, or none, gets no note.
func PolicyNotes(file []byte) (notes []string) {
	if parsed, err := policy.Parse(file); err == nil {
		for _, warning := range parsed.Warnings() {
			notes = append(notes, "in the policy, "+warning.String())
		}
	}
	return notes
}
