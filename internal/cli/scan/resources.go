package scan

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"replicaguard.io/replicaguard/internal/kube"
)

// workloadResources are watched with or without an autoscaler. ReplicaSets, Jobs and Pods are
// left out: they are many, and their writer is nearly always the controller of one of these.
var workloadResources = []kube.Served{
	{Ref: kube.Resource("apps", "v1", "deployments"), Kind: "Deployment", Scalable: true},
	{Ref: kube.Resource("apps", "v1", "statefulsets"), Kind: "StatefulSet", Scalable: true},
	{Ref: kube.Resource("apps", "v1", "daemonsets"), Kind: "DaemonSet"},
	{Ref: kube.Resource("batch", "v1", "cronjobs"), Kind: "CronJob"},
}

// prepareWatch adds the named resources and workloadResources to the scan, and has the fields of all followed.
func (s *scanner) prepareWatch(ctx context.Context, named []kube.Served) {
	for _, r := range named {
		s.collectionOf(ctx, r)
	}
	for _, r := range workloadResources {
		if s.collections[r.GroupResource()] == nil {
			r.API.Namespaced = true
			s.collectionOf(ctx, r).optional = true
		}
	}
	for resource, c := range s.collections {
		c.finder = newFightFinder(resource, c.kind, c.count.Path)
	}
}

// namedResources finds those of --resource.
func (s *scanner) namedResources(ctx context.Context) (named []kube.Served, err error) {
	if len(s.Resources) == 0 {
		return nil, nil
	}
	s.Progress.Update("Discovering resources")
	served, failed, err := s.client.DiscoverAll(ctx)
	if err != nil {
		return nil, fmt.Errorf("discover the server's resources: %w", err)
	}
	for _, name := range s.Resources {
		found := matchResources(served, name)
		switch {
		case len(found) == 0 && len(failed) > 0:
			return nil, fmt.Errorf("--resource %q is not among the server's resources, but %s did not answer; "+
				"see 'kubectl api-resources'", name, strings.Join(failed, " and "))
		case len(found) == 0:
			return nil, fmt.Errorf("--resource %q is not among the server's resources; "+
				"name one that 'kubectl api-resources' lists, such as configmaps", name)
		case !slices.Contains(found[0].API.Verbs, "watch"):
			return nil, fmt.Errorf("--resource %q cannot be watched; "+
				"name one that 'kubectl api-resources --verbs=watch' lists", name)
		}
		named = append(named, found...)
	}
	return named, nil
}

// matchResources reads a name as kubectl does: a plural, a singular, a kind or a short name, perhaps
// with a group or with a version and a group, or else a category such as "all". client-go's restmapper
// would do this, but it imports the discovery client, whose memory the sidecar would pay for.
func matchResources(served []kube.Served, written string) []kube.Served {
	name, group, _ := strings.Cut(strings.ToLower(written), ".")
	if name == "" {
		return nil
	}
	inGroup := []func(kube.Served) bool{
		func(r kube.Served) bool { return group == r.Group || group == r.Version+"."+r.Group },
		func(r kube.Served) bool { return strings.HasPrefix(r.Group, group) },
	}
	isNamed := []func(kube.Served) bool{
		func(r kube.Served) bool {
			return name == r.Resource || name == r.API.SingularName || name == strings.ToLower(r.Kind)
		},
		func(r kube.Served) bool { return slices.Contains(r.API.ShortNames, name) },
	}
	for _, named := range isNamed {
		for _, grouped := range inGroup {
			if i := slices.IndexFunc(served, func(r kube.Served) bool { return named(r) && grouped(r) }); i >= 0 {
				return served[i : i+1]
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(served), func(r kube.Served) bool {
		return !slices.Contains(r.API.Categories, written) || !slices.Contains(r.API.Verbs, "watch")
	})
}
