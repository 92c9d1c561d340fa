package check

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"replicaguard.io/replicaguard/internal/guard"
	"replicaguard.io/replicaguard/internal/kube"
	"replicaguard.io/replicaguard/internal/policy"
	"replicaguard.io/replicaguard/internal/text"
)

var (
	hpas            = kube.Resource("autoscaling", "v1", "horizontalpodautoscalers")
	serviceAccounts = kube.Resource("", "v1", "serviceaccounts")
)

// checkPermissions checks the guard and each account that the policy names, and returns those accounts.
func (c *checker) checkPermissions(ctx context.Context, plan Plan, p *policy.Policy) []string {
	c.checkGuardPermissions(ctx, plan)
	accounts := c.routedAccounts(ctx, p)
	c.checkAccounts(ctx, plan, p, accounts)
	return accounts
}

func (plan Plan) scopes() []string {
	if len(plan.WatchNamespaces) == 0 {
		return []string{metav1.NamespaceAll}
	}
	return plan.WatchNamespaces
}

func (c *checker) checkGuardPermissions(ctx context.Context, plan Plan) {
	const check = "guard's rights"
	c.Progress.Update("Checking the guard's permissions")
	// A guard of a few namespaces is meant to do with Roles.
	rules := guard.RoleRules()
	if len(plan.WatchNamespaces) == 0 {
		rules = guard.ClusterRoleRules()
	}
	var needs []need
	for _, rule := range rules {
		if rule.IfServed != "" {
			served, err := c.client.Discover(ctx, schema.GroupKind{Group: rule.APIGroups[0], Kind: rule.IfServed})
			if err != nil {
				c.unknown(check, err)
			}
			if served == nil {
				continue
			}
		}
		needs = append(needs, needIn(plan.scopes(), rule))
	}
	if c.require(ctx, check, plan.Account, needs...) {
		c.add(Passed, check, cmp.Or(plan.Account, "you")+" may watch autoscalers and record Events", "")
	}
}

func needIn(namespaces []string, rule guard.RequiredRule) need {
	n := need{level: Warning, consequence: rule.Otherwise}
	if rule.Essential {
		n.level = Failed
	}
	resource := schema.GroupResource{Group: rule.APIGroups[0], Resource: rule.Resources[0]}
	for _, namespace := range namespaces {
		for _, verb := range rule.Verbs {
			n.permissions = append(n.permissions, kube.Permission{Verb: verb, Resource: resource, Namespace: namespace})
		}
	}
	return n
}

// routedAccounts returns the service accounts that exist and that a route names, outright or by a pattern.
func (c *checker) routedAccounts(ctx context.Context, p *policy.Policy) (accounts []string) {
	const check = "routed accounts"
	var patterns []string
	for _, route := range p.Routes {
		if route.Mode != policy.Pass {
			patterns = append(patterns, route.ServiceAccounts...)
		}
	}
	if len(patterns) == 0 {
		c.add(Skipped, check, "no route names an account; name one with --service-account to check its permissions", "")
	}
	for _, pattern := range distinct(patterns) {
		matches, err := c.matchingAccounts(ctx, pattern)
		switch {
		case err != nil:
			c.unknown(check, err)
		case len(matches) > 0:
			accounts = append(accounts, matches...)
		case strings.Contains(pattern, "*"):
			c.add(Warning, check, pattern+" matches no service account",
				"check the pattern against kubectl get serviceaccounts -A")
		default:
			c.add(Failed, check, "the service account "+pattern+" does not exist, so its route guards nobody",
				"use the namespace and the serviceAccountName of the operator's pod")
		}
	}
	return distinct(accounts)
}

func (c *checker) matchingAccounts(ctx context.Context, pattern string) (matches []string, err error) {
	namespace, name, _ := strings.Cut(pattern, "/")
	if !strings.Contains(pattern, "*") {
		err := c.client.Get(ctx, serviceAccounts.In(namespace).Named(name), nil)
		if apierrors.IsNotFound(err) {
			return nil, nil
		}
		return []string{pattern}, err
	}
	if strings.Contains(namespace, "*") {
		namespace = metav1.NamespaceAll
	}
	_, err = kube.List(ctx, c.client, serviceAccounts.In(namespace), "", func(account *metav1.PartialObjectMetadata) {
		if name := fmt.Sprint(account.Namespace, "/", account.Name); text.MatchGlob(pattern, name) {
			matches = append(matches, name)
		}
	})
	return matches, err
}

func distinct(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }
