package rule

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"replicaguard.io/replicaguard/internal/asked"
	"replicaguard.io/replicaguard/internal/glob"
	"replicaguard.io/replicaguard/internal/policy"
	"replicaguard.io/replicaguard/pkg/ownership"
	"replicaguard.io/replicaguard/pkg/rewrite"
)

// keep puts back the values of other field managers that a write would drop. Those of the managers
// that a rule names also stay where the write states another, until the caller asks for something new.
type keep struct{}

func (keep) reaches(w *Write) bool {
	return !w.Resource.Scale && len(w.keeps()) > 0 && (!w.Creates || w.storesDigests())
}

func (keep) needs(w *Write) []Read {
	if w.Creates {
		return nil
	}
	return []Read{w.Live()}
}

func (keep) traits() traits { return traits{} }

func (keep) apply(w *Write, reads Reads, d *draft) error {
	live := reads[w.Live()].Object
	if live == nil && !w.Body.CanCreate() {
		return nil
	}
	var fields ownership.Fields
	var err error
	if live != nil {
		if fields, err = fieldsOf(live); err != nil {
			return err
		}
	}
	held, err := contest(w, live, fields, d)
	if err != nil || live == nil {
		return err
	}

	var patterns [][]string
	for _, rule := range w.keeps() {
		patterns = append(patterns, rule.Paths...)
	}
	paths, opaque := foreign(w, fields, patterns)
	managers := managersByPointer(w, fields, slices.Concat(paths, opaque))
	settled := func(path fieldpath.Path) bool { return held.settles[rewrite.Pointer(path)] }
	restored, shortfall := d.edit.RestoreAndHold(slices.DeleteFunc(paths, settled), slices.DeleteFunc(opaque, settled), held.paths)
	d.DryRunFirst = d.DryRunFirst || len(restored) > 0
	d.Contested = slices.Clip(d.Contested)
	for _, path := range held.paths {
		d.Contested = append(d.Contested, path.String())
	}
	var kept, owners []string
	for _, pointer := range restored {
		// A Secret can show the live value in data, and state another in stringData.
		if echoed := held.echoed[pointer] && w.storesDigests(); !echoed && !putBackBySystem(pointer) {
			kept = append(kept, pointer)
			owners = append(owners, managers[pointer])
		}
	}
	d.keptFor(kept, owners)
	d.shortfall = errors.Join(d.shortfall, shortfall, anonymous(managers))
	if d.shortfall == nil && len(d.Decision.KeptFields) == 0 {
		for pointer := range managers {
			d.Decision.LeftFieldsAlone = d.Decision.LeftFieldsAlone || !putBackBySystem(pointer) && !held.overtaken[pointer]
		}
		d.Decision.LeftFieldsAlone = d.Decision.LeftFieldsAlone || countLeftAlone(w, fields, d)
	}
	return nil
}

// keptFor takes one manager for each pointer. It copies the decision's lists, which forks of the draft share.
func (d *draft) keptFor(pointers, managers []string) {
	d.Decision.KeptFields = append(slices.Clip(d.Decision.KeptFields), pointers...)
	d.Decision.KeptFor = append(slices.Clip(d.Decision.KeptFor), managers...)
}

// countLeftAlone reports whether a count under the rules, with no autoscaler, is another manager's and stays so.
func countLeftAlone(w *Write, fields ownership.Fields, d *draft) bool {
	if w.Claim != nil || len(countKeeps(w)) == 0 {
		return false
	}
	holder, _ := countHolder(w, fields, -1)
	effect, _, err := d.edit.Count(w.Path)
	return holder != "" && err == nil && (effect == rewrite.Untouched || effect == rewrite.Unstated)
}

func fieldsOf(object *rewrite.Object) (ownership.Fields, error) {
	managedFields := object.Value("metadata", "managedFields")
	if managedFields == nil {
		return ownership.Fields{}, errors.New("the object has no managedFields, so keep cannot tell whose a value is; " +
			"any server-side apply makes the API server record them again")
	}
	return ownership.ParseFields(managedFields)
}

// foreign leaves out the count and the annotation, which have rules of their own.
func foreign(w *Write, fields ownership.Fields, patterns [][]string) (paths, opaque []fieldpath.Path) {
	paths, opaque = fields.Foreign(w.Manager, patterns)
	return slices.DeleteFunc(paths, func(path fieldpath.Path) bool {
		return w.Claim != nil && leadsTo(path, w.Claim.Path) || w.Path != nil && path.Equals(pathOf(w.Path)) || path.Equals(pathOf(asked.Path))
	}), opaque
}

// leadsTo reports whether path is that of the value at keys, or of one of its parents.
func leadsTo(path fieldpath.Path, keys []string) bool {
	return len(path) <= len(keys) && path.Equals(pathOf(keys[:len(path)]))
}

// managersByPointer names a manager for each path, and for each list of which one is an item. It prefers one that a rule names.
func managersByPointer(w *Write, fields ownership.Fields, paths []fieldpath.Path) map[string]string {
	managers, rules := make(map[string]string, len(paths)), w.keeps()
	for _, path := range paths {
		others := slices.DeleteFunc(fields.Managers(path), func(name string) bool { return name == w.Manager })
		manager := others[max(0, slices.IndexFunc(others, func(name string) bool { return protects(rules, name) }))]
		if managers[rewrite.Pointer(path)] = manager; path[len(path)-1].FieldName == nil {
			managers[rewrite.Pointer(path[:len(path)-1])] = manager
		}
	}
	return managers
}

func protects(rules []policy.Keep, manager string) bool {
	return slices.ContainsFunc(rules, func(rule policy.Keep) bool { return rule.Protects(manager) })
}

// anonymous returns an error if the API server has merged the manager of a value with others.
func anonymous(managers map[string]string) error {
	first := ""
	for pointer, manager := range managers {
		if (manager == "before-first-apply" || manager == "ancient-changes") && (first == "" || pointer < first) {
			first = pointer
		}
	}
	if first == "" {
		return nil
	}
	return fmt.Errorf("%s: managedFields gives it to %s, which does not say who set it; have its owner write it anew", first, managers[first])
}

// putBackBySystem reports whether Kubernetes' own controllers restore a value by themselves.
// Keeping it spares them a write, but shows no need for the guard.
func putBackBySystem(pointer string) bool {
	key, isAnnotation := strings.CutPrefix(pointer, "/metadata/annotations/")
	return isAnnotation && glob.MatchAny(policy.SystemAnnotations, strings.ReplaceAll(key, "~1", "/"))
}
