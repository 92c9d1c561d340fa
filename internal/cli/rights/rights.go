package rights

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	"replicaguard.io/replicaguard/internal/guard"
	"replicaguard.io/replicaguard/pkg/ownership"
)

// Rule is one rule of the guard's role.
type Rule struct {
	Resource schema.GroupResource
	// Names, if there are any, are the only objects that it covers.
	Names, Verbs []string
	// IfServed is the kind that a cluster must have for the rule to matter. It is empty if the rule always does.
	IfServed string
	// Essential says that counts go unguarded without the rule.
	Essential bool
	// Otherwise says what comes of lacking it.
	Otherwise string
}

// ForRole returns the rules that a guard needs in each namespace that it watches.
func ForRole() []Rule {
	var rules []Rule
	for _, kind := range ownership.AutoscalerKinds() {
		rule := Rule{Resource: kind.Resource.GroupResource(), Verbs: []string{"list", "watch"}, Essential: true, Otherwise: "nothing is guarded"}
		if kind.Optional {
			rule.IfServed, rule.Otherwise = kind.Name, "a workload that a "+kind.Name+" has paused or idled is not guarded"
		}
		rules = append(rules, rule)
	}
	return append(rules, Rule{
		Resource: schema.GroupResource{Resource: "events"}, Verbs: []string{"create", "patch"},
		Otherwise: "kubectl describe will not show what the guard did",
	})
}

// ForClusterRole returns the rules of a guard that watches all namespaces.
func ForClusterRole() []Rule {
	return append(ForRole(), Rule{
		Resource: schema.GroupResource{Group: "apiextensions.k8s.io", Resource: "customresourcedefinitions"}, Verbs: []string{"get"},
		Otherwise: "a custom resource's replica field is taken to be .spec.replicas",
	})
}

// ForRecord returns the rules with which a guard keeps its record. It reads its workload to make that the record's owner.
func ForRecord(w guard.Workload) []Rule {
	return []Rule{
		{Resource: w.Record().GroupResource(), Names: []string{w.Record().Name}, Verbs: []string{"get", "watch", "create", "patch"}},
		{Resource: w.Ref().GroupResource(), Names: []string{w.Name}, Verbs: []string{"get"}},
	}
}
