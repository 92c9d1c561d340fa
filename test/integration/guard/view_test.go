package guard

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"replicaguard.io/replicaguard/internal/asked"
	"replicaguard.io/replicaguard/internal/evidence"
	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/test/cluster"
)

// viewedScene has a Deployment for which the operator asked 2 through the view, which is then scaled to 5 and has 4 pods ready.
func viewedScene(t *testing.T) *scene {
	s := newScene(t)
	s.autoscale(t, deployment)
	s.start(t, "--view", "asked")
	s.resetViewed(t, deployment)
	return s
}

func (s *scene) resetViewed(t *testing.T, k kind) {
	s.delete(t, k)
	s.guarded.must(t, k.collection(s.namespace), post(k.original("2")))
	s.scale(t, k, scaled)
	if k.name == "Deployment" {
		s.admin.must(t, s.path(k)+"/status", patch(asMerge, `{"status":{"replicas":6,"updatedReplicas":5,"readyReplicas":4,"availableReplicas":4,"unavailableReplicas":2}}`))
	}
}

var (
	trueCounters  = map[string]any{"replicas": int64(6), "updatedReplicas": int64(5), "readyReplicas": int64(4), "availableReplicas": int64(4), "unavailableReplicas": int64(2)}
	shownCounters = map[string]any{"replicas": int64(3), "updatedReplicas": int64(2), "readyReplicas": int64(1), "availableReplicas": int64(1), "unavailableReplicas": int64(2)}
)

func assertShown(t assert.TestingT, object reply, count int, about ...any) {
	assert.Equal(t, count, deployment.countIn(object), about...)
	assert.NotContains(t, object.body, asked.Key, about...)
}

func (s *scene) awaitShown(t *testing.T, count int) {
	t.Helper()
	eventually(t, func(t *assert.CollectT) { assertShown(t, s.guarded.get(t, s.path(deployment)), count) })
}

func annotationOf(object reply) string { return object.text(asked.Path...) }

func TestOnlyTheCallerIsShownWhatItAsked(t *testing.T) {
	s := viewedScene(t)
	truth, shown := s.stored(t, deployment), s.guarded.get(t, s.path(deployment))

	assert.Equal(t, scaled, deployment.countIn(truth))
	assert.Equal(t, trueCounters, truth.value("status"))
	assert.JSONEq(t, fmt.Sprintf(`{"by":{%q:{"replicas":2}},"for":"deployments.apps/%s/web"}`, s.account, s.namespace), annotationOf(truth))
	assertShown(t, shown, 2)
	assert.Equal(t, shownCounters, shown.value("status"))
	assert.Nil(t, shown.value("metadata", "annotations"))
	assert.Equal(t, truth.version(), shown.version())
	assert.Equal(t, truth.value("spec", "template"), shown.value("spec", "template"))
	assert.Equal(t, shown.body, s.guarded.get(t, s.path(deployment)+"/status").body)

	scale := s.guarded.get(t, s.path(deployment)+"/scale")
	assert.Equal(t, 2, deployment.countIn(scale))
	assert.EqualValues(t, 3, scale.value("status", "replicas"))

	other := s.through(t, s.newAccount(t, "other", cluster.Rule("apps", "*", "get")))
	assert.Equal(t, scaled, deployment.countIn(other.get(t, s.path(deployment))))
	assert.Equal(t, trueCounters, other.get(t, s.path(deployment)).value("status"))

	assert.Equal(t, truth.body, other.get(t, s.path(deployment)).body)

	t.Log("a second replica shows the same")
	s.start(t, "--view", "asked")
	assert.Equal(t, shown.body, s.guarded.get(t, s.path(deployment)).body)
}

// askingFor holds one write of each kind that states a count.
func (s *scene) askingFor(t *testing.T, count int) map[string]request {
	n := fmt.Sprint(count)
	writes := map[string]request{
		"merge":            patch(asMerge, `{"spec":{"replicas":`+n+`}}`),
		"strategic":        patch(asStrategic, `{"spec":{"replicas":`+n+`}}`),
		"JSON patch":       patch(asJSONPatch, `[{"op":"replace","path":"/spec/replicas","value":`+n+`}]`),
		"apply":            apply(deployment.original(n)),
		"forced apply":     apply(deployment.original(n)).forced(),
		"PUT of the scale": put(asJSON, scale(`"replicas":`+n)).onScale(),
		"patch of a scale": patch(asMerge, `{"spec":{"replicas":`+n+`}}`).onScale(),
		"apply of a scale": apply(scale(`"replicas":` + n)).forced().onScale(),
	}
	for _, encoding := range s.encodings() {
		writes[encoding] = putAs(t, encoding, deployment.original(n))
	}
	return writes
}

func TestEveryKindOfWriteIsNotedOnceAndShown(t *testing.T) {
	s := viewedScene(t)
	for name, write := range s.askingFor(t, 3) {
		s.resetViewed(t, deployment)
		before := s.stored(t, deployment)
		assertShown(t, s.guarded.must(t, s.path(deployment), write.with("dryRun=All")), 3, name)
		require.Equal(t, before.body, s.stored(t, deployment).body, "%s: a dry run notes nothing", name)

		answer := s.guarded.must(t, s.path(deployment), write)
		assertShown(t, answer, 3, name)
		assertShown(t, s.guarded.get(t, s.path(deployment)), 3, name)
		assert.Equal(t, scaled, s.count(t, deployment), name)
		assert.Equal(t, s.stored(t, deployment).version(), answer.version(), name)

		// An apply may first come to share the note.
		settled := s.guarded.must(t, s.path(deployment), write).version()
		assert.Equal(t, settled, s.guarded.must(t, s.path(deployment), write).version(), "%s: the same wish changes nothing", name)
		assertShown(t, s.guarded.must(t, s.path(deployment), s.askingFor(t, 4)[name]), 4, name)
	}
	assert.Empty(t, s.status(t).Problems)
}

func TestAWriteThatStatesNoCountCarriesTheNote(t *testing.T) {
	s := viewedScene(t)
	for name, write := range map[string]request{
		"PUT":           put(asJSON, deployment.original("")),
		"protobuf":      putAs(t, asProtobuf, deployment.original("")),
		"PUT of status": {method: http.MethodPut, path: "/status", contentType: asJSON, body: deployment.original("")},
		"merge":         patch(asMerge, `{"metadata":{"annotations":null}}`),
		"strategic":     patch(asStrategic, `{"metadata":{"annotations":{"$patch":"replace","a":"1"}}}`),
		"JSON patch":    patch(asJSONPatch, `[{"op":"add","path":"/metadata/annotations","value":{"a":"1"}}]`),
		"apply":         apply(deployment.original("")),
	} {
		reset := func() {
			s.delete(t, deployment)
			s.guarded.must(t, s.path(deployment), apply(deployment.original("2")))
			s.scale(t, deployment, scaled)
		}
		reset()
		require.Empty(t, annotationOf(s.direct.must(t, s.path(deployment), write)), "the control: %s", name)
		reset()
		assertShown(t, s.guarded.must(t, s.path(deployment), write), 2, name)
		assert.Equal(t, scaled, s.count(t, deployment), name)
	}
}

func TestWritingBackWhatWasShownStoresNothingFalse(t *testing.T) {
	s := viewedScene(t)
	shown := func() string { return s.guarded.get(t, s.path(deployment)).body }
	s.direct.must(t, s.path(deployment)+"/status", put(asJSON, shown()))
	require.Equal(t, shownCounters, s.stored(t, deployment).value("status"), "the control")

	for _, subresource := range []string{"", "/status"} {
		writes := map[string]func() request{
			"merge": func() request { return patch(asMerge, shown()) },
			"apply": func() request {
				return apply(`{"apiVersion":"apps/v1","kind":"Deployment","metadata":{"name":"web"},"status":{"replicas":3,"readyReplicas":1,"availableReplicas":1}}`).forced()
			},
		}
		for _, encoding := range s.encodings() {
			writes[encoding] = func() request { return putAs(t, encoding, shown()) }
		}
		for name, write := range writes {
			s.resetViewed(t, deployment)
			answer := s.guarded.must(t, s.path(deployment)+subresource, write())
			assertShown(t, answer, 2, name+subresource)
			assert.Equal(t, shownCounters, answer.value("status"), name+subresource)
			assert.Equal(t, trueCounters, s.stored(t, deployment).value("status"), name+subresource)
			assert.Equal(t, scaled, s.count(t, deployment), name+subresource)
		}
	}

	t.Log("nor just after the autoscaler has gone")
	s.resetViewed(t, deployment)
	cached := shown()
	s.guarded.must(t, s.hpaPath("deployments"), remove)
	assert.Equal(t, http.StatusConflict, s.guarded.send(t, s.path(deployment)+"/status", put(asJSON, cached)).code)
	assert.Equal(t, trueCounters, s.stored(t, deployment).value("status"))
}

func TestAJSONPatchTestsWhatWasShown(t *testing.T) {
	s := viewedScene(t)
	test := func(path string, value any) string {
		return fmt.Sprintf(`{"op":"test","path":%q,"value":%v}`, path, value)
	}
	for _, c := range []struct{ subresource, operations string }{
		{"", test("/spec/replicas", 2) + `,{"op":"add","path":"/spec/paused","value":true}`},
		{"", test("/status/readyReplicas", 1) + "," + test("/metadata/annotations", "null")},
		{"/status", test("/status/replicas", 3) + `,{"op":"add","path":"/status/collisionCount","value":1}`},
		{"/scale", test("/spec/replicas", 2) + `,{"op":"replace","path":"/spec/replicas","value":2}`},
	} {
		write := patch(asJSONPatch, "["+c.operations+"]")
		require.Equal(t, http.StatusUnprocessableEntity, s.direct.send(t, s.path(deployment)+c.subresource, write).code, "the control")
		assertShown(t, s.guarded.must(t, s.path(deployment)+c.subresource, write), 2, c.operations)
		assert.Equal(t, scaled, s.count(t, deployment))
		assert.Subset(t, s.stored(t, deployment).value("status"), trueCounters)
	}
	assert.Equal(t, true, s.stored(t, deployment).value("spec", "paused"))
	assert.Equal(t, http.StatusUnprocessableEntity, s.guarded.send(t, s.path(deployment), patch(asJSONPatch, "["+test("/spec/replicas", 3)+"]")).code)
}

func TestAWorkloadThatSomeoneSetTo0IsSeenAndBroughtBack(t *testing.T) {
	s := viewedScene(t)
	s.scale(t, deployment, 0)
	s.awaitShown(t, 0)
	s.guarded.must(t, s.path(deployment), put(asJSON, deployment.original("2")))
	assert.Equal(t, 2, s.count(t, deployment))
}

func TestANoteCountsOnlyOnItsOwnObject(t *testing.T) {
	s := viewedScene(t)
	copied := strings.Replace(withMetadata(deployment.original("5"), fmt.Sprintf(`"annotations":{%q:%q}`, asked.Key, annotationOf(s.stored(t, deployment)))), `"name":"web"`, `"name":"web2"`, 1)
	s.admin.must(t, deployment.collection(s.namespace), post(copied))
	s.guarded.must(t, hpaKind.collection(s.namespace), post(hpa("web2", "apps/v1", "Deployment", "web2")))
	assertShown(t, s.guarded.get(t, s.path(deployment)+"2"), scaled)

	generated := s.guarded.must(t, deployment.collection(s.namespace), post(strings.Replace(deployment.original("2"), `"name":"web"`, `"generateName":"web-"`, 1)))
	name := generated.text("metadata", "name")
	s.guarded.must(t, hpaKind.collection(s.namespace), post(hpa(name, "apps/v1", "Deployment", name)))
	s.admin.must(t, deployment.collection(s.namespace)+"/"+name, scaleTo(scaled))
	assertShown(t, s.guarded.get(t, deployment.collection(s.namespace)+"/"+name), 2)
}

func TestOtherWorkloadsAreShownOnlyWhenNamed(t *testing.T) {
	s := newScene(t)
	widget := s.define(t, s.widget(), widgetSchema)
	kinds := []kind{statefulSet, controller, widget}
	for _, k := range kinds {
		s.autoscale(t, k)
	}
	s.startRoute(t, `{view: asked}`)
	for _, k := range kinds {
		s.resetViewed(t, k)
		assert.Equal(t, s.stored(t, k).body, s.guarded.get(t, s.path(k)).body, k.name)
		assert.Empty(t, annotationOf(s.stored(t, k)), k.name)
	}

	s.startRoute(t, `{view: asked, viewResources: [statefulsets.apps, replicationcontrollers, "*.example.com"]}`)
	for _, k := range kinds {
		s.resetViewed(t, k)
		assert.Equal(t, 2, k.countIn(s.guarded.get(t, s.path(k))), k.name)
		assert.Equal(t, 2, deployment.countIn(s.guarded.get(t, s.path(k)+"/scale")), k.name)
	}

	t.Log("a resource with no status subresource gets its counters back too")
	s.admin.must(t, s.path(widget), patch(asMerge, `{"status":{"replicas":5}}`))
	shown := s.guarded.get(t, s.path(widget))
	require.EqualValues(t, 2, shown.value("status", "replicas"))
	s.guarded.must(t, s.path(widget), put(asJSON, shown.body))
	s.guarded.must(t, s.path(widget), patch(asJSONPatch, `[{"op":"test","path":"/spec/size/count","value":2},{"op":"add","path":"/spec/colour","value":"blue"}]`))
	assert.EqualValues(t, scaled, s.stored(t, widget).value("status", "replicas"))
	assert.Equal(t, scaled, s.count(t, widget))
}

func TestWriteBackWinsOverTheView(t *testing.T) {
	s := newOwnedScene(t)
	s.startRoute(t, `{view: asked, `+s.rule("/spec/size/count")+`}`)
	assertShown(t, s.guarded.must(t, s.path(deployment), s.write), scaled)
	s.awaitOwner(t, scaled)
}

func TestAPutOfTheVersionJustReadNeedsNoRead(t *testing.T) {
	for view, count := range map[string]int{"auto": scaled, "asked": 2} {
		t.Run(view, func(t *testing.T) { putTheVersionJustRead(t, view, count) })
	}
}

func putTheVersionJustRead(t *testing.T, view string, count int) {
	s := newScene(t)
	s.autoscale(t, deployment)
	var reads atomic.Int64
	s.startBehind(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Method == http.MethodGet && r.URL.Path == s.path(deployment) {
			reads.Add(1)
		}
		server.ServeHTTP(w, r)
	}, "--view", view)
	s.resetViewed(t, deployment)
	shown := s.guarded.get(t, s.path(deployment))
	reads.Store(0)

	for _, label := range []string{"one", "two"} {
		shown = s.guarded.must(t, s.path(deployment), put(asJSON, withVersion(strings.Replace(deployment.manifest("2"), "landed", label, 1), shown.version())))
		assertShown(t, shown, count)
		assert.Equal(t, scaled, s.count(t, deployment))
	}
	assert.Zero(t, reads.Load())

	s.scale(t, deployment, 7)
	assert.Equal(t, http.StatusConflict, s.guarded.send(t, s.path(deployment), put(asJSON, shown.body)).code)
	s.guarded.must(t, s.path(deployment), put(asJSON, withVersion(deployment.manifest("2"), s.stored(t, deployment).version())))
	assert.Equal(t, 7, s.count(t, deployment))
}

func TestWhatCannotBeShownPassesAndIsReported(t *testing.T) {
	s := viewedScene(t)
	asYAMLOnly := request{header: http.Header{"Accept": {asYAML}}}
	assert.Equal(t, s.direct.must(t, s.path(deployment), asYAMLOnly).body, s.guarded.must(t, s.path(deployment), asYAMLOnly).body)
	s.awaitProblem(t, finding.ViewFailed, "neither JSON nor protobuf")

	scaler := s.through(t, s.newAccount(t, "scaler", cluster.Rule("apps", "deployments/scale", "*")))
	assert.Equal(t, scaled, deployment.countIn(scaler.must(t, s.path(deployment), scaleTo(2))))
	s.awaitProblem(t, finding.ViewFailed, "the permission to get that too")
	s.awaitProblem(t, finding.RuleFailed, `resources: ["deployments"], verbs: ["get", "patch"]`)
}

func TestWithTheViewOnNoVerdictIsSafe(t *testing.T) {
	s := viewedScene(t)
	s.guarded.must(t, s.path(deployment), put(asJSON, deployment.manifest("2")))
	s.guarded.must(t, s.path(deployment), patch(asMerge, `{"spec":{"paused":true}}`))
	verdict := s.verdictOn(t, s.account)
	assert.Equal(t, evidence.CannotTell, verdict.Verdict)
	assert.Contains(t, verdict.Evidence, "set view: live")
}

func TestNoOpWritesLeaveTheNoteAtRest(t *testing.T) {
	for name, route := range map[string]string{"the view": "{view: asked}", "managers": "{" + keepForManagers + "}"} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.startRoute(t, route)
			other := s.through(t, s.newAccount(t, "other", cluster.Rule("*", "*", "*")))
			// One caller both applies and updates, and a second updates too.
			round := func() (versions []string) {
				applied := s.guarded.must(t, s.path(deployment), apply(withApp("app:1", requesting(`"100m"`))).forced())
				versions = append(versions, applied.version())
				for _, caller := range []client{s.guarded, other} {
					versions = append(versions, caller.must(t, s.path(deployment), put(asJSON, caller.get(t, s.path(deployment)).body)).version())
				}
				return versions
			}
			round()
			settled := round()[2]
			assert.Equal(t, []string{settled, settled, settled}, round())
		})
	}
}
