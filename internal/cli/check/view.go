package check

import (
	"fmt"
	"slices"
	"strings"

	"replicaguard.io/replicaguard/internal/kube"
	"replicaguard.io/replicaguard/internal/policy"
)

// checkViews warns of each route on which writeBack overrides the view.
func (c *checker) checkViews(p *policy.Policy) {
	for i, route := range p.Routes {
		viewed := route.View == policy.ViewAsked || route.View == "" && p.DefaultView == policy.ViewAsked
		if !viewed || len(route.WriteBack) == 0 {
			continue
		}
		var workloads []string
		for _, rule := range route.WriteBack {
			named := ""
			if len(rule.Names) > 0 {
				named = " named " + strings.Join(rule.Names, " or ")
			}
			workloads = append(workloads, fmt.Sprintf("workloads%s whose owner is %s", named, rule.Owner))
		}
		c.add(Warning, "view",
			fmt.Sprintf("routes[%d] has both view: asked and writeBack; "+
				"writeBack wins on %s, so the operator sees their live spec.replicas",
				i, strings.Join(workloads, ", and on ")),
			"keep both only if the view is for the operator's other workloads; "+
				"otherwise take view: asked off the route, or remove its writeBack")
	}
}

// viewPermissions are those that view: asked takes on the workloads that the account writes through /scale. The
// annotation lives on the workload, and a Scale cannot carry it.
func viewPermissions(account string, p *policy.Policy, reads []kube.Permission) (permissions []kube.Permission) {
	for _, permission := range reads {
		permission.Resource.Resource = strings.TrimSuffix(permission.Resource.Resource, "/scale")
		route, _ := p.Match(account, permission.Namespace)
		viewed := route.Mode == policy.Enforce && route.View == policy.ViewAsked && route.Views(permission.Resource)
		// An account that may write the workload itself has patch or update, and either will do.
		if !viewed || slices.Contains(reads, permission) {
			continue
		}
		for _, verb := range []string{"get", "patch"} {
			permission.Verb = verb
			if !slices.Contains(permissions, permission) {
				permissions = append(permissions, permission)
			}
		}
	}
	return permissions
}
