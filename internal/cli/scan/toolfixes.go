package scan

import (
	"fmt"
	"strings"

	"replicaguard.io/replicaguard/internal/cli/guards"
	"replicaguard.io/replicaguard/internal/text"
)

// manualTools are the field managers of what people use. A web console passes on the browser's name.
var manualTools = []string{"kubectl", "kubectl.exe", "kubectl-*", "oc", "k9s", "dashboard", "headlamp", "Mozilla"}

// tool returns the deploying tool that the writer is, or nil.
func (s subject) tool() *guards.Deployer {
	tool := guards.DeployerByManager(s.manager)
	switch {
	case tool == nil:
		return nil
	case tool.Tool == guards.Helm && s.owner != "":
		// Helm sets no owner, so an operator runs it.
		return nil
	case s.deployedBy != nil && s.deployedBy.Tool == tool.Tool && s.deployedBy.Kind == tool.Kind:
		return s.deployedBy
	}
	return tool
}

// toolFix says how to stop a writer that can be configured, and so needs no guard. It is empty for an operator.
func (w *Workload) toolFix() string {
	s, field := w.subject(), w.field()
	switch {
	case s.tool() != nil:
		return fmt.Sprintf("%s sets %s. %s", s.tool(), field, s.deployerFix("/"+strings.ReplaceAll(field, ".", "/")))
	case s.manager == "kubectl-client-side-apply":
		return fmt.Sprintf("kubectl apply sets %s. Remove it with kubectl apply edit-last-applied, and then from "+
			"the manifest. Removing it from the manifest alone first scales the workload to 1.", field)
	case s.manager == "kubectl" && w.culprit.Applies:
		return fmt.Sprintf("kubectl apply --server-side sets %s. Remove it from the manifest. "+
			"That first scales the workload to 1, unless the autoscaler has scaled it since the last apply.", field)
	case text.MatchAnyGlob(manualTools, s.manager), s.manager == "" && s.owner == "" && w.EventResets > 0:
		return fmt.Sprintf("A person or a script sets %s. Change the autoscaler's minimum or maximum instead.", field)
	}
	return ""
}

func (s subject) deployerFix(pointer string) string {
	const chart = "Have the chart leave it out; many do with autoscaling.enabled=true. " +
		"The upgrade that drops it can first scale the workload to 1."
	// Flux applies a rule with no target to every object.
	fluxRule := fmt.Sprintf("{paths: [%s], target: {%s}}", quote(pointer), s.ruleTarget())
	switch s.tool().Kind {
	case "Application":
		return fmt.Sprintf("In the Application, list %s under spec.ignoreDifferences, as {%s, jsonPointers: [%s]}, "+
			"and add the sync option RespectIgnoreDifferences=true. "+
			"Removing the field from Git works too, but can first scale the workload to 1.",
			pointer, s.ruleTarget(), quote(pointer))
	case "Kustomization":
		return fmt.Sprintf("Remove it from the manifest, which can first scale the workload to 1. "+
			"From Flux 2.9 on, you can add %s to the Kustomization's spec.ignore instead.", fluxRule)
	case "HelmRelease":
		return fmt.Sprintf("%s Adding %s to the HelmRelease's spec.driftDetection.ignore "+
			"stops only the resets between upgrades.", chart, fluxRule)
	}
	return chart
}

// toolFix offers no JSON pointer: the tools count list items, where a policy's path names them.
func (f *FieldFight) toolFix() string {
	tool := f.subject().tool()
	switch {
	case tool != nil && tool.Tool == guards.ArgoCD && f.Manager != noManager:
		return fmt.Sprintf("%s sets the field. Remove it from Git, or list %s under the Application's "+
			"spec.ignoreDifferences, as {%s, managedFieldsManagers: [%s]}, "+
			"and add the sync option RespectIgnoreDifferences=true.",
			tool, f.Manager, f.subject().ruleTarget(), quote(f.Manager))
	case tool != nil:
		return fmt.Sprintf("%s sets the field. Remove it from the manifest or the chart.", tool)
	case text.MatchAnyGlob(manualTools, f.Operator):
		return fmt.Sprintf("A person or a script sets the field, as %s. Remove it from what they send.", f.Operator)
	}
	return ""
}

// ruleTarget names the object in an ignore rule, in YAML's flow style. Flux and Argo CD use the same keys.
func (s subject) ruleTarget() string {
	var fields []string
	all := [][2]string{{"group", s.Group}, {"kind", s.kind}, {"namespace", s.Namespace}, {"name", s.Name}}
	for _, field := range all {
		if field[1] != "" {
			fields = append(fields, field[0]+": "+quote(field[1]))
		}
	}
	return strings.Join(fields, ", ")
}
