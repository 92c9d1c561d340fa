package inject

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"replicaguard.io/replicaguard/internal/guard"
	"replicaguard.io/replicaguard/internal/manifest"
)

// chooseTargets picks every workload before any is edited, since an injection sways the choice.
func chooseTargets(stream *manifest.Stream, options Options) ([]*target, error) {
	objects, err := stream.Objects()
	if err != nil {
		return nil, err
	}
	var targets []*target
	for _, pattern := range options.workloads() {
		template, err := chooseWorkload(objects, pattern, options)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(targets, func(t *target) bool { return t.Object == template.Object }) {
			continue
		}
		template.Workload.Namespace = cmp.Or(template.Workload.Namespace, options.Namespace)
		if template.Workload.Namespace == "" {
			template.Workload.Namespace = namespaceInBindings(objects, template.ServiceAccount())
		}
		targets = append(targets, &target{Template: template, options: options, input: objects})
	}
	return targets, nil
}

func chooseWorkload(objects []*manifest.Object, pattern string, options Options) (*guard.Template, error) {
	var all, candidates []*guard.Template
	for _, object := range objects {
		if t := guard.TemplateIn(object); t != nil {
			all = append(all, t)
			if pattern == "" || t.Workload.Matches(pattern) {
				candidates = append(candidates, t)
			}
		}
	}
	isCSV := func(object *manifest.Object) bool { return object.Kind == "ClusterServiceVersion" }
	switch {
	case len(all) == 0 && slices.ContainsFunc(objects, isCSV):
		return nil, errors.New("the input is a ClusterServiceVersion, whose Deployment OLM writes: " +
			"once the operator runs, use 'replicaguard install NAME --into pods', " +
			"or point its Subscription at a gateway as in deploy/examples/olm")
	case len(all) == 0:
		return nil, errors.New("the input has no Deployment, StatefulSet, DaemonSet, ReplicaSet, Job, " +
			"CronJob or Pod: " +
			"pass the manifests that run the operator")
	case len(candidates) == 0:
		return nil, fmt.Errorf("no workload matches %q; choose one with --workload:%s", pattern, list(all))
	}
	for _, t := range candidates {
		if err := t.Read(); err != nil {
			return nil, fmt.Errorf("%s (line %d) has no valid pod: %w", t, t.Line(), err)
		}
	}

	// prefer narrows the candidates, unless that would leave none.
	prefer := func(wanted func(*guard.Template) bool) bool {
		found := slices.ContainsFunc(candidates, wanted)
		candidates = slices.DeleteFunc(candidates, func(t *guard.Template) bool { return found && !wanted(t) })
		return found
	}
	// An earlier choice stands.
	if !prefer((*guard.Template).IsInjected) {
		if options.Reverse {
			return candidates[0], nil
		}
		// A chart's Jobs and Pods are its hooks and tests, not its operator.
		prefer(func(t *guard.Template) bool { return t.APIVersion == "apps/v1" })
	}
	prefer(func(t *guard.Template) bool { return t.Workload.Matches(options.LikelyWorkload) })
	if len(candidates) > 1 {
		return nil, fmt.Errorf("the input has %d workloads that could be the operator; choose one with --workload:%s",
			len(candidates), list(candidates))
	}
	return candidates[0], nil
}

func list(workloads []*guard.Template) string {
	var lines strings.Builder
	for _, t := range workloads {
		lines.WriteString("\n  " + t.String())
	}
	return lines.String()
}

// namespaceInBindings returns the one namespace that bindings give for a service account, or "". Many charts state
// the operator's namespace only there, where they must.
func namespaceInBindings(objects []*manifest.Object, account string) string {
	namespaces := sets.New[string]()
	for _, object := range objects {
		var subjects []rbacv1.Subject
		if !strings.HasSuffix(object.Kind, "RoleBinding") ||
			object.Decode(manifest.Path{"subjects"}, &subjects) != nil {
			continue
		}
		for _, subject := range subjects {
			if subject.Kind == rbacv1.ServiceAccountKind && subject.Name == account && subject.Namespace != "" {
				namespaces.Insert(subject.Namespace)
			}
		}
	}
	if namespaces.Len() != 1 {
		return ""
	}
	return namespaces.UnsortedList()[0]
}
