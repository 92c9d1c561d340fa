package scan

import (
	"cmp"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"replicaguard.io/replicaguard/internal/text"
	"replicaguard.io/replicaguard/pkg/ownership"
)

const (
	// maxContests bounds the fields of one resource whose history is kept: ten for each of 5,000 objects.
	maxContests = 50_000
	// maxEarlierValues and maxPairs bound the history of one field.
	maxEarlierValues, maxPairs = 3, 4
	// One edit that is undone is no fight. Each of the two managers must have come back for more.
	fightOverwrites, fightReverts = 3, 2
)

// fightFinder follows the objects of one resource from version to version. It does no I/O.
type fightFinder struct {
	resource schema.GroupResource
	kind     string
	// countKeys lead to the count. They are nil for a resource that cannot be scaled.
	countKeys []string
	countPath fieldPath

	objects  map[types.NamespacedName]*history
	contests int
	// overflowed says that some field was not followed because of maxContests.
	overflowed bool
}

// history is what is remembered of one object.
type history struct {
	uid      types.UID
	last     objectVersion
	contests map[fieldPath]*contest
}

// contest is the history of a field that has passed from one manager to another.
type contest struct {
	// earlier are the latest values that one manager has overwritten of another.
	earlier []digest
	// remover made the latest removal, and knownRemover the latest one whose writer is not a guess.
	remover, knownRemover string
	pairs                 []*pair
}

// pair is what two managers have done to each other's values of one field.
type pair struct {
	// sides has first the manager that lost the field first.
	sides [2]side
	// reverts counts the overwrites that brought back an earlier value, or removed one.
	reverts int
	// fight is nil until it is one.
	fight *FieldFight
}

type side struct {
	manager string
	// overwrites counts how often it changed what the other had left, and removals how often it removed that.
	overwrites, removals int
	// certain says that at least one of those is not a guess.
	certain bool
	// value is what it last wrote.
	value digest
}

func newFightFinder(resource schema.GroupResource, kind string, countKeys []string) *fightFinder {
	path := rootPath
	for _, key := range countKeys {
		path = path.child(fieldpath.PathElement{FieldName: &key})
	}
	return &fightFinder{
		resource: resource, kind: kind, countKeys: countKeys, countPath: path,
		objects: map[types.NamespacedName]*history{},
	}
}

// see takes the next version of an object, and returns the fights that it begins or adds a reset to.
func (f *fightFinder) see(object *unstructured.Unstructured, autoscaled bool) (fights []FieldFight) {
	now := f.read(object, autoscaled)
	h := f.objects[nameOf(object)]
	if h == nil {
		h = &history{}
		f.objects[nameOf(object)] = h
	} else if h.uid == object.GetUID() {
		for _, c := range now.changesSince(h.last) {
			p := f.follow(h, c, now)
			if p == nil || p.sides[0].overwrites+p.sides[1].overwrites < fightOverwrites || p.reverts < fightReverts {
				continue
			}
			operator, guess := now.guessOperator(p.sides, h.contests)
			fight := f.describe(object, c.path, p.sides[operator], p.sides[1-operator], guess)
			if fight.Resets != cmp.Or(p.fight, &FieldFight{}).Resets {
				fights = append(fights, fight)
			}
			p.fight = &fight
		}
	}
	// The clone sheds the room that the slice grew by.
	h.uid, h.last = object.GetUID(), objectVersion{now.entries, slices.Clone(now.fields)}
	return fights
}

// read is readVersion with the special cases of the count.
func (f *fightFinder) read(object *unstructured.Unstructured, autoscaled bool) objectVersion {
	v := readVersion(object)
	if autoscaled {
		// The Workload reports on the count, and so on an atomic value around it.
		for i := range v.fields {
			if v.fields[i].path.contains(f.countPath) {
				v.fields[i].value = absent
			}
		}
		return v
	}
	// After a scale to 0 the count has no manager, and it must still be followed.
	count, found, _ := unstructured.NestedInt64(object.Object, f.countKeys...)
	if found && !slices.ContainsFunc(v.fields, func(owned field) bool { return owned.path == f.countPath }) {
		v.fields = append(v.fields, field{f.countPath, digestOf(count), -1})
	}
	return v
}

// follow records a change in which one manager overwrote another, and returns the two. For any other it returns nil.
func (f *fightFinder) follow(h *history, c change, now objectVersion) *pair {
	past, known := h.contests[c.path]
	if !known {
		past = &contest{}
	}
	switch {
	case c.from == absent && !known:
		return nil
	case c.from == absent:
		c.owner = past.remover
	case c.to == absent && c.writer != "":
		past.remover, past.knownRemover = c.writer, c.writer
	case c.to == absent:
		c.writer, c.guessed = cmp.Or(past.knownRemover, now.guessRemover(c.owner, h.contests)), true
		past.remover = c.writer
	case c.writer == noManager && c.to != digestOf(0):
		return nil // A count that its owner gave up, and that fell back to the default.
	}
	if c.owner == c.writer {
		return nil
	}
	if !known {
		if f.contests == maxContests {
			f.overflowed = true
			return nil
		}
		if h.contests == nil {
			h.contests = map[fieldPath]*contest{}
		}
		h.contests[c.path] = past
		f.contests++
	}
	return past.record(c)
}

func (past *contest) record(c change) *pair {
	p := past.pairOf(c.owner, c.writer)
	if p == nil {
		return nil
	}
	s := &p.sides[0]
	if s.manager != c.writer {
		s = &p.sides[1]
	}
	s.overwrites++
	s.value, s.certain = c.to, s.certain || !c.guessed
	if c.to == absent {
		s.removals++
	}
	if c.to == absent || slices.Contains(past.earlier, c.to) {
		p.reverts++
	}
	if len(past.earlier) == maxEarlierValues {
		past.earlier = slices.Delete(past.earlier, 0, 1)
	}
	past.earlier = append(past.earlier, c.from)
	return p
}

// pairOf makes room for a new pair by forgetting the oldest that is not in a fight. It returns nil if all are.
func (past *contest) pairOf(owner, writer string) *pair {
	for _, p := range past.pairs {
		if a, b := p.sides[0].manager, p.sides[1].manager; a == owner && b == writer || a == writer && b == owner {
			return p
		}
	}
	if len(past.pairs) == maxPairs {
		i := slices.IndexFunc(past.pairs, func(p *pair) bool { return p.fight == nil })
		if i < 0 {
			return nil
		}
		past.pairs = slices.Delete(past.pairs, i, i+1)
	}
	p := &pair{sides: [2]side{{manager: owner}, {manager: writer}}}
	past.pairs = append(past.pairs, p)
	return p
}

// forget drops the history of a deleted object, except its fights.
func (f *fightFinder) forget(object *unstructured.Unstructured) {
	h := f.objects[nameOf(object)]
	if h == nil {
		return
	}
	h.last = objectVersion{}
	for path, c := range h.contests {
		if !slices.ContainsFunc(c.pairs, func(p *pair) bool { return p.fight != nil }) {
			delete(h.contests, path)
			f.contests--
		}
	}
	if len(h.contests) == 0 {
		delete(f.objects, nameOf(object))
	}
}

// fights returns all that were found, in no order.
func (f *fightFinder) fights() (fights []FieldFight) {
	for _, h := range f.objects {
		for _, c := range h.contests {
			for _, p := range c.pairs {
				if p.fight != nil {
					fights = append(fights, *p.fight)
				}
			}
		}
	}
	return fights
}

func (f *fightFinder) describe(object metav1.Object, path fieldPath, operator, other side, guess string) FieldFight {
	fight := FieldFight{
		Namespace: object.GetNamespace(), Name: object.GetName(), origin: originOf(object),
		Group: f.resource.Group, Resource: f.resource.Resource, Kind: f.kind,
		Path: path.pointer(), Operator: operator.manager, Manager: other.manager, Resets: operator.overwrites,
	}
	if path == f.countPath && other.value == digestOf(0) {
		// A write that drops the count stores the default, which only for the built-in kinds is known to be 1.
		fight.mayDropZero = !ownership.BuiltIn(f.resource) || operator.value == digestOf(1)
	}
	verb := "reset"
	if operator.removals == operator.overwrites {
		verb = "dropped"
	}
	fight.Evidence = fmt.Sprintf("%s %s %s %s after %s had set it",
		operator.manager, verb, fight.Path, text.Count(fight.Resets, "time"), cmp.Or(other.manager, "a scale to 0"))
	if guess != "" {
		fight.Guess = "the scan guesses " + fmt.Sprintf(guess, operator.manager, other.manager)
	}
	return fight
}
