package scan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"replicaguard.io/replicaguard/internal/text"
	"replicaguard.io/replicaguard/pkg/ownership"
	"replicaguard.io/replicaguard/pkg/rewrite"
)

// mostContests bounds the fields of one resource whose history is kept: ten for each of 5,000 objects.
const mostContests = 50_000

// fightFinder follows the objects of one resource from version to version. It does no I/O.
type fightFinder struct {
	resource schema.GroupResource
	kind     string
	// countPath is nil for a resource that cannot be scaled.
	countPath []string

	objects  map[namespacedName]*history
	contests int
	// overflowed says that some field found no room.
	overflowed bool
}

// history is what is remembered of one object.
type history struct {
	uid      types.UID
	last     version
	contests map[fieldID]*contest
	// origin is nil until the object is in a fight.
	origin *origin
}

func newFightFinder(resource schema.GroupResource, kind string, countPath []string) *fightFinder {
	return &fightFinder{resource: resource, kind: kind, countPath: countPath, objects: map[namespacedName]*history{}}
}

// see takes in the next version of an object, and returns the fights that it begins or adds a reset to.
// The count of an autoscaled workload is left to Workload.
func (f *fightFinder) see(object *unstructured.Unstructured, autoscaled bool) (fights []FieldFight) {
	now := readVersion(object)
	if autoscaled {
		now.omitCount(f.countPath)
	} else if f.countPath != nil {
		now.addCount(object, f.countPath)
	}
	name := nameOf(object)
	h := f.objects[name]
	if h == nil {
		h = &history{}
		f.objects[name] = h
	} else if h.uid == object.GetUID() {
		for _, c := range now.changesSince(h.last) {
			if r := f.follow(h, c, now); r != nil && r.isFight() {
				r.roles, h.origin = now.assignRoles(r.sides, h.contests), new(originOf(object))
				if fight := f.describe(name, h, h.contests[c.id], r); fight.Resets != r.announced {
					fights, r.announced = append(fights, fight), fight.Resets
				}
			}
		}
	}
	// The clone sheds the room that the slice grew by.
	h.uid, h.last = object.GetUID(), version{now.entries, slices.Clone(now.fields)}
	return fights
}

// follow returns the rivalry in which a change is a turn, or nil if a manager changed what was its own.
func (f *fightFinder) follow(h *history, c change, now *reading) *rivalry {
	t, past := turn{change: c}, h.contests[c.id]
	known := past != nil
	if !known {
		past = &contest{}
	}
	switch {
	case c.from == absent && !known:
		return nil
	case c.from == absent:
		t.holder = past.emptiedBy
	case c.to == absent && c.writer != "":
		past.emptiedBy, past.dropper = c.writer, c.writer
	case c.to == absent:
		t.writer, t.guessed = cmp.Or(past.dropper, now.likelyDropper(c.holder, h.contests)), true
		past.emptiedBy = t.writer
	case c.writer == unrecorded && c.to != digestOf(0):
		return nil // A count that its holder gave up, and that fell back to the default.
	}
	if t.holder == t.writer || !known && !f.admit(h, c.id, past) {
		return nil
	}
	if past.pointer == "" && c.path != nil {
		past.pointer = rewrite.Pointer(c.path)
	}
	if r := past.record(t); past.pointer != "" {
		return r
	}
	return nil
}

func (f *fightFinder) admit(h *history, id fieldID, c *contest) bool {
	if f.contests == mostContests {
		f.overflowed = true
		return false
	}
	if h.contests == nil {
		h.contests = map[fieldID]*contest{}
	}
	h.contests[id] = c
	f.contests++
	return true
}

// forget lets go of a deleted object, but for its fights.
func (f *fightFinder) forget(object *unstructured.Unstructured) {
	name := nameOf(object)
	h := f.objects[name]
	if h == nil {
		return
	}
	for id, c := range h.contests {
		if !slices.ContainsFunc(c.rivalries, (*rivalry).isFight) {
			delete(h.contests, id)
			f.contests--
		}
	}
	if h.last = (version{}); len(h.contests) == 0 {
		delete(f.objects, name)
	}
}

// fights returns all that were found, in no order.
func (f *fightFinder) fights() (fights []FieldFight) {
	for name, h := range f.objects {
		for _, c := range h.contests {
			for _, r := range c.rivalries {
				if r.roles != nil {
					fights = append(fights, f.describe(name, h, c, r))
				}
			}
		}
	}
	return fights
}

func (f *fightFinder) describe(name namespacedName, h *history, c *contest, r *rivalry) FieldFight {
	operator, other := r.sides[r.roles.operator], r.sides[1-r.roles.operator]
	fight := FieldFight{
		Namespace: name.namespace, Group: f.resource.Group, Resource: f.resource.Resource, Kind: f.kind, Name: name.name,
		Path: c.pointer, Operator: operator.manager, Manager: other.manager, Resets: operator.turns, origin: *h.origin,
	}
	if c.pointer == "/"+strings.Join(f.countPath, "/") && other.value == digestOf(0) {
		// A write that drops the count stores the default, which only for the built-in kinds is known to be 1.
		fight.mayDropZero = !ownership.BuiltIn(f.resource) || operator.value == digestOf(1)
	}
	verb := "reset"
	if operator.drops == operator.turns {
		verb = "dropped"
	}
	fight.Evidence = fmt.Sprintf("%s %s %s %s after %s had set it",
		operator.manager, verb, c.pointer, text.Count(operator.turns, "time"), cmp.Or(other.manager, "a scale to 0"))
	if r.roles.guess != "" {
		fight.Guess = "the scan guesses " + r.roles.guess
	}
	return fight
}
