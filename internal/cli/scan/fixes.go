package scan

import (
	"fmt"
	"slices"
	"strings"

	"replicaguard.io/replicaguard/internal/cli/deployer"
)

// handTools are the field managers of what people use. A web console passes on the browser's name.
var handTools = []string{"kubectl", "kubectl.exe", "oc", "k9s", "dashboard", "headlamp", "Mozilla"}

func byHand(manager string) bool {
	return slices.Contains(handTools, manager) || strings.HasPrefix(manager, "kubectl-")
}

// ownFix says how to stop a writer that has a way of its own, and so needs no guard. It is empty for an operator.
func (w *Workload) ownFix() string {
	manager, field := w.culprit.Manager, w.field()
	switch tool := w.last.tool(manager); {
	case tool != nil:
		object := target{w.Group, w.Kind, w.Namespace, w.Name}
		return fmt.Sprintf("%s sets %s. %s", tool, field, toolFix(tool, object, "/"+strings.ReplaceAll(field, ".", "/")))
	case manager == "kubectl-client-side-apply":
		return fmt.Sprintf("kubectl apply sets %s. Remove it with kubectl apply edit-last-applied, and then from the manifest. "+
			"Removing it from the manifest alone first scales the workload to 1.", field)
	case manager == "kubectl" && w.culprit.Applies:
		return fmt.Sprintf("kubectl apply --server-side sets %s. Remove it from the manifest. "+
			"That first scales the workload to 1, unless the autoscaler has scaled it since the last apply.", field)
	case byHand(manager), manager == "" && w.last.owner == "" && w.EventResets > 0:
		return fmt.Sprintf("A person or a script sets %s. Change the autoscaler's minimum or maximum instead.", field)
	}
	return ""
}

func toolFix(tool *deployer.Deployer, object target, pointer string) string {
	const chart = "Have the chart leave it out; many do with autoscaling.enabled=true. The upgrade that drops it can first scale the workload to 1."
	switch {
	case tool.Tool == deployer.ArgoCD:
		return fmt.Sprintf("In the Application, list %s under spec.ignoreDifferences, as %s, "+
			"and add the sync option RespectIgnoreDifferences=true. "+
			"Removing the field from Git works too, but can first scale the workload to 1.",
			pointer, object.argoRule("jsonPointers", pointer))
	case tool.Kind == "Kustomization":
		return fmt.Sprintf("Remove it from the manifest, which can first scale the workload to 1. "+
			"From Flux 2.9 on, you can add %s to the Kustomization's spec.ignore instead.", object.fluxRule(pointer))
	case tool.Kind == "HelmRelease":
		return fmt.Sprintf("%s Adding %s to the HelmRelease's spec.driftDetection.ignore "+
			"stops only the resets between upgrades.", chart, object.fluxRule(pointer))
	}
	return chart
}

// ownFix offers no JSON pointer: the tools count list items, where a policy's path names them.
func (f *FieldFight) ownFix() string {
	switch tool := f.origin.tool(f.Operator); {
	case tool != nil && tool.Tool == deployer.ArgoCD && f.Manager != unrecorded:
		rule := target{f.Group, f.Kind, f.Namespace, f.Name}.argoRule("managedFieldsManagers", f.Manager)
		return fmt.Sprintf("%s sets the field. Remove it from Git, or list %s under the Application's "+
			"spec.ignoreDifferences, as %s, and add the sync option RespectIgnoreDifferences=true.",
			tool, f.Manager, rule)
	case tool != nil:
		return fmt.Sprintf("%s sets the field. Remove it from the manifest or the chart.", tool)
	case byHand(f.Operator):
		return fmt.Sprintf("A person or a script sets the field, as %s. Remove it from what they send.", f.Operator)
	}
	return ""
}
