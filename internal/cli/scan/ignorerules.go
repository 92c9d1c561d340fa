package scan

import (
	"fmt"
	"strings"
)

// target names one object in a GitOps tool's ignore rule. Flux applies a rule with no target to every object.
type target struct{ group, kind, namespace, name string }

// String returns the fields in YAML's flow style. Flux and Argo CD call them the same.
func (t target) String() string {
	var fields []string
	all := [][2]string{{"group", t.group}, {"kind", t.kind}, {"namespace", t.namespace}, {"name", t.name}}
	for _, field := range all {
		if field[1] != "" {
			fields = append(fields, field[0]+": "+quote(field[1]))
		}
	}
	return strings.Join(fields, ", ")
}

// fluxRule returns an item for a Kustomization's spec.ignore or a HelmRelease's spec.driftDetection.ignore.
func (t target) fluxRule(pointer string) string {
	return fmt.Sprintf("{paths: [%s], target: {%s}}", quote(pointer), t)
}

// argoRule returns an item for an Application's spec.ignoreDifferences, with one value in the named list.
func (t target) argoRule(list, value string) string {
	return fmt.Sprintf("{%s, %s: [%s]}", t, list, quote(value))
}
