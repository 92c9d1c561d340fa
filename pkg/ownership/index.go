package ownership

import (
	"slices"
	"strings"
	"sync"
)

// index finds autoscalers by their target. An Autoscaler in it never changes.
type index struct {
	mu sync.RWMutex
	// byScope has the autoscalers of each name. A request names a resource and not a kind, so no key has the kind.
	byScope map[scope]map[string][]*Autoscaler
}

type scope struct{ group, namespace string }

func newIndex() *index { return &index{byScope: map[scope]map[string][]*Autoscaler{}} }

func (x *index) hasAny(group, namespace string) bool {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return len(x.byScope[scope{group, namespace}]) > 0
}

// find ignores the target's kind.
func (x *index) find(t Target) []*Autoscaler {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return slices.Clone(x.get(t))
}

// combined returns all autoscalers of a target merged into one, or nil if it has none.
func (x *index) combined(t Target) *Autoscaler {
	all := slices.DeleteFunc(x.find(t), func(a *Autoscaler) bool { return !t.hasKindOf(a) })
	if len(all) == 0 {
		return nil
	}
	first, _ := combine(all)
	return &first
}

// swap puts current in the place of previous in one step. Either may be nil.
// It reports whether that left the target of previous with no autoscaler.
func (x *index) swap(previous, current *Autoscaler) (released bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if previous != nil {
		isPrevious := func(a *Autoscaler) bool { return a == previous }
		x.put(previous.Target, slices.DeleteFunc(x.get(previous.Target), isPrevious))
	}
	if current != nil {
		x.put(current.Target, append(x.get(current.Target), current))
	}
	return previous != nil && !slices.ContainsFunc(x.get(previous.Target), previous.Target.hasKindOf)
}

func (t Target) hasKindOf(a *Autoscaler) bool { return strings.EqualFold(a.Target.Kind, t.Kind) }

func (x *index) get(t Target) []*Autoscaler { return x.byScope[scope{t.Group, t.Namespace}][t.Name] }

// put leaves no empty entry behind.
func (x *index) put(t Target, all []*Autoscaler) {
	key := scope{t.Group, t.Namespace}
	if x.byScope[key] == nil {
		x.byScope[key] = map[string][]*Autoscaler{}
	}
	x.byScope[key][t.Name] = all
	if len(all) == 0 {
		delete(x.byScope[key], t.Name)
	}
	if len(x.byScope[key]) == 0 {
		delete(x.byScope, key)
	}
}
