package guard

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/test/cluster"
)

const keepOnDeployments = `{keep: [{resources: [deployments.apps], paths: [
	"/spec/template/metadata/annotations/kubectl.kubernetes.io~1restartedAt", "/metadata/annotations/*",
	"/spec/template/spec/containers/*/resources", "/spec/template/spec/containers/app/env", "/spec/template/spec/tolerations"]}]}`

// withContainers is the Deployment with these containers, in this order.
func withContainers(names ...string) string {
	containers := make([]string, len(names))
	for i, name := range names {
		containers[i] = fmt.Sprintf(`{"name":%q,"image":"app:2"}`, name)
	}
	return strings.Replace(deployment.manifest("2"), `{"name":"app","image":"app:1"}`, strings.Join(containers, ","), 1)
}

// editedByOthers makes the operator's Deployment, and lets other tools add to it.
func (s *scene) editedByOthers(t *testing.T) {
	s.delete(t, deployment)
	s.direct.must(t, deployment.collection(s.namespace), post(withMetadata(withContainers("app", "agent", "old"), `"annotations":{"own":"1"}`)))
	s.admin.must(t, s.path(deployment), patch(asStrategic, `{"metadata":{"annotations":{"tool/a":"1"},"labels":{"not-kept":"1"}},
		"spec":{"replicas":5,"template":{"metadata":{"annotations":{"kubectl.kubernetes.io/restartedAt":"noon"}},
		"spec":{"tolerations":[{"operator":"Exists"}],"containers":[
			{"name":"app","resources":{"limits":{"cpu":"2"}},"env":[{"name":"A","value":"1"},{"name":"B","value":"2"}]},
			{"name":"old","resources":{"limits":{"cpu":"9"}}}]}}}}`))
}

func containerOf(object reply, name string) map[string]any {
	for _, container := range object.value("spec", "template", "spec", "containers").([]any) {
		if container.(map[string]any)["name"] == name {
			return container.(map[string]any)
		}
	}
	return nil
}

func TestKeepHoldsOthersValues(t *testing.T) {
	for name, count := range map[string]int{"with an autoscaler": scaled, "with none": 2} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			if count == scaled {
				s.autoscale(t, deployment)
			}
			s.startRoute(t, keepOnDeployments)
			// Each write swaps two containers, removes the third, and drops all that the others set.
			manifest := withContainers("agent", "app")
			const containers = `[{"name":"agent","image":"app:2"},{"name":"app","image":"app:2"}]`
			_, spec, _ := strings.Cut(strings.TrimSuffix(manifest, "}"), `}},"spec":`)
			writes := map[string]request{
				"merge": patch(asMerge, `{"metadata":{"annotations":null,"labels":{"not-kept":null}},
					"spec":{"replicas":2,"template":{"metadata":{"annotations":null},"spec":{"tolerations":[],"containers":`+containers+`}}}}`),
				"strategic": patch(asStrategic, `{"metadata":{"annotations":{"own":null,"tool/a":""},"labels":{"not-kept":null}},
					"spec":{"replicas":2,"template":{"metadata":{"$retainKeys":["labels"]},"spec":{"tolerations":null,
					"$setElementOrder/containers":[{"name":"agent"},{"name":"app"}],
					"containers":[{"name":"app","resources":{"$patch":"delete"},"env":null},{"name":"old","$patch":"delete"}]}}}}`),
				"strategic replace": patch(asStrategic, `{"metadata":{"annotations":{"$patch":"replace"},"labels":{"not-kept":null}},"spec":{"$patch":"replace",`+spec[1:]+`}`),
				"JSON": patch(asJSONPatch, `[{"op":"remove","path":"/metadata/annotations"},{"op":"remove","path":"/metadata/labels/not-kept"},
					{"op":"replace","path":"/spec","value":`+spec+`}]`),
			}
			for _, encoding := range s.encodings() {
				writes[encoding] = putAs(t, encoding, manifest)
			}
			for name, write := range writes {
				t.Run(name, func(t *testing.T) {
					s.editedByOthers(t)
					control := s.direct.must(t, s.path(deployment), write)
					require.Empty(t, control.text("metadata", "annotations", "tool/a"))
					require.Nil(t, control.value("spec", "template", "metadata", "annotations"))
					require.Empty(t, containerOf(control, "app")["resources"])

					s.editedByOthers(t)
					before := s.stored(t, deployment)
					stored := s.guarded.must(t, s.path(deployment), write)
					assert.Equal(t, count, deployment.countIn(stored))
					assert.Equal(t, map[string]any{"tool/a": "1"}, stored.value("metadata", "annotations"), "the operator still removes its own")
					assert.Nil(t, stored.value("metadata", "labels", "not-kept"))
					assert.Equal(t, "noon", stored.text("spec", "template", "metadata", "annotations", "kubectl.kubernetes.io/restartedAt"))
					assert.Len(t, stored.value("spec", "template", "spec", "tolerations"), 1)
					assert.Equal(t, containerOf(before, "app"), containerOf(stored, "app"))
					assert.Empty(t, containerOf(stored, "agent")["resources"], "items pair up by name")
					assert.Nil(t, containerOf(stored, "old"), "a removed item stays removed")
				})
			}
			assert.Empty(t, s.problems(t, finding.RuleFailed))
		})
	}
}

func TestKeepLetsAStatedValueWin(t *testing.T) {
	s := newScene(t)
	s.startRoute(t, keepOnDeployments)
	s.editedByOthers(t)
	manifest := strings.Replace(withContainers("app"), `"image"`, `"resources":{"limits":{"cpu":"1"}},"env":[{"name":"B","value":"3"}],"image"`, 1)
	stored := s.guarded.must(t, s.path(deployment), put(asJSON, withMetadata(manifest, `"annotations":{"tool/a":"mine"}`)))
	assert.Equal(t, "mine", stored.text("metadata", "annotations", "tool/a"))
	assert.Equal(t, map[string]any{"limits": map[string]any{"cpu": "1"}}, containerOf(stored, "app")["resources"])
	assert.Equal(t, []any{map[string]any{"name": "B", "value": "3"}}, containerOf(stored, "app")["env"])

	t.Log("a writer with the holder's name removes its own")
	s.editedByOthers(t)
	stored = s.guarded.must(t, s.path(deployment), put(asJSON, withContainers("app")).with("fieldManager=admin"))
	assert.Equal(t, map[string]any{"own": "1"}, stored.value("metadata", "annotations"))
}

func TestKeepHoldsAnInjectedCABundle(t *testing.T) {
	s := newScene(t)
	require.NoError(t, s.cluster.Grant(t.Context(), s.account, "", cluster.Rule("admissionregistration.k8s.io", "*", "*")))
	s.startRoute(t, `{keep: [{resources: ["*webhookconfigurations.admissionregistration.k8s.io"], paths: ["/webhooks/*/clientConfig/caBundle"]}]}`)
	const collection = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations"
	path := collection + "/" + s.namespace
	manifest := func(caBundle string, names ...string) string {
		hooks := make([]string, len(names))
		for i, name := range names {
			hooks[i] = `{"name":"` + name + `.example.com","clientConfig":{` + caBundle + `"url":"https://127.0.0.1:1"},"sideEffects":"None","admissionReviewVersions":["v1"]}`
		}
		return `{"apiVersion":"admissionregistration.k8s.io/v1","kind":"ValidatingWebhookConfiguration","metadata":{"name":"` + s.namespace + `"},"webhooks":[` + strings.Join(hooks, ",") + `]}`
	}
	inject := func() string {
		s.admin.send(t, path, remove)
		s.direct.must(t, collection, post(manifest("", "a", "b")))
		return s.admin.must(t, path, patch(asStrategic, `{"webhooks":[{"name":"a.example.com","clientConfig":{"caBundle":"QUFB"}},{"name":"b.example.com","clientConfig":{"caBundle":"QkJC"}}]}`)).version()
	}
	bundles := func(object reply) (found []any) {
		for _, hook := range object.value("webhooks").([]any) {
			found = append(found, hook.(map[string]any)["clientConfig"].(map[string]any)["caBundle"])
		}
		return found
	}
	for _, encoding := range s.encodings() {
		write := func() request { return putAs(t, encoding, withVersion(manifest("", "new", "b", "a"), inject())) }
		require.Equal(t, []any{nil, nil, nil}, bundles(s.direct.must(t, path, write())), "the control")
		assert.Equal(t, []any{nil, "QkJC", "QUFB"}, bundles(s.guarded.must(t, path, write())), encoding)
	}

	emptying := apply(manifest(`"caBundle":"",`, "a", "b")).forced()
	inject()
	require.Equal(t, []any{nil, nil}, bundles(s.direct.must(t, path, emptying)), "the control")
	inject()
	assert.Equal(t, []any{"QUFB", "QkJC"}, bundles(s.guarded.must(t, path, emptying)))

	unversioned := put(asJSON, manifest("", "a", "b"))
	want, got := s.direct.send(t, path, unversioned), s.guarded.send(t, path, unversioned)
	require.Equal(t, http.StatusUnprocessableEntity, want.code)
	assert.JSONEq(t, want.body, got.body, "the proxy's pin must not mend a PUT with no version")
}

func TestKeepReportsWhatItCannotHonour(t *testing.T) {
	s := newScene(t)
	s.autoscale(t, deployment)
	s.startRoute(t, `{keep: [{resources: [deployments.apps], paths: ["/spec/template/spec/tolerations/*/operator", "/metadata/annotations/*"]}]}`)
	s.editedByOthers(t)
	stored := s.guarded.must(t, s.path(deployment), put(asJSON, strings.Replace(withContainers("app"), `"containers"`, `"tolerations":[{"key":"k"}],"containers"`, 1)))
	assert.Equal(t, []any{map[string]any{"key": "k"}}, stored.value("spec", "template", "spec", "tolerations"))
	assert.Equal(t, "1", stored.text("metadata", "annotations", "tool/a"), "the other rule still holds")
	assert.Equal(t, scaled, deployment.countIn(stored))
	s.awaitProblem(t, finding.RuleFailed, "/spec/template/spec/tolerations: it is atomic or a list with no merge key")
}
