package rule

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"replicaguard.io/replicaguard/internal/asked"
	"replicaguard.io/replicaguard/internal/policy"
	"replicaguard.io/replicaguard/internal/text"
	"replicaguard.io/replicaguard/pkg/ownership"
	"replicaguard.io/replicaguard/pkg/rewrite"
)

// keepFields puts back the values of other field managers that a write would drop. Those of the managers
// that a rule names also stay where the write states another, until the caller asks for something new.
func keepFields(w *Write, reads Reads, d *draft) error {
	live := reads[w.Live()].Object
	if live == nil && !w.Body.CanCreate() {
		return nil
	}
	fields, err := fieldsOf(live)
	if err != nil {
		return err
	}
	held, err := compareProtected(w, live, fields, d)
	if err != nil || live == nil {
		return err
	}

	var patterns [][]string
	for _, rule := range w.keeps() {
		patterns = append(patterns, rule.Paths...)
	}
	paths, opaque := ownedByOthers(w, fields, patterns)
	managers := managersByPointer(w, fields, slices.Concat(paths, opaque))
	isDecided := func(path fieldpath.Path) bool { return held.decided[rewrite.Pointer(path)] }
	paths, opaque = slices.DeleteFunc(paths, isDecided), slices.DeleteFunc(opaque, isDecided)
	restored, err := d.edit.Restore(paths, opaque, held.paths)
	d.warning = errors.Join(d.warning, err, checkManagersKnown(managers))
	d.DryRunFirst = d.DryRunFirst || len(restored) > 0
	for _, path := range held.paths {
		d.KeptPaths = append(d.KeptPaths, path.String())
	}
	for _, pointer := range restored {
		// A Secret can show the live value in data, and state another in stringData.
		unchanged := held.unchanged[pointer] && w.storesDigests()
		if !unchanged && !restoredByKubernetes(pointer) {
			d.keptFor(pointer, managers[pointer])
		}
	}
	if d.warning == nil && len(d.Decision.KeptFields) == 0 {
		leftAlone := d.Decision.LeftFieldsAlone
		for pointer := range managers {
			leftAlone = leftAlone || !restoredByKubernetes(pointer) && !held.overridden[pointer]
		}
		d.Decision.LeftFieldsAlone = leftAlone || countLeftAlone(w, fields, d)
	}
	return nil
}

func (d *draft) keptFor(pointer, manager string) {
	d.Decision.KeptFields = append(d.Decision.KeptFields, pointer)
	d.Decision.KeptFor = append(d.Decision.KeptFor, manager)
}

// countLeftAlone reports whether a count under the rules, with no autoscaler, is another manager's and stays so.
func countLeftAlone(w *Write, fields ownership.Fields, d *draft) bool {
	if w.Claim != nil || len(w.countKeeps()) == 0 {
		return false
	}
	holder, _ := countHolder(w, fields, -1)
	effect, _, err := d.edit.Count(w.ReplicasPath)
	return holder != "" && err == nil && (effect == rewrite.Untouched || effect == rewrite.Unstated)
}

func fieldsOf(object *rewrite.Object) (ownership.Fields, error) {
	managedFields := object.Value("metadata", "managedFields")
	if managedFields == nil && object != nil {
		return ownership.Fields{}, errors.New("the object has no managedFields, so keep cannot tell whose a value " +
			"is; any server-side apply makes the API server record them again")
	}
	return ownership.ParseFields(managedFields)
}

// ownedByOthers leaves out the count and the annotation, which have rules of their own.
func ownedByOthers(w *Write, fields ownership.Fields, patterns [][]string) (paths, opaque []fieldpath.Path) {
	paths, opaque = fields.Foreign(w.Manager, patterns)
	return slices.DeleteFunc(paths, func(path fieldpath.Path) bool {
		isCount := w.Claim != nil && leadsTo(path, w.Claim.Path) ||
			w.ReplicasPath != nil && path.Equals(rewrite.FieldPath(w.ReplicasPath))
		return isCount || path.Equals(rewrite.FieldPath(asked.Path))
	}), opaque
}

// leadsTo reports whether path is that of the value at keys, or of one of its parents.
func leadsTo(path fieldpath.Path, keys []string) bool {
	return len(path) <= len(keys) && path.Equals(rewrite.FieldPath(keys[:len(path)]))
}

func pointerTo(keys []string) string { return rewrite.Pointer(rewrite.FieldPath(keys)) }

// managersByPointer names a manager for each path, and for each list of which a path is an item.
// It prefers one that a rule names.
func managersByPointer(w *Write, fields ownership.Fields, paths []fieldpath.Path) map[string]string {
	managers, rules := make(map[string]string, len(paths)), w.keeps()
	for _, path := range paths {
		others := slices.DeleteFunc(fields.Managers(path), func(name string) bool { return name == w.Manager })
		manager := others[max(0, slices.IndexFunc(others, func(name string) bool { return protects(rules, name) }))]
		managers[rewrite.Pointer(path)] = manager
		if path[len(path)-1].FieldName == nil {
			managers[rewrite.Pointer(path[:len(path)-1])] = manager
		}
	}
	return managers
}

func protects(rules []policy.Keep, manager string) bool {
	return slices.ContainsFunc(rules, func(rule policy.Keep) bool { return rule.Protects(manager) })
}

// checkManagersKnown returns an error if the API server has merged the manager of a value with others.
func checkManagersKnown(managers map[string]string) error {
	first := ""
	for pointer, manager := range managers {
		if (manager == "before-first-apply" || manager == "ancient-changes") && (first == "" || pointer < first) {
			first = pointer
		}
	}
	if first == "" {
		return nil
	}
	return fmt.Errorf("%s: managedFields gives it to %s, which does not say who set it; "+
		"have its owner write it anew", first, managers[first])
}

// restoredByKubernetes reports whether Kubernetes' own controllers restore a value by themselves.
// Keeping it spares them a write, but shows no need for the guard.
func restoredByKubernetes(pointer string) bool {
	key, isAnnotation := strings.CutPrefix(pointer, "/metadata/annotations/")
	return isAnnotation && text.MatchAnyGlob(policy.SystemAnnotations, strings.ReplaceAll(key, "~1", "/"))
}
