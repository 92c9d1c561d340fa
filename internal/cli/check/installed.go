package check

import (
	"context"
	"fmt"
	"net"
	"path"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"replicaguard.io/replicaguard/internal/cli/guards"
	"replicaguard.io/replicaguard/internal/guard"
	"replicaguard.io/replicaguard/internal/policy"
	"replicaguard.io/replicaguard/internal/server"
)

// planOf reads a running guard's flags, and the port that it serves HTTPS on.
func planOf(replica guards.Replica) (Plan, int32, error) {
	flags, err := server.ParseArgs(slices.Concat(replica.Container.Command, replica.Container.Args))
	if err != nil {
		return Plan{}, 0, err
	}
	plan := Plan{
		PolicyFile: flags.PolicyFile, ServiceAccounts: flags.ServiceAccounts, WatchNamespaces: flags.Namespaces,
		Account: guard.Account(replica.Pod.Namespace, replica.Pod.Spec),
		Mode:    policy.Mode(flags.Mode), View: policy.View(flags.View),
	}
	_, portText, err := net.SplitHostPort(flags.Listen)
	if err != nil {
		return plan, 0, err
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	return plan, int32(port), err
}

// checkGuard checks a guard as its newest pod describes it.
func (c *checker) checkGuard(ctx context.Context, g *guards.Guard) {
	replica := g.Replicas[0]
	plan, port, err := planOf(replica)
	if err != nil {
		c.add(Failed, "flags", err.Error(), "fix the container's arguments")
		return
	}
	var content []byte
	if plan.PolicyFile != "" {
		content, err = c.mountedFile(ctx, replica, plan.PolicyFile)
		if err != nil {
			c.unknown("policy", err)
			return
		}
	}
	p := c.checkPolicy(plan, func() (*policy.Policy, error) { return policy.Parse(content) })
	if p == nil {
		return
	}
	if g.Gateway {
		c.checkGateway(ctx, g, port, p, c.checkPermissions(ctx, plan, p))
		return
	}
	// A sidecar has one caller, and shares its account.
	c.checkGuardPermissions(ctx, plan)
	if c.checkRouted(plan.Account, p) {
		c.checkAccounts(ctx, plan, p, []string{plan.Account})
	}
}

func (c *checker) checkRouted(account string, p *policy.Policy) bool {
	if !p.Covers(account) {
		c.add(Failed, "route",
			fmt.Sprintf("%s uses this guard, but no route matches it, so its writes pass through unguarded", account),
			"add the account to the serviceAccounts of a route")
	}
	return p.Covers(account)
}

// mountedFile reads a container's file from the ConfigMap that it is mounted from.
func (c *checker) mountedFile(ctx context.Context, replica guards.Replica, file string) ([]byte, error) {
	for _, mount := range replica.Container.VolumeMounts {
		name := path.Base(file)
		if mount.SubPath != "" && mount.MountPath == file {
			name = mount.SubPath
		} else if path.Clean(mount.MountPath) != path.Dir(file) {
			continue
		}
		if configMap, key := sourceOf(replica.Pod, mount.Name, name); configMap != "" {
			return c.configMapValue(ctx, replica.Pod.Namespace, configMap, key)
		}
	}
	return nil, fmt.Errorf("%s does not come from a ConfigMap; check a copy of it with --policy", file)
}

// sourceOf finds the ConfigMap and the key behind a file of a volume.
func sourceOf(pod *corev1.Pod, volumeName, file string) (configMap, key string) {
	var sources []corev1.ConfigMapProjection
	for _, volume := range pod.Spec.Volumes {
		switch {
		case volume.Name != volumeName:
		case volume.ConfigMap != nil:
			sources = append(sources, corev1.ConfigMapProjection{
				LocalObjectReference: volume.ConfigMap.LocalObjectReference, Items: volume.ConfigMap.Items,
			})
		case volume.Projected != nil:
			for _, source := range volume.Projected.Sources {
				if source.ConfigMap != nil {
					sources = append(sources, *source.ConfigMap)
				}
			}
		}
	}
	for _, source := range sources {
		if len(source.Items) == 0 {
			configMap, key = source.Name, file
		}
		for _, item := range source.Items {
			if item.Path == file {
				return source.Name, item.Key
			}
		}
	}
	return configMap, key
}

// configMapValue returns nothing for a key that is not there, as an empty file would.
func (c *checker) configMapValue(ctx context.Context, namespace, name, key string) ([]byte, error) {
	var configMap corev1.ConfigMap
	if err := c.client.Get(ctx, guard.ConfigMaps.In(namespace).Named(name), &configMap); err != nil {
		return nil, err
	}
	if value, ok := configMap.Data[key]; ok {
		return []byte(value), nil
	}
	return configMap.BinaryData[key], nil
}
