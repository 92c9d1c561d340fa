package scan

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"replicaguard.io/replicaguard/internal/kube"
)

// apiResource is one version of a resource, as discovery lists it.
type apiResource struct {
	metav1.APIResource
	scalable bool
}

// workloadResources are watched with or without an autoscaler. ReplicaSets, Jobs and Pods are
// left out: they are many, and their writer is nearly always the controller of one of these.
var workloadResources = []apiResource{
	{metav1.APIResource{Group: "apps", Version: "v1", Name: "deployments", Kind: "Deployment", Namespaced: true}, true},
	{metav1.APIResource{Group: "apps", Version: "v1", Name: "statefulsets", Kind: "StatefulSet", Namespaced: true}, true},
	{metav1.APIResource{Group: "apps", Version: "v1", Name: "daemonsets", Kind: "DaemonSet", Namespaced: true}, false},
	{metav1.APIResource{Group: "batch", Version: "v1", Name: "cronjobs", Kind: "CronJob", Namespaced: true}, false},
}

// namedResources finds what the user asked for.
func (s *scanner) namedResources(ctx context.Context) (named []apiResource, err error) {
	if len(s.Resources) == 0 {
		return nil, nil
	}
	s.Progress.Update("Discovering resources")
	served, silent, err := s.discover(ctx)
	if err != nil {
		return nil, fmt.Errorf("discover the server's resources: %w", err)
	}
	for _, name := range s.Resources {
		found := matchResources(served, name)
		switch {
		case len(found) == 0 && len(silent) > 0:
			return nil, fmt.Errorf("--resource %q is not among the server's resources, but %s did not answer; see 'kubectl api-resources'", name, strings.Join(silent, " and "))
		case len(found) == 0:
			return nil, fmt.Errorf("--resource %q is not among the server's resources; name one that 'kubectl api-resources' lists, such as configmaps", name)
		case !slices.Contains(found[0].Verbs, "watch"):
			return nil, fmt.Errorf("--resource %q cannot be watched; name one that 'kubectl api-resources --verbs=watch' lists", name)
		}
		named = append(named, found...)
	}
	return named, nil
}

// discover lists all resources in the server's order of preference. A group that does not
// answer, as an aggregated one may not, hides no other.
func (s *scanner) discover(ctx context.Context) (served []apiResource, silent []string, err error) {
	var groups metav1.APIGroupList
	if err := s.client.GetPath(ctx, "/apis", &groups); err != nil {
		return nil, nil, err
	}
	versions := []schema.GroupVersion{{Version: "v1"}}
	for _, group := range groups.Groups {
		for _, v := range group.Versions {
			versions = append(versions, schema.GroupVersion{Group: group.Name, Version: v.Version})
		}
	}
	for _, gv := range versions {
		var list metav1.APIResourceList
		if s.client.GetPath(ctx, kube.GroupVersionPath(gv), &list) != nil {
			silent = append(silent, gv.String())
		}
		for _, r := range list.APIResources {
			if r.Group, r.Version = gv.Group, gv.Version; !strings.Contains(r.Name, "/") {
				scalable := slices.ContainsFunc(list.APIResources, func(sub metav1.APIResource) bool { return sub.Name == r.Name+"/scale" })
				served = append(served, apiResource{r, scalable})
			}
		}
	}
	return served, silent, ctx.Err()
}

// matchResources reads a name as kubectl does: a plural, a singular, a kind or a short name, perhaps
// with a group or with a version and a group, or else a category such as "all".
func matchResources(served []apiResource, written string) []apiResource {
	name, group, _ := strings.Cut(strings.ToLower(written), ".")
	if name == "" {
		return nil
	}
	inGroup := []func(apiResource) bool{
		func(r apiResource) bool { return group == r.Group || group == r.Version+"."+r.Group },
		func(r apiResource) bool { return strings.HasPrefix(r.Group, group) },
	}
	isNamed := []func(apiResource) bool{
		func(r apiResource) bool {
			return name == r.Name || name == r.SingularName || name == strings.ToLower(r.Kind)
		},
		func(r apiResource) bool { return slices.Contains(r.ShortNames, name) },
	}
	for _, named := range isNamed {
		for _, grouped := range inGroup {
			if i := slices.IndexFunc(served, func(r apiResource) bool { return named(r) && grouped(r) }); i >= 0 {
				return []apiResource{served[i]}
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(served), func(r apiResource) bool {
		return !slices.Contains(r.Categories, written) || !slices.Contains(r.Verbs, "watch")
	})
}

// prepareWatch adds the workloads and the named resources to those that are autoscaled, and has the fields of all followed.
func (s *scanner) prepareWatch(ctx context.Context, collections map[schema.GroupResource]*collection, named []apiResource) {
	for i, r := range slices.Concat(named, workloadResources) {
		ref := kube.Resource(r.Group, r.Version, r.Name)
		if collections[ref.GroupResource()] != nil {
			continue
		}
		c := &collection{Ref: ref, kind: r.Kind, optional: i >= len(named)}
		if r.Namespaced {
			c.Namespace = s.Namespace
		}
		if r.scalable {
			c.count = s.findCount(ctx, ref)
		}
		collections[ref.GroupResource()] = c
	}
	for resource, c := range collections {
		c.finder = newFightFinder(resource, c.kind, c.count.path)
	}
}
