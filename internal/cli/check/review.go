package check

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"replicaguard.io/replicaguard/internal/guard"
	"replicaguard.io/replicaguard/internal/kube"
	"replicaguard.io/replicaguard/internal/text"
)

const reviewsAtOnce = 8

// filterConcurrently returns the items for which keep is true, asking about several at once.
func filterConcurrently[T any](
	ctx context.Context, items []T, keep func(context.Context, T) (bool, error),
) ([]T, error) {
	keeps := make([]bool, len(items))
	asking, ctx := errgroup.WithContext(ctx)
	asking.SetLimit(reviewsAtOnce)
	for i, item := range items {
		asking.Go(func() (err error) {
			keeps[i], err = keep(ctx, item)
			return err
		})
	}
	if err := asking.Wait(); err != nil {
		return nil, err
	}
	var kept []T
	for i, item := range items {
		if keeps[i] {
			kept = append(kept, item)
		}
	}
	return kept, nil
}

// need is a set of permissions, and what comes of lacking one.
type need struct {
	permissions []kube.Permission
	level       Level
	consequence string
}

// require adds a finding for each resource and namespace in which the account lacks a permission,
// and reports whether it lacks none.
func (c *checker) require(ctx context.Context, check, account string, needs ...need) bool {
	isMissing := func(ctx context.Context, permission kube.Permission) (bool, error) {
		allowed, err := guard.Allowed(ctx, c.client, account, permission)
		return !allowed, err
	}
	complete := true
	for _, n := range needs {
		missing, err := filterConcurrently(ctx, n.permissions, isMissing)
		if err != nil {
			c.unknown(check, err)
			return false
		}
		for len(missing) > 0 {
			first, verbs := missing[0], []string(nil)
			missing = slices.DeleteFunc(missing, func(r kube.Permission) bool {
				same := r.Resource == first.Resource && r.Namespace == first.Namespace
				if same {
					verbs = append(verbs, r.Verb)
				}
				return same
			})
			complete = false
			c.lacks(check, account, first, verbs, n)
		}
	}
	return complete
}

func (c *checker) lacks(check, account string, permission kube.Permission, verbs []string, n need) {
	permission.Verb = strings.Join(verbs, " and ")
	if account == "" {
		c.add(n.level, check, fmt.Sprintf("you may not %s, so %s", permission, n.consequence),
			"ask for that permission, or name the account that the guard will run as with --guard-account")
		return
	}
	c.add(n.level, check, fmt.Sprintf("%s may not %s, so %s", account, permission, n.consequence),
		"grant the permission", grantCommands(account, permission, verbs)...)
}

// grantCommands are the kubectl commands that give an account verbs on the permission's resource.
func grantCommands(account string, permission kube.Permission, verbs []string) []string {
	account = strings.Replace(account, "/", ":", 1)
	// kubectl wants a subresource after the group: deployments.apps/scale.
	resource := permission.Resource
	name, subresource, _ := strings.Cut(resource.Resource, "/")
	resource.Resource = name
	target := strings.TrimSuffix(resource.String()+"/"+subresource, "/")
	role := fmt.Sprintf("replicaguard:%s:%s:%s",
		account, strings.Join(verbs, "-"), strings.ReplaceAll(target, "/", "-"))
	kind, scope := "clusterrole", []string(nil)
	if permission.Namespace != "" {
		kind, scope = "role", []string{"-n", permission.Namespace}
	}
	create := func(words ...string) string {
		return text.Command(slices.Concat([]string{"kubectl", "create"}, words, scope)...)
	}
	return []string{
		create(kind, role, "--verb="+strings.Join(verbs, ","), "--resource="+target),
		create(kind+"binding", role, "--"+kind+"="+role, "--serviceaccount="+account),
	}
}
