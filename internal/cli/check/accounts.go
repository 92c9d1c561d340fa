package check

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"replicaguard.io/replicaguard/internal/cli/guards"
	"replicaguard.io/replicaguard/internal/guard"
	"replicaguard.io/replicaguard/internal/kube"
	"replicaguard.io/replicaguard/internal/policy"
	"replicaguard.io/replicaguard/pkg/ownership"
)

const accountsCheck = "operator's rights"

var usualWorkloads = []schema.GroupResource{
	{Group: "apps", Resource: "deployments"}, {Group: "apps", Resource: "statefulsets"},
}

// checkAccounts checks each caller's permissions, since the guard reads with the caller's token.
func (c *checker) checkAccounts(ctx context.Context, plan Plan, p *policy.Policy, accounts []string) {
	if len(accounts) == 0 {
		return
	}
	targets := c.autoscaledResources(ctx, plan.scopes())
	for _, account := range accounts {
		c.Progress.Update("Checking the permissions of %s", account)
		mayWrite := func(ctx context.Context, read kube.Permission) (bool, error) {
			return c.mayWrite(ctx, account, read)
		}
		reads, err := filterConcurrently(ctx, candidateReads(account, plan, p, targets), mayWrite)
		switch {
		case err != nil:
			c.unknown(accountsCheck, err)
			return
		case len(reads) == 0:
			c.add(Warning, accountsCheck,
				account+" may write no workload that its routes cover, so there is nothing to guard",
				"check that this is the operator's account, and the namespaces of the route and of the guard")
		case c.require(ctx, accountsCheck, account,
			need{reads, Failed, "the guard cannot read what to keep and passes its writes through"},
			need{c.writeBacks(ctx, account, p, reads), Failed, "writeBack fails"},
			need{
				viewPermissions(account, p, reads), Warning,
				"the view shows it a wrong replica count after a write to /scale",
			}):
			c.add(Passed, accountsCheck, account+" may read what it writes", "")
		}
	}
}

// autoscaledResources returns each resource that has an autoscaled workload, once for each namespace where it has.
func (c *checker) autoscaledResources(ctx context.Context, namespaces []string) []kube.Ref {
	c.Progress.Update("Listing autoscalers")
	warn := func(err error) {
		if err != nil {
			c.add(Warning, accountsCheck, "some autoscaled workloads are left out: "+err.Error(),
				"run the check as someone who may list the autoscalers")
		}
	}
	namespacesOf := map[schema.GroupKind][]string{}
	for _, namespace := range namespaces {
		guards.ListAutoscalers(ctx, c.client, namespace, warn, func(a *ownership.Autoscaler, _ []byte) {
			kind := schema.GroupKind{Group: a.Target.Group, Kind: a.Target.Kind}
			namespacesOf[kind] = append(namespacesOf[kind], a.Target.Namespace)
		})
	}
	var resources []kube.Ref
	for kind, namespaces := range namespacesOf {
		served, err := c.client.Discover(ctx, kind)
		warn(err)
		if served == nil || !served.Scalable {
			continue
		}
		for _, namespace := range distinct(namespaces) {
			resources = append(resources, served.In(namespace))
		}
	}
	return resources
}

// candidateReads are the live reads that the guard would make if the account wrote there: of what
// is autoscaled now, and of the usual workloads in its own namespace and in those named outright.
func candidateReads(account string, plan Plan, p *policy.Policy, targets []kube.Ref) []kube.Permission {
	home, _, _ := strings.Cut(account, "/")
	namespaces := append([]string{home}, plan.WatchNamespaces...)
	for _, route := range p.Routes {
		namespaces = append(namespaces, route.Namespaces...)
	}
	reads := map[kube.Permission]bool{}
	add := func(namespace string, resources ...schema.GroupResource) {
		route, routed := p.Match(account, namespace)
		watched := len(plan.WatchNamespaces) == 0 || slices.Contains(plan.WatchNamespaces, namespace)
		if !routed || !watched || route.Mode == policy.Pass || strings.Contains(namespace, "*") {
			return
		}
		for _, resource := range resources {
			reads[kube.Permission{Verb: "get", Resource: resource, Namespace: namespace}] = true
			resource.Resource += "/scale"
			reads[kube.Permission{Verb: "get", Resource: resource, Namespace: namespace}] = true
		}
		for _, resource := range ruleResources(route) {
			reads[kube.Permission{Verb: "get", Resource: resource, Namespace: namespace}] = true
		}
	}
	for _, namespace := range namespaces {
		add(namespace, usualWorkloads...)
	}
	for _, target := range targets {
		add(target.Namespace, target.GroupResource())
	}
	return slices.SortedFunc(maps.Keys(reads), func(a, b kube.Permission) int {
		return cmp.Compare(a.String(), b.String())
	})
}

// ruleResources are those that a route's keep and hpaAnnotations rules name outright.
func ruleResources(route policy.Route) (resources []schema.GroupResource) {
	for _, keep := range route.Keep {
		for _, resource := range keep.Resources {
			if !strings.Contains(resource, "*") {
				resources = append(resources, schema.ParseGroupResource(resource))
			}
		}
	}
	if len(route.HPAAnnotations) > 0 {
		resources = append(resources, hpas.GroupResource())
	}
	return resources
}

func (c *checker) mayWrite(ctx context.Context, account string, permission kube.Permission) (bool, error) {
	for _, verb := range []string{"update", "patch"} {
		permission.Verb = verb
		if allowed, err := guard.Allowed(ctx, c.client, account, permission); allowed || err != nil {
			return allowed, err
		}
	}
	return false, nil
}

// writeBacks are the permissions that writeBack rules take in the namespaces where the account writes.
func (c *checker) writeBacks(
	ctx context.Context, account string, p *policy.Policy, writes []kube.Permission,
) (permissions []kube.Permission) {
	var namespaces []string
	for _, write := range writes {
		namespaces = append(namespaces, write.Namespace)
	}
	owners := map[schema.GroupKind]*kube.Served{}
	for _, namespace := range distinct(namespaces) {
		route, _ := p.Match(account, namespace)
		for _, rule := range route.WriteBack {
			owner, known := owners[rule.Owner]
			if !known {
				owner = c.findOwner(ctx, rule.Owner)
				owners[rule.Owner] = owner
			}
			if owner != nil && !slices.Contains(permissions, owner.In(namespace).Permission("patch")) {
				ref := owner.In(namespace)
				permissions = append(permissions, ref.Permission("get"), ref.Permission("patch"))
			}
		}
	}
	return permissions
}

func (c *checker) findOwner(ctx context.Context, kind schema.GroupKind) *kube.Served {
	owner, err := c.client.Discover(ctx, kind)
	if err != nil {
		c.unknown("writeBack", err)
	} else if owner == nil {
		c.add(Failed, "writeBack", fmt.Sprintf("the server has no kind %s", kind),
			"write the owner as Kind.group, with both from kubectl api-resources")
	}
	return owner
}
