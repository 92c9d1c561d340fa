package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"replicaguard.io/replicaguard/internal/cli/guards"
	"replicaguard.io/replicaguard/internal/guard"
	"replicaguard.io/replicaguard/internal/kube"
)

// preflight refuses a plan that would not guard the operator.
func (r *Runner) preflight(ctx context.Context, p *plan) error {
	if err := checkNotReverted(p); err != nil {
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
	if p.existing.settings == nil || p.Overrides.Policy != nil || !p.hasSidecar() {
		return false
	}
	old := *p.existing.settings
	old.Image = p.settings.Image
	return len(p.settings.ChangesFrom(old)) == 0
}

// warnOfEviction is for a restart that no edit of the template brings about.
func (r *Runner) warnOfEviction(live *guard.LiveWorkload) {
	if controller := controllerOf(live); controller != "" {
		r.warn("%s would revert a rolling restart, so pods are evicted one at a time; "+
			"with one replica, the operator is down until its new pod is ready", controller)
	}
}

func (r *Runner) checkRollsOut(live *guard.LiveWorkload) error {
	if held := live.RolloutBlocker(); held != "" && r.Wait {
		return fmt.Errorf("%s would not replace all its pods, since %s; change that, or give --wait=false and "+
			"replace them yourself", live.ID.Title(), held)
	}
	return nil
}

func (r *Runner) checkSidecar(ctx context.Context, p *plan) error {
	policyFile := p.Overrides.Policy
	if p.kept != nil {
		policyFile = []byte(p.kept.Data[guard.PolicyKey])
	}
	if !r.CheckSidecar(ctx, p.live.Account(), p.settings, policyFile) {
		return errors.New("a check failed, so nothing was changed; fix that, or give --skip-checks")
	}
	return nil
}

func (r *Runner) checkGateway(ctx context.Context, p *plan) error {
	host := p.settings.GatewayHost()
	ca := cmp.Or(p.settings.GatewayCAConfigMap, guard.DefaultGatewayCAConfigMap)
	caRef := guard.ConfigMaps.In(p.live.Namespace).Named(ca)
	if p.Overrides.GatewayCA == nil && apierrors.IsNotFound(r.Client.Get(ctx, caRef, nil)) {
		return fmt.Errorf("the pod would not start, since %s has no ConfigMap %s with the gateway's CA; "+
			"give --gateway-ca-file", p.live.Namespace, ca)
	}
	found, err := guards.Gateways(ctx, r.Client, host)
	namespace := guards.ServiceNamespace(host)
	if err == nil && namespace != "" && !slices.ContainsFunc(found, (*guards.Guard).Runs) {
		return fmt.Errorf("no gateway runs in the namespace %s; "+
			"install one as docs/gateway.md describes, or name another with --gateway", namespace)
	}
	return nil
}

// warnOfOutage is for a restart of the operator.
func (r *Runner) warnOfOutage(ctx context.Context, live *guard.LiveWorkload) {
	if live.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType && live.Desired() > 0 {
		r.warn("%s has the strategy Recreate, so the operator is down until its new pod is ready", live.ID)
	}
	if live.Desired() != 1 {
		return
	}
	if name := r.webhookOf(ctx, live); name != "" {
		r.warn("%s has one replica and serves the webhook %s, so requests that need it may fail during the restart",
			live.ID, name)
	}
}

// webhookOf names an admission webhook that the workload's pods serve. It does without what the user may not list.
func (r *Runner) webhookOf(ctx context.Context, live *guard.LiveWorkload) (name string) {
	services, _ := guards.ServicesOf(ctx, r.Client, live.Namespace, live.Spec.Template.Labels)
	// The fields that are read here are the same in both kinds.
	visit := func(configuration *admissionv1.ValidatingWebhookConfiguration) {
		for _, webhook := range configuration.Webhooks {
			s := webhook.ClientConfig.Service
			if s != nil && s.Namespace == live.Namespace && slices.Contains(services, s.Name) {
				name = cmp.Or(name, webhook.Name)
			}
		}
	}
	for _, resource := range []string{"validatingwebhookconfigurations", "mutatingwebhookconfigurations"} {
		_, _ = kube.List(ctx, r.Client, kube.Resource(admissionv1.GroupName, "v1", resource), "", visit)
	}
	return name
}
