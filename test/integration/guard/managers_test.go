package guard

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/test/cluster"
)

const (
	resourcesPointer = "/spec/template/spec/containers/app/resources/requests/cpu"
	keepForManagers  = `keep: [{resources: ["*"], managers: [pod_nanny, "Reload*", kubectl, admissionsenforcer], paths: [
		"/spec/template/spec/containers/*/resources", "/spec/template/spec/containers/*/env", /spec/template/spec/nodeSelector, /metadata/annotations/size,
		/metadata/finalizers, /spec/replicas, /spec/size/count, /spec/colour, "/webhooks/*/namespaceSelector", "/data/*"]}]`
)

func (r request) by(manager string) request { return r.with("fieldManager=" + manager) }

// withApp is the Deployment with further members in its container.
func withApp(image, members string) string {
	return strings.Replace(deployment.original("2"), `"image":"app:1"`, `"image":"`+image+`",`+members, 1)
}

func patchApp(members string) request {
	return patch(asStrategic, `{"spec":{"template":{"spec":{"containers":[{"name":"app",`+members+`}]}}}}`)
}

func requesting(cpu string) string { return `"resources":{"requests":{"cpu":` + cpu + `}}` }

func cpuOf(object reply) any {
	requests, _ := containerOf(object, "app")["resources"].(map[string]any)["requests"].(map[string]any)
	return requests["cpu"]
}

// managersOf returns the managers whose entry in managedFields holds a text.
func managersOf(object reply, text string) (names []string) {
	for _, entry := range object.value("metadata", "managedFields").([]any) {
		if fields := entry.(map[string]any); strings.Contains(fmt.Sprint(fields["fieldsV1"]), text) {
			names = append(names, fields["manager"].(string))
		}
	}
	return names
}

// stating returns each kind of write that makes the container as the manifest has it.
func (s *scene) stating(t *testing.T, image, members string) map[string]request {
	manifest, container := withApp(image, members), `{"name":"app","image":"`+image+`",`+members+`}`
	writes := map[string]request{
		"merge":             patch(asMerge, `{"spec":{"template":{"spec":{"containers":[`+container+`]}}}}`),
		"strategic replace": patch(asStrategic, `{"spec":{"template":{"spec":{"containers":[{"$patch":"replace"},`+container+`]}}}}`),
		"JSON patch":        patch(asJSONPatch, `[{"op":"replace","path":"/spec/template/spec/containers/0","value":`+container+`}]`),
	}
	for _, encoding := range s.encodings() {
		writes[encoding] = putAs(t, encoding, manifest)
	}
	return writes
}

func TestAnotherManagersValueStaysUntilTheOperatorAsksForSomethingNew(t *testing.T) {
	s := newScene(t)
	s.startRoute(t, "{"+keepForManagers+"}")
	asking := func(cpu string) map[string]request {
		writes := s.stating(t, "app:2", requesting(cpu))
		writes["strategic"], writes["apply"] = patchApp(`"image":"app:2",`+requesting(cpu)), apply(withApp("app:2", requesting(cpu))).forced()
		return writes
	}
	prepare := func(operator client) {
		s.delete(t, deployment)
		operator.must(t, s.path(deployment), apply(withApp("app:1", requesting(`"100m"`))))
		s.admin.must(t, s.path(deployment), patchApp(requesting(`"300m"`)).by("pod_nanny"))
	}
	for name, write := range asking(`"100m"`) {
		prepare(s.direct)
		require.Equal(t, "100m", cpuOf(s.direct.must(t, s.path(deployment), write)), "the control: %s", name)

		for _, creator := range []client{s.guarded, s.direct} {
			prepare(creator)
			stored := s.guarded.must(t, s.path(deployment), write)
			assert.Equal(t, "300m", cpuOf(stored), name)
			assert.Equal(t, "app:2", containerOf(stored, "app")["image"], name)
			assert.Equal(t, []string{"pod_nanny"}, managersOf(stored, "f:cpu"), name)
			repeats := []string{`"0.1"`, `"100m"`}
			// A PUT with no resourceVersion, or an apply, would make the live value the operator's own.
			if write.method == http.MethodPatch && write.contentType != asApply {
				repeats = []string{`"0.1"`, `"0.3"`, `"100m"`}
			}
			for _, same := range repeats {
				assert.Equal(t, stored.version(), s.guarded.must(t, s.path(deployment), asking(same)[name]).version(), "%s: %s is nothing new", name, same)
			}

			assert.Equal(t, "500m", cpuOf(s.guarded.must(t, s.path(deployment), asking(`"500m"`)[name])), name)
			s.admin.must(t, s.path(deployment), patchApp(requesting(`"700m"`)).by("pod_nanny"))
			assert.Equal(t, "700m", cpuOf(s.guarded.must(t, s.path(deployment), asking(`"500m"`)[name])), name)

			s.admin.must(t, s.path(deployment), patchApp(requesting("null")).by("pod_nanny"))
			assert.Equal(t, "500m", cpuOf(s.guarded.must(t, s.path(deployment), asking(`"500m"`)[name])), "%s: the manager took its value out", name)
			assert.Nil(t, cpuOf(s.guarded.must(t, s.path(deployment), put(asJSON, withApp("app:2", `"resources":{}`)))), "%s: the operator removes its own", name)
		}
	}
	assert.Empty(t, s.problems(t, finding.RuleFailed))

	t.Log("an apply that is not forced loses its conflict, and the other manager gets none")
	prepare(s.guarded)
	unforced := apply(withApp("app:2", requesting(`"100m"`)))
	require.Equal(t, http.StatusConflict, s.direct.send(t, s.path(deployment), unforced).code, "the control")
	nanny := func(cpu string) request {
		return patch(asApply, `{"apiVersion":"apps/v1","kind":"Deployment","metadata":{"name":"web"},"spec":{"template":{"spec":{"containers":[{"name":"app",`+requesting(cpu)+`}]}}}}`).by("pod_nanny")
	}
	s.admin.must(t, s.path(deployment), nanny(`"400m"`).forced())
	assert.Equal(t, "400m", cpuOf(s.guarded.must(t, s.path(deployment), unforced)))
	s.guarded.must(t, s.path(deployment), apply(withApp("app:2", requesting(`"400m"`))))
	s.admin.must(t, s.path(deployment), nanny(`"600m"`))

	row := s.status(t).Workloads[0]
	assert.Equal(t, []string{resourcesPointer}, row.Fields)
	assert.Equal(t, []string{"pod_nanny"}, row.KeptFor)
	assert.Contains(t, s.proxy.Log(), `"keptFields":["`+resourcesPointer+`"],"keptFor":["pod_nanny"]`)
	eventually(t, func(t *assert.CollectT) {
		assert.Contains(t, s.admin.get(t, "/api/v1/namespaces/"+s.namespace+"/events").body, resourcesPointer+" (for pod_nanny)")
	})
}

func variablesOf(object reply) (names []string) {
	env, _ := containerOf(object, "app")["env"].([]any)
	for _, variable := range env {
		names = append(names, variable.(map[string]any)["name"].(string))
	}
	return names
}

func TestAnotherManagersItemStaysInAListThatTheOperatorFills(t *testing.T) {
	s := newScene(t)
	s.autoscale(t, deployment)
	s.startRoute(t, "{"+keepForManagers+"}")
	env := func(names ...string) string {
		return `"env":[{"name":"` + strings.Join(names, `","value":"1"},{"name":"`) + `","value":"1"}]`
	}
	filling := func(names ...string) map[string]request {
		writes := s.stating(t, "app:1", env(names...))
		writes["strategic"] = patch(asStrategic, `{"spec":{"replicas":2,"template":{"spec":{"containers":[{"name":"app",`+
			strings.Replace(env(names...), "[", `[{"$patch":"replace"},`, 1)+`}]}}}}`)
		return writes
	}
	prepare := func() reply {
		s.delete(t, deployment)
		s.guarded.must(t, deployment.collection(s.namespace), post(withApp("app:1", env("OWN", "LAST"))))
		s.scale(t, deployment, scaled)
		return s.admin.must(t, s.path(deployment), patch(asJSONPatch, `[{"op":"add","path":"/spec/template/spec/containers/0/env/1","value":{"name":"STAKATER_A","value":"a"}}]`).by("Reloader"))
	}
	for name, write := range filling("OWN", "LAST") {
		prepare()
		require.Equal(t, []string{"OWN", "LAST"}, variablesOf(s.direct.must(t, s.path(deployment), write)), "the control: %s", name)

		before := prepare()
		stored := s.guarded.must(t, s.path(deployment), write)
		assert.Equal(t, before.value("spec"), stored.value("spec"), "%s: the order stays too", name)
		assert.Equal(t, []string{"Reloader"}, managersOf(stored, "STAKATER_A"), name)

		assert.Equal(t, []string{"NEW", "OWN", "STAKATER_A"}, variablesOf(s.guarded.must(t, s.path(deployment), filling("NEW", "OWN")[name])), name)
		s.admin.must(t, s.path(deployment), patchApp(`"env":[{"name":"STAKATER_A","$patch":"delete"}]`).by("Reloader"))
		assert.Equal(t, []string{"NEW", "OWN"}, variablesOf(s.guarded.must(t, s.path(deployment), filling("NEW", "OWN")[name])), name)
	}

	prepare()
	deleting := patchApp(`"env":[{"name":"STAKATER_A","$patch":"delete"},{"name":"OWN","$patch":"delete"}]`)
	assert.Equal(t, []string{"STAKATER_A", "LAST"}, variablesOf(s.guarded.must(t, s.path(deployment), deleting)))
	stored := s.guarded.must(t, s.path(deployment), apply(withApp("app:1", env("LAST", "STAKATER_A"))).forced())
	assert.Equal(t, []string{"Reloader"}, managersOf(stored, "STAKATER_A"), "an apply gets no share in the item")

	t.Log("a list of plain values")
	finalizers := func(list string) string { return withMetadata(deployment.original("2"), `"finalizers":`+list) }
	s.guarded.must(t, s.path(deployment), put(asJSON, finalizers(`["a.io/own","a.io/old"]`)))
	s.admin.must(t, s.path(deployment), patch(asStrategic, `{"metadata":{"finalizers":["a.io/theirs"]}}`).by("kubectl"))
	for _, write := range []request{
		patch(asStrategic, `{"metadata":{"$deleteFromPrimitiveList/finalizers":["a.io/old","a.io/theirs"]}}`), putAs(t, asProtobuf, finalizers(`["a.io/own"]`)),
	} {
		assert.ElementsMatch(t, []any{"a.io/own", "a.io/theirs"}, s.guarded.must(t, s.path(deployment), write).value("metadata", "finalizers"))
	}
	assert.Empty(t, s.problems(t, finding.RuleFailed))
}

func TestAnotherManagersAtomicValueStaysAsAWhole(t *testing.T) {
	s := newScene(t)
	require.NoError(t, s.cluster.Grant(t.Context(), s.account, "", cluster.Rule("admissionregistration.k8s.io", "*", "*")))
	s.startRoute(t, "{"+keepForManagers+"}")
	const collection = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations"
	path := collection + "/" + s.namespace
	terms := func(keys ...string) string {
		return `"namespaceSelector":{"matchExpressions":[{"key":"` + strings.Join(keys, `","operator":"Exists"},{"key":"`) + `","operator":"Exists"}]}`
	}
	manifest := func(selector string, timeout int) string {
		return fmt.Sprintf(`{"apiVersion":"admissionregistration.k8s.io/v1","kind":"ValidatingWebhookConfiguration","metadata":{"name":%q},"webhooks":[{"name":"a.example.com",
			"clientConfig":{"url":"https://127.0.0.1:1"},"sideEffects":"None","admissionReviewVersions":["v1"],"timeoutSeconds":%d,%s}]}`, s.namespace, timeout, selector)
	}
	enforce := func(selector string) reply {
		return s.admin.must(t, path, patch(asStrategic, `{"webhooks":[{"name":"a.example.com",`+selector+`}]}`).by("admissionsenforcer"))
	}
	hook := func(object reply) map[string]any { return object.value("webhooks").([]any)[0].(map[string]any) }
	termsIn := func(object reply) int {
		return len(hook(object)["namespaceSelector"].(map[string]any)["matchExpressions"].([]any))
	}
	for _, encoding := range append(s.encodings(), asApply, asStrategic) {
		write := func(selector string, timeout int) request {
			switch encoding {
			case asApply:
				return apply(manifest(selector, timeout)).forced()
			case asStrategic:
				return patch(asStrategic, manifest(selector, timeout))
			}
			return putAs(t, encoding, withVersion(manifest(selector, timeout), s.admin.get(t, path).version()))
		}
		s.admin.send(t, path, remove)
		s.guarded.must(t, collection, post(manifest(terms("own"), 5)))
		enforce(terms("own", "control-plane"))
		require.Equal(t, 1, termsIn(s.direct.must(t, path, write(terms("own"), 7).with("dryRun=All"))), "the control")

		stored := s.guarded.must(t, path, write(terms("own"), 7))
		assert.Equal(t, 2, termsIn(stored), encoding)
		assert.EqualValues(t, 7, hook(stored)["timeoutSeconds"], encoding)
		assert.Equal(t, []string{"admissionsenforcer"}, managersOf(stored, "f:namespaceSelector"), encoding)

		assert.Equal(t, 3, termsIn(s.guarded.must(t, path, write(terms("a", "b", "c"), 7))), encoding)
		enforce(`"namespaceSelector":null`)
		assert.Equal(t, 3, termsIn(s.guarded.must(t, path, write(terms("a", "b", "c"), 7))), "%s: the manager took its value out", encoding)
	}
}

func TestASecretsValueIsKeptAndNeverNotedOrShown(t *testing.T) {
	s := newScene(t)
	s.startRoute(t, "{"+keepForManagers+"}")
	collection := "/api/v1/namespaces/" + s.namespace + "/secrets"
	secret := func(members string) string {
		return `{"apiVersion":"v1","kind":"Secret","metadata":{"name":"web"},` + members + `}`
	}
	const rotated = "cm90YXRlZA=="
	s.guarded.must(t, collection, post(secret(`"data":{"key":"Zmlyc3Q="}`)))
	s.admin.must(t, collection+"/web", patch(asMerge, `{"data":{"key":"`+rotated+`"}}`).by("kubectl"))
	for _, write := range []request{
		put(asJSON, secret(`"data":{"key":"Zmlyc3Q="}`)), putAs(t, asProtobuf, secret(`"stringData":{"key":"second"}`)), patch(asMerge, `{"stringData":{"key":"third"}}`),
		patch(asJSONPatch, `[{"op":"add","path":"/stringData","value":{"key":"fourth"}}]`), apply(secret(`"stringData":{"key":"fifth"}`)).forced(),
	} {
		require.NotEqual(t, rotated, s.direct.must(t, collection+"/web", write.with("dryRun=All")).text("data", "key"), "the control")
		stored := s.guarded.must(t, collection+"/web", write)
		assert.Equal(t, rotated, stored.text("data", "key"), write.body)
		assert.Nil(t, stored.value("metadata", "annotations"))
	}
	report, err := s.proxy.Get(t.Context(), "/status")
	require.NoError(t, err)
	assert.Contains(t, report, `"corrected":5`)
	assert.NotRegexp(t, "cm90YXRlZA|rotated|Zmlyc3Q|second|third", s.proxy.Log()+report)
}

func TestAManagersValueThatLandsBetweenTheReadAndTheWriteStays(t *testing.T) {
	s := newScene(t)
	var armed atomic.Bool
	s.startBehind(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Method != http.MethodGet && !r.URL.Query().Has("dryRun") && r.URL.Path == s.path(deployment) && armed.Swap(false) {
			_, _ = s.admin.try(t.Context(), s.path(deployment), patchApp(requesting(`"300m"`)).by("pod_nanny"))
		}
		server.ServeHTTP(w, r)
	}, "--policy", policyFile(t, "{"+keepForManagers+"}"))
	writes := s.stating(t, "app:2", requesting(`"100m"`))
	writes["apply"] = apply(withApp("app:2", requesting(`"100m"`))).forced()
	for name, write := range writes {
		s.delete(t, deployment)
		s.guarded.must(t, deployment.collection(s.namespace), post(withApp("app:1", requesting(`"100m"`))))
		armed.Store(true)
		assert.Equal(t, "300m", cpuOf(s.guarded.must(t, s.path(deployment), write)), name)
	}
}

func TestANamedManagerMayGoThroughTheProxyToo(t *testing.T) {
	s := newScene(t)
	s.startRoute(t, "{"+keepForManagers+"}")
	nanny := s.through(t, s.newAccount(t, "nanny", cluster.Rule("*", "*", "*")))
	s.guarded.must(t, deployment.collection(s.namespace), post(withApp("app:1", requesting(`"100m"`))))
	for _, wish := range []string{"500m", "600m"} {
		assert.Equal(t, "300m", cpuOf(nanny.must(t, s.path(deployment), patchApp(requesting(`"300m"`)).by("pod_nanny"))))
		assert.Equal(t, wish, cpuOf(s.guarded.must(t, s.path(deployment), put(asJSON, withApp("app:1", requesting(`"`+wish+`"`))))))
	}
	assert.NotContains(t, s.proxy.Log(), "rule-failed")
}

func TestALargeReplyIsWholeAfterANewWishIsNoted(t *testing.T) {
	s := newScene(t)
	s.startRoute(t, "{"+keepForManagers+"}")
	for _, wish := range []string{"1", "2"} {
		// Large enough for gzip.
		manifest := `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"web"},"data":{"a":"` + wish + `","large":"` + strings.Repeat("x", 200<<10) + `"}}`
		assert.Equal(t, wish, s.guarded.must(t, "/api/v1/namespaces/"+s.namespace+"/configmaps/web", apply(manifest)).text("data", "a"))
	}
}
