package rule

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"replicaguard.io/replicaguard/internal/policy"
)

var (
	hpaResource    = schema.GroupResource{Group: "autoscaling", Resource: "horizontalpodautoscalers"}
	targetNamePath = []string{"spec", "scaleTargetRef", "name"}
)

// derivation is a rule that matches the written HPA, with the HPA to copy from.
type derivation struct {
	policy.HPAAnnotations
	source Read
}

func derivations(w *Write) (found []derivation) {
	for _, rule := range w.Route.HPAAnnotations {
		// The name goes into a path, and from a create's body it is unchecked.
		if name, matches := rule.Source(w.Name); matches && len(content.IsPathSegmentName(name)) == 0 {
			found = append(found, derivation{rule, Read{Name: name}})
		}
	}
	return found
}

func needsSourceHPAs(w *Write) []Read {
	reads := needsLive(w)
	for _, rule := range derivations(w) {
		reads = append(reads, rule.source)
	}
	return reads
}

// copyHPAAnnotations gives an HPA annotations from the one that it is derived from.
func copyHPAAnnotations(w *Write, reads Reads, d *draft) error {
	isNew := reads[w.Live()].Object == nil
	if isNew && !w.Body.CanCreate() {
		return nil
	}
	d.Decision.Object.Kind = "HorizontalPodAutoscaler"
	target := d.edit.Text(targetNamePath...)
	if target == "" {
		return nil
	}
	derived := map[string]string{}
	for _, rule := range derivations(w) {
		source := reads[rule.source].Object
		if source == nil {
			d.warning = errors.Join(d.warning, fmt.Errorf("there is no HPA %q to copy annotations from; "+
				"create it, or change the rule's suffix", rule.source.Name))
			continue
		}
		var annotations map[string]string
		_ = json.Unmarshal(source.Value("metadata", "annotations"), &annotations) // absent means none
		maps.Copy(derived, rule.Derive(annotations, source.Text(targetNamePath...), target))
	}
	for _, key := range slices.Sorted(maps.Keys(derived)) {
		if d.edit.EnsureText(derived[key], "metadata", "annotations", key) {
			d.Decision.CopiedAnnotations, d.DryRunFirst = append(d.Decision.CopiedAnnotations, key), true
		}
	}
	// In an HPA that exists, the caller may only be handing back what this rule put there.
	if isNew && len(derived) > 0 && len(d.Decision.CopiedAnnotations) == 0 {
		d.Decision.LeftFieldsAlone = true
	}
	return nil
}
