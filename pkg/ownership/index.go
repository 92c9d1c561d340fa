package ownership

import (
	"slices"
	"strings"
	"sync"
)

// index finds autoscalers by their target. An Autoscaler in it never changes.
type index struct {
	mu sync.RWMutex
	// A request names a resource and not a kind, so the keys leave Kind empty.
	byTarget map[Target][]*Autoscaler
	// inScope counts the autoscalers by the Group and the Namespace of their targets.
	inScope map[Target]int
}

func newIndex() index { return index{byTarget: map[Target][]*Autoscaler{}, inScope: map[Target]int{}} }

func (x *index) count(a *Autoscaler, change int) {
	scope := Target{Group: a.Target.Group, Namespace: a.Target.Namespace}
	x.inScope[scope] += change
	if x.inScope[scope] == 0 {
		delete(x.inScope, scope)
	}
}

func (x *index) hasAny(group, namespace string) bool {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.inScope[Target{Group: group, Namespace: namespace}] > 0
}

func anyKind(t Target) Target {
	t.Kind = ""
	return t
}

func (x *index) find(t Target) []*Autoscaler {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return slices.Clone(x.byTarget[anyKind(t)])
}

// speaker returns the autoscaler that speaks for all of a target's, or nil if it has none.
func (x *index) speaker(t Target) *Autoscaler {
	all := slices.DeleteFunc(x.find(t), func(a *Autoscaler) bool { return !strings.EqualFold(a.Target.Kind, t.Kind) })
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
	if current != nil {
		key := anyKind(current.Target)
		x.byTarget[key] = append(x.byTarget[key], current)
		x.count(current, 1)
	}
	if previous == nil {
		return false
	}
	x.count(previous, -1)
	key := anyKind(previous.Target)
	others := slices.DeleteFunc(x.byTarget[key], func(a *Autoscaler) bool { return a == previous })
	if x.byTarget[key] = others; len(others) == 0 {
		delete(x.byTarget, key)
	}
	return !slices.ContainsFunc(others, func(a *Autoscaler) bool { return strings.EqualFold(a.Target.Kind, previous.Target.Kind) })
}
