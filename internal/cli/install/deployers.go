package install

import (
	"bytes"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"replicaguard.io/replicaguard/internal/cli/guards"
	"replicaguard.io/replicaguard/internal/guard"
	"replicaguard.io/replicaguard/internal/kube"
)

const survivalDocs = "docs/install.md#what-a-guard-survives"

// manages reports whether a managedFields entry has a field, which is given as its JSON has it.
func manages(entry metav1.ManagedFieldsEntry, field string) bool {
	return entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(field))
}

// sourceOfGuard names what has the guard in its manifests. It is empty for a guard that install added.
func sourceOfGuard(live *guard.LiveWorkload) string {
	i := slices.IndexFunc(live.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager != kube.FieldManager && manages(entry, `k:{\"name\":\"replicaguard`)
	})
	if i < 0 {
		return ""
	}
	if tool := guards.DeployerOf(live); tool != nil {
		return tool.String()
	}
	return "manifests that " + live.ManagedFields[i].Manager + " applied"
}

// restartedByUs reports whether the pod template has a restart annotation that install set.
func restartedByUs(live *guard.LiveWorkload) bool {
	return slices.ContainsFunc(live.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager == kube.FieldManager && manages(entry, "f:"+guard.RestartedAt)
	})
}

// checkNotReverted refuses to add a guard to a pod template from which a tool would take it again.
func checkNotReverted(p *plan) error {
	tool := guards.DeployerOf(p.live)
	if p.intoPods() || tool == nil || !p.editsTemplate {
		return nil
	}
	fix := "give --into pods"
	podsImpossible := p.existing.AdmissionVersion == "" || !p.hasSidecar()
	switch {
	case tool.Tool == guards.OLM:
		if podsImpossible {
			fix = "point its Subscription at a gateway, as in deploy/examples/olm"
		}
		return fmt.Errorf("%s reverts any change to the pod template of %s; %s", tool, p.live.ID, fix)
	case guard.MovesTokenMount(p.template.Spec) && !guard.IsInjected(p.live.Spec.Template.Spec):
		if podsImpossible {
			fix = "add the guard there with 'replicaguard inject', as in deploy/examples"
		}
		return fmt.Errorf("the guard has to move the operator's own token mount, and %s would move it back; %s",
			tool, fix)
	}
	return nil
}

// warnOfRevert is for a workload that some tool will write again.
func (r *Runner) warnOfRevert(p *plan) {
	source, tool, controller := sourceOfGuard(p.live), guards.DeployerOf(p.live), controllerOf(p.live)
	switch {
	case source != "" && (p.editsTemplate || p.Overrides.Policy != nil):
		r.warn("the guard came from %s, which will undo this change; make it there too", source)
	case source != "" || p.intoPods():
	case tool != nil:
		r.Out.Line("%s manages %s: the guard survives ordinary upgrades, but not a forced replace. See %s",
			tool, p.live.ID, survivalDocs)
	case controller != "":
		r.warn("%s belongs to %s, whose controller may undo this change; see %s", p.live.ID, controller, survivalDocs)
	}
}
