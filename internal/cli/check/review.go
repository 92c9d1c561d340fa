package check

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"replicaguard.io/replicaguard/internal/cli/output"
	"replicaguard.io/replicaguard/internal/cli/rights"
	"replicaguard.io/replicaguard/internal/kube"
)

const reviewsAtOnce = 8

func (c *checker) allowed(ctx context.Context, account string, right kube.Right) (bool, error) {
	return rights.Allowed(ctx, c.client, account, right)
}

// sift returns the items for which keep is true, asking about several at once.
func sift[T any](ctx context.Context, items []T, keep func(context.Context, T) (bool, error)) ([]T, error) {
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

// need is a set of rights, and what comes of lacking one.
type need struct {
	rights      []kube.Right
	level       Level
	consequence string
}

// require adds a finding for each resource and namespace in which the account lacks a right,
// and reports whether it lacks none.
func (c *checker) require(ctx context.Context, check, account string, needs ...need) bool {
	complete := true
	for _, n := range needs {
		missing, err := sift(ctx, n.rights, func(ctx context.Context, right kube.Right) (bool, error) {
			allowed, err := c.allowed(ctx, account, right)
			return !allowed, err
		})
		if err != nil {
			c.unknown(check, err)
			return false
		}
		for len(missing) > 0 {
			first, verbs := missing[0], []string(nil)
			missing = slices.DeleteFunc(missing, func(r kube.Right) bool {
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

func (c *checker) lacks(check, account string, right kube.Right, verbs []string, n need) {
	right.Verb = strings.Join(verbs, " and ")
	if account == "" {
		c.add(n.level, check, fmt.Sprintf("you may not %s, so %s", right, n.consequence),
			"ask for that permission, or name the account that the guard will run as with --guard-account")
		return
	}
	c.add(n.level, check, fmt.Sprintf("%s may not %s, so %s", account, right, n.consequence), "grant the permission", grantCommands(account, right, verbs)...)
}

// grantCommands are the kubectl commands that give an account verbs on the right's resource.
func grantCommands(account string, right kube.Right, verbs []string) []string {
	account = strings.Replace(account, "/", ":", 1)
	// kubectl wants a subresource after the group: deployments.apps/scale.
	resource := right.Resource
	name, subresource, _ := strings.Cut(resource.Resource, "/")
	resource.Resource = name
	target := strings.TrimSuffix(resource.String()+"/"+subresource, "/")
	role := strings.Join([]string{"replicaguard", account, strings.Join(verbs, "-"), strings.ReplaceAll(target, "/", "-")}, ":")
	kind, scope := "clusterrole", []string(nil)
	if right.Namespace != "" {
		kind, scope = "role", []string{"-n", right.Namespace}
	}
	return []string{
		output.Command(append([]string{"kubectl", "create", kind, role, "--verb=" + strings.Join(verbs, ","), "--resource=" + target}, scope...)...),
		output.Command(append([]string{"kubectl", "create", kind + "binding", role, "--" + kind + "=" + role, "--serviceaccount=" + account}, scope...)...),
	}
}
