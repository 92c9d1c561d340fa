package install

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"replicaguard.io/replicaguard/internal/guard"
	"replicaguard.io/replicaguard/internal/kube"
)

// conflictRetries are many, since a workload in mid-rollout has its status written many times a second.
var conflictRetries = wait.Backoff{Steps: 20, Duration: 20 * time.Millisecond, Factor: 1.2, Jitter: 0.5}

// edit makes a pod template from a workload as it stands.
type edit func(*guard.LiveWorkload) (json.RawMessage, error)

func injection(overrides guard.Overrides) edit {
	return func(live *guard.LiveWorkload) (json.RawMessage, error) {
		injected, err := live.Inject(overrides)
		if err != nil {
			return nil, err
		}
		return injected.JSON()
	}
}

// removal takes the settings, which may be nil, to recognize what a tool has left of a guard.
func removal(settings *guard.Settings) edit {
	return func(live *guard.LiveWorkload) (json.RawMessage, error) {
		template, err := live.Template()
		if err != nil {
			return nil, err
		}
		if err := template.Strip(cmp.Or(settings, template.Settings())); err != nil {
			return nil, err
		}
		return template.JSON()
	}
}

func templateOf(live *guard.LiveWorkload) (json.RawMessage, error) {
	var object struct {
		Spec struct{ Template json.RawMessage }
	}
	err := json.Unmarshal(live.JSON, &object)
	return object.Spec.Template, err
}

// withRestartedAt also sets the annotation of kubectl rollout restart, or with an empty value removes it.
func withRestartedAt(first edit, value string) edit {
	return func(live *guard.LiveWorkload) (json.RawMessage, error) {
		template, err := first(live)
		if err != nil {
			return nil, err
		}
		var patch struct {
			Metadata struct {
				Annotations map[string]*string `json:"annotations"`
			} `json:"metadata"`
		}
		patch.Metadata.Annotations = map[string]*string{guard.RestartedAt: nil}
		if value != "" {
			patch.Metadata.Annotations[guard.RestartedAt] = &value
		}
		encoded, err := json.Marshal(patch)
		if err != nil {
			return nil, err
		}
		return jsonpatch.MergePatch(template, encoded)
	}
}

// editTemplate returns the workload before and after. Both have the server's defaults, so their generations tell
// whether it changed.
//
// The patch makes us the manager of what it adds, so a chart's server-side apply that drops its last variable or
// volume leaves ours. An apply would also make us a manager of the operator's container, which then
// could not be renamed.
func editTemplate(
	ctx context.Context, client *kube.Client, id guard.Workload, edit edit,
) (before, after *guard.LiveWorkload, err error) {
	err = retry.RetryOnConflict(conflictRetries, func() error {
		before, err = guard.GetWorkload(ctx, client, id)
		if err != nil {
			return err
		}
		template, err := edit(before)
		if err != nil {
			return err
		}
		after = &guard.LiveWorkload{ID: id}
		return explainWrite(id, client.Edit(ctx, id.Ref(), []kube.Operation{
			{Op: "replace", Path: "/metadata/resourceVersion", Value: before.ResourceVersion},
			{Op: "replace", Path: "/spec/template", Value: template},
		}, after))
	})
	return before, after, err
}

// sameButForOrder keeps an install from restarting an operator only because a tool has moved our items in a list.
func sameButForOrder(a, b corev1.PodTemplateSpec) bool {
	return equality.Semantic.DeepEqual(sorted(a), sorted(b))
}

func sorted(template corev1.PodTemplateSpec) *corev1.PodTemplateSpec {
	result := template.DeepCopy()
	pod := &result.Spec
	slices.SortFunc(pod.Volumes, func(a, b corev1.Volume) int { return strings.Compare(a.Name, b.Name) })
	slices.SortFunc(pod.InitContainers, func(a, b corev1.Container) int { return strings.Compare(a.Name, b.Name) })
	for _, c := range slices.Concat(pod.InitContainers, pod.Containers) {
		slices.SortStableFunc(c.Env, func(a, b corev1.EnvVar) int { return strings.Compare(a.Name, b.Name) })
		slices.SortFunc(c.VolumeMounts, func(a, b corev1.VolumeMount) int {
			return strings.Compare(a.MountPath, b.MountPath)
		})
	}
	return result
}
