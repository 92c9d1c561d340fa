package kube

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// coreVersion is the one group version that /apis does not list.
var coreVersion = schema.GroupVersion{Version: "v1"}

// Served is one version of a resource, as discovery lists it.
type Served struct {
	Ref
	Kind string
	// Scalable says that it has a scale subresource.
	Scalable bool
	// API is its whole entry in discovery.
	API metav1.APIResource
}

// Resources returns what discovery lists for a group version, subresources included. It fails as Read does.
func (c *Client) Resources(ctx context.Context, gv schema.GroupVersion) ([]metav1.APIResource, error) {
	var list metav1.APIResourceList
	err := c.Decode(ctx, Call{Path: groupVersionPath(gv)}, &list)
	return list.APIResources, err
}

// DiscoverResource returns nil if the group version lacks the resource. It fails as Read does.
func (c *Client) DiscoverResource(ctx context.Context, resource schema.GroupVersionResource) (*Served, error) {
	all, err := c.servedIn(ctx, resource.GroupVersion())
	if i := slices.IndexFunc(all, func(s Served) bool { return s.Resource == resource.Resource }); i >= 0 {
		return &all[i], nil
	}
	return nil, err
}

// Discover finds the resource of a kind, at its most preferred version. As in the HPA controller,
// the kind may be in all lower case. It returns nil if the server has no such kind.
func (c *Client) Discover(ctx context.Context, kind schema.GroupKind) (*Served, error) {
	versions := []schema.GroupVersion{coreVersion}
	if kind.Group != coreVersion.Group {
		// The group is looked up in the server's list, so that a name from an object never becomes a path.
		var err error
		versions, err = c.groupVersions(ctx)
		if err != nil {
			return nil, fmt.Errorf("discover %s: %w", kind, err)
		}
	}
	for _, gv := range versions {
		if gv.Group != kind.Group {
			continue
		}
		all, err := c.servedInWithRetry(ctx, gv)
		if err != nil && !apierrors.IsNotFound(err) {
			return nil, fmt.Errorf("discover %s: %w", kind, err)
		}
		for _, served := range all {
			if served.Kind == kind.Kind || strings.ToLower(served.Kind) == kind.Kind {
				return &served, nil
			}
		}
	}
	return nil, nil
}

// DiscoverAll lists all resources in the server's order of preference. A group version that does not
// answer, as an aggregated one may not, is named in failed and hides no other.
func (c *Client) DiscoverAll(ctx context.Context) (all []Served, failed []string, err error) {
	versions, err := c.groupVersions(ctx)
	if err != nil {
		return nil, nil, err
	}
	for _, gv := range versions {
		served, err := c.servedInWithRetry(ctx, gv)
		if err != nil {
			failed = append(failed, gv.String())
		}
		all = append(all, served...)
	}
	return all, failed, ctx.Err()
}

func (c *Client) groupVersions(ctx context.Context) ([]schema.GroupVersion, error) {
	var list metav1.APIGroupList
	err := c.call(ctx, Call{Path: "/apis"}, &list)
	versions := []schema.GroupVersion{coreVersion}
	for _, group := range list.Groups {
		for _, v := range group.Versions {
			versions = append(versions, schema.GroupVersion{Group: group.Name, Version: v.Version})
		}
	}
	return versions, err
}

func (c *Client) servedIn(ctx context.Context, gv schema.GroupVersion) (all []Served, err error) {
	resources, err := c.Resources(ctx, gv)
	for _, r := range resources {
		if !strings.Contains(r.Name, "/") {
			isScale := func(sub metav1.APIResource) bool { return sub.Name == r.Name+"/scale" }
			ref := Resource(gv.Group, gv.Version, r.Name)
			all = append(all, Served{ref, r.Kind, slices.ContainsFunc(resources, isScale), r})
		}
	}
	return all, err
}

func (c *Client) servedInWithRetry(ctx context.Context, gv schema.GroupVersion) (all []Served, err error) {
	err = c.retry(ctx, func(ctx context.Context) (err error) {
		all, err = c.servedIn(ctx, gv)
		return err
	})
	return all, err
}
