package guard

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

var (
	defaultRequests = map[string]string{"cpu": "10m", "memory": "64Mi"}
	defaultLimits   = map[string]string{"memory": "256Mi"}
)

// mergeQuantities merges by key, and keeps only what differs from the defaults. A flag with no value clears them.
func mergeQuantities(current, flag, defaults map[string]string, named bool) map[string]string {
	if named && len(flag) == 0 {
		return nil
	}
	merged := map[string]string{}
	maps.Copy(merged, current)
	maps.Copy(merged, flag)
	for name, value := range merged {
		if quantity, err := resource.ParseQuantity(value); err == nil {
			merged[name] = quantity.String()
		}
		if merged[name] == defaults[name] {
			delete(merged, name)
		}
	}
	if len(merged) == 0 {
		return nil
	}
	return merged
}

// overridesOf returns the flag that turns the defaults into a container's stated quantities.
func overridesOf(stated map[string]scalar, defaults map[string]string) map[string]string {
	overrides := map[string]string{}
	for name := range defaults {
		overrides[name] = ""
	}
	for name, value := range stated {
		overrides[name] = string(value)
	}
	return mergeQuantities(nil, overrides, defaults, false)
}

func (s Settings) resources() (corev1.ResourceRequirements, error) {
	var none corev1.ResourceRequirements
	requests, err := parseQuantities("--requests", defaultRequests, s.Requests)
	if err != nil {
		return none, err
	}
	limits, err := parseQuantities("--limits", defaultLimits, s.Limits)
	if err != nil {
		return none, err
	}
	for _, name := range slices.Sorted(maps.Keys(limits)) {
		limit, request := limits[name], requests[name]
		if limit.Cmp(request) < 0 {
			return none, fmt.Errorf("the sidecar's %s limit of %s is below its request of %s: "+
				"set both --requests and --limits", name, &limit, &request)
		}
	}
	return corev1.ResourceRequirements{Requests: requests, Limits: limits}, nil
}

func parseQuantities(flag string, defaults, overrides map[string]string) (corev1.ResourceList, error) {
	values := maps.Clone(defaults)
	maps.Copy(values, overrides)
	list := corev1.ResourceList{}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if values[name] == "" {
			continue
		}
		quantity, err := resource.ParseQuantity(values[name])
		if err != nil || quantity.Sign() < 0 || !slices.Contains([]string{"cpu", "memory", "ephemeral-storage"}, name) {
			return nil, fmt.Errorf("%s has %q: write it like cpu=50m,memory=128Mi", flag, name+"="+values[name])
		}
		list[corev1.ResourceName(name)] = quantity
	}
	return list, nil
}
