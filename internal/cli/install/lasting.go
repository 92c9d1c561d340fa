package install

import (
	"bytes"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"replicaguard.io/replicaguard/internal/cli/deployer"
	"replicaguard.io/replicaguard/internal/cli/inject"
	"replicaguard.io/replicaguard/internal/cli/workload"
	"replicaguard.io/replicaguard/internal/kube"
)

const lastingPage = "docs/install.md#what-a-guard-survives"

func manages(entry metav1.ManagedFieldsEntry, field string) bool {
	return entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(field))
}

// sourceOfGuard names what has the guard in its manifests. It is empty for a guard that install added.
func sourceOfGuard(live *workload.Live) string {
	i := slices.IndexFunc(live.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager != kube.FieldManager && manages(entry, `k:{\"name\":\"replicaguard`)
	})
	if i < 0 {
		return ""
	}
	if tool := deployer.Of(live); tool != nil {
		return tool.String()
	}
	return "manifests that " + live.ManagedFields[i].Manager + " applied"
}

// restartedByUs reports whether the pod template has a restart annotation that install set.
func restartedByUs(live *workload.Live) bool {
	return slices.ContainsFunc(live.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager == kube.FieldManager && manages(entry, "f:"+workload.RestartedAt)
	})
}

// checkLasts refuses to add a guard to a pod template from which a tool would take it again.
func checkLasts(p *plan) error {
	tool := deployer.Of(p.live)
	if p.intoPods() || tool == nil || !p.editsTemplate {
		return nil
	}
	fix := "give --into pods"
	podsAreOut := p.existing.AdmissionVersion == "" || !p.hasSidecar()
	switch {
	case tool.Tool == deployer.OLM:
		if podsAreOut {
			fix = "point its Subscription at a gateway, as in deploy/examples/olm"
		}
		return fmt.Errorf("%s reverts any change to the pod template of %s; %s", tool, p.live.ID, fix)
	case inject.MovesTokenMount(p.template.Spec) && !inject.IsInjected(p.live.Spec.Template.Spec):
		if podsAreOut {
			fix = "add the guard there with 'replicaguard inject', as in deploy/examples"
		}
		return fmt.Errorf("the guard has to move the operator's own token mount, and %s would move it back; %s", tool,
			fix)
	}
	return nil
}

// sayWhatLasts is for a workload that some tool will write again.
func (r *Runner) sayWhatLasts(p *plan) {
	source, tool, controller := sourceOfGuard(p.live), deployer.Of(p.live), controllerOf(p.live)
	switch {
	case source != "" && (p.editsTemplate || p.Options.Policy != nil):
		r.warn("the guard came from %s, which will undo this change; make it there too", source)
	case source != "" || p.intoPods():
	case tool != nil:
		r.Out.Line("%s manages %s: the guard survives ordinary upgrades, but not a forced replace. See %s",
			tool, p.live.ID, lastingPage)
	case controller != "":
		r.warn("%s belongs to %s, whose controller may undo this change; see %s", p.live.ID, controller, lastingPage)
	}
}
