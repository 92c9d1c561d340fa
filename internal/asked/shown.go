package asked

import (
	"encoding/json"
	"strconv"

	"replicaguard.io/replicaguard/pkg/rewrite"
)

// HasEntry reports whether an object's annotation has an entry for the caller, even one that was copied.
func (s Subject) HasEntry(object *rewrite.Object) bool { return parse(object).By[s.Caller] != nil }

// Hide returns what must go for an object to look as if it had no annotation, if that has an entry for the
// caller. An operator that compares annotations would try for ever to remove it. Other callers see it, so
// that they keep it when they write back what they read.
func (s Subject) Hide(object *rewrite.Object) []rewrite.Member {
	if !s.HasEntry(object) {
		return nil
	}
	var annotations map[string]json.RawMessage
	_ = json.Unmarshal(object.Value(Path[:2]...), &annotations) // the annotation was just read from there
	hidden := rewrite.Member{Path: Path}
	if len(annotations) == 1 {
		hidden.Path = Path[:2]
	}
	return append(object.Disown(Path), hidden)
}

// Show returns the count and the counters that differ in what the caller is shown of a workload or a Scale.
// path leads to the count.
func (e Entry) Show(object *rewrite.Object, path []string) []rewrite.Member {
	if e.Replicas == 0 || path == nil {
		return nil
	}
	kept, exists := object.Count(path)
	if !exists {
		return nil
	}
	members := []rewrite.Member{{Path: path, Value: number(e.Replicas)}}
	live := ReadCounters(object)
	for i, shown := range live.Shown(e.Replicas, kept) {
		if shown == live[i] {
			continue
		}
		member := rewrite.Member{Path: CounterPaths[i]}
		// The server leaves out a counter that is 0.
		if shown != 0 {
			member.Value = number(shown)
		}
		members = append(members, member)
	}
	return members
}

func number(n int64) json.RawMessage { return strconv.AppendInt(nil, n, 10) }
