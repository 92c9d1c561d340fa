package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"

	"replicaguard.io/replicaguard/internal/cli/check"
	"replicaguard.io/replicaguard/internal/cli/guards"
	"replicaguard.io/replicaguard/internal/cli/inject"
	"replicaguard.io/replicaguard/internal/cli/workload"
	"replicaguard.io/replicaguard/internal/guard"
	"replicaguard.io/replicaguard/internal/kube"
	"replicaguard.io/replicaguard/internal/policy"
)

// preflight refuses a plan that would not guard the operator.
func (r *Runner) preflight(ctx context.Context, p *plan) error {
	if err := checkLasts(p); err != nil {
		return err
	}
	if p.restarts && r.Manifests == nil {
		if err := r.checkRollsOut(p.live); err != nil {
			return err
		}
	}
	switch {
	case p.SkipChecks || p.changesOnlyImage():
		return nil
	case p.hasSidecar():
		return r.checkSidecar(ctx, p)
	}
	return r.checkGateway(ctx, p)
}

// changesOnlyImage reports whether the checks would be about what is there already, which must not block an upgrade.
func (p *plan) changesOnlyImage() bool {
	if p.existing.settings == nil || p.Options.Policy != nil || !p.hasSidecar() {
		return false
	}
	old := *p.existing.settings
	old.Image = p.settings.Image
	return len(p.settings.ChangesFrom(old)) == 0
}

// warnOfEviction is for a restart that no edit of the template brings about.
func (r *Runner) warnOfEviction(live *workload.Live) {
	if controller := controllerOf(live); controller != "" {
		r.warn("%s would revert a rolling restart, so pods are evicted one at a time; "+
			"with one replica, the operator is down until its new pod is ready", controller)
	}
}

func (r *Runner) checkRollsOut(live *workload.Live) error {
	if held := live.Held(); held != "" && r.Wait {
		return fmt.Errorf("%s would not replace all its pods, since %s; change that, or give --wait=false and "+
			"replace them yourself", title(live.ID), held)
	}
	return nil
}

func (r *Runner) checkSidecar(ctx context.Context, p *plan) error {
	o, content := p.settings, p.Options.Policy
	if p.kept != nil {
		content = []byte(p.kept.Data[inject.PolicyKey])
	}
	planned := check.Plan{Account: p.live.Account(), WatchNamespaces: o.WatchNamespaces, View: o.View}
	if o.Audit {
		planned.Mode = policy.Audit
	}
	if o.PolicyConfigMap != "" {
		planned.PolicyFile = "the policy"
	}
	result := check.Sidecar(ctx, r.Client, planned, content, r.Progress)
	r.Progress.Done()
	if result.Count(check.Failed) > 0 {
		result.Print(r.Out)
		return errors.New("a check failed, so nothing was changed; fix that, or give --skip-checks")
	}
	for _, finding := range result.Findings {
		if finding.Level == check.Warning || finding.Level == check.Unknown {
			r.warn("%s; %s", finding.Message, finding.Cure)
		}
	}
	return nil
}

func (r *Runner) checkGateway(ctx context.Context, p *plan) error {
	o, host := p.settings, p.settings.GatewayHost()
	ca := cmp.Or(o.GatewayCAConfigMap, inject.DefaultGatewayCAConfigMap)
	caRef := guard.ConfigMaps.In(p.live.Namespace).Named(ca)
	if p.Options.GatewayCA == nil && apierrors.IsNotFound(r.Client.Get(ctx, caRef, nil)) {
		return fmt.Errorf("the pod would not start, since %s has no ConfigMap %s with the gateway's CA; give --gateway-ca-file", p.live.Namespace, ca)
	}
	found, err := guards.Gateways(ctx, r.Client, host)
	if namespace := guards.ServiceNamespace(host); err == nil && namespace != "" && !slices.ContainsFunc(found, (*guards.Guard).Runs) {
		return fmt.Errorf("no gateway runs in the namespace %s; install one as docs/gateway.md describes, or name another with --gateway", namespace)
	}
	return nil
}

// warnOfOutage is for a restart of the operator.
func (r *Runner) warnOfOutage(ctx context.Context, live *workload.Live) {
	if live.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType && live.Desired() > 0 {
		r.warn("%s has the strategy Recreate, so the operator is down until its new pod is ready", live.ID)
	}
	if live.Desired() != 1 {
		return
	}
	if name := r.webhookOf(ctx, live); name != "" {
		r.warn("%s has one replica and serves the webhook %s, so requests that need it may fail during the restart", live.ID, name)
	}
}

// webhookOf names an admission webhook that the workload's pods serve. It does without what the user may not list.
func (r *Runner) webhookOf(ctx context.Context, live *workload.Live) (name string) {
	services := map[string]bool{}
	_, _ = kube.List(ctx, r.Client, kube.Resource("", "v1", "services").In(live.Namespace), "", func(s *corev1.Service) {
		services[s.Name] = len(s.Spec.Selector) > 0 && labels.SelectorFromSet(s.Spec.Selector).Matches(labels.Set(live.Spec.Template.Labels))
	})
	for _, resource := range []string{"validatingwebhookconfigurations", "mutatingwebhookconfigurations"} {
		// The fields that are read here are the same in both.
		_, _ = kube.List(ctx, r.Client, kube.Resource(admissionv1.GroupName, "v1", resource), "", func(c *admissionv1.ValidatingWebhookConfiguration) {
			for _, webhook := range c.Webhooks {
				if s := webhook.ClientConfig.Service; s != nil && s.Namespace == live.Namespace && services[s.Name] {
					name = cmp.Or(name, webhook.Name)
				}
			}
		})
	}
	return name
}
