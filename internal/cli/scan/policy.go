package scan

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"replicaguard.io/replicaguard/internal/policy"
	"replicaguard.io/replicaguard/internal/text"
)

// maxNames is how many objects a rule names. Beyond that it is for all, as the next one will need it too.
const maxNames = 20

var whiteSpace = regexp.MustCompile(`\s`)

// policyFor returns a policy that ends the fights, with one rule for each resource and manager.
// Its one route names no namespace and no caller, so that every count stays guarded.
func policyFor(fights []FieldFight) string {
	if len(fights) == 0 {
		return ""
	}
	type rule struct{ resource, manager string }
	rules, route := map[rule][]FieldFight{}, "keep:"
	for _, f := range fights {
		r := rule{f.subject().resource().String(), f.Manager}
		rules[r] = append(rules[r], f)
		// By default the guard keeps a 0 only for a named manager, and only from a stated count.
		if f.Manager == noManager || f.mayDropZero {
			route = fmt.Sprintf("zero: %s\n    keep:", policy.ZeroAutoscaler)
		}
	}
	var out strings.Builder
	fmt.Fprintf(&out, "apiVersion: %s\nkind: %s\nroutes:\n  - %s\n", policy.APIVersion, policy.Kind, route)
	sorted := slices.SortedFunc(maps.Keys(rules), func(a, b rule) int {
		return cmp.Or(cmp.Compare(a.resource, b.resource), cmp.Compare(a.manager, b.manager))
	})
	for _, r := range sorted {
		fmt.Fprintf(&out, "      - resources: [%s]\n", quote(r.resource))
		if names := patterns(rules[r], namePattern); len(names) <= maxNames {
			fmt.Fprintf(&out, "        names: [%s]\n", strings.Join(names, ", "))
		}
		fmt.Fprintf(&out, "        managers: [%s]\n        paths:\n", quote(cmp.Or(r.manager, "*")))
		for _, path := range patterns(rules[r], pathPattern) {
			fmt.Fprintf(&out, "          - %s\n", path)
		}
	}
	return out.String()
}

func patterns(fights []FieldFight, of func(FieldFight) string) (quoted []string) {
	for _, f := range fights {
		quoted = append(quoted, quote(of(f)))
	}
	slices.Sort(quoted)
	return slices.Compact(quoted)
}

// namePattern puts * for white space, which a Role's name may have and a policy cannot spell.
func namePattern(f FieldFight) string { return whiteSpace.ReplaceAllString(f.Name, "*") }

// pathPattern does the same for an empty key.
func pathPattern(f FieldFight) string {
	segments := strings.Split(f.Path, "/")
	for i := 1; i < len(segments); i++ {
		segments[i] = cmp.Or(segments[i], "*")
	}
	return strings.Join(segments, "/")
}

// quote writes any text as one YAML scalar on one line.
func quote(s string) string {
	encoded, _ := json.Marshal(s) // A string always encodes.
	return text.SafeFlowYAML(string(encoded))
}
