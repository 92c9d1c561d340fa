package guard

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/test/cluster"
)

// declaring returns the writes that an operator builds from its own intent, and not from what it has read.
func (s *scene) declaring(t *testing.T, cpu string) map[string]request {
	manifest := withApp("app:1", requesting(`"`+cpu+`"`))
	writes := map[string]request{"apply": apply(manifest).forced()}
	for _, encoding := range s.encodings() {
		writes[encoding] = putAs(t, encoding, manifest)
	}
	return writes
}

func (s *scene) nannySets(t *testing.T, cpu string) {
	s.admin.must(t, s.path(deployment), patchApp(requesting(`"`+cpu+`"`)).by("pod_nanny"))
}

func (s *scene) createRequesting(t *testing.T, cpu string) {
	s.delete(t, deployment)
	s.guarded.must(t, s.path(deployment), s.declaring(t, cpu)["apply"])
}

func TestAnOperatorThatAdoptsTheManagersValueCanGoBackToItsOldOne(t *testing.T) {
	s := newScene(t)
	s.startRoute(t, "{"+keepForManagers+"}")
	for name := range s.declaring(t, "100m") {
		write := func(operator client, cpu string) any {
			return cpuOf(operator.must(t, s.path(deployment), s.declaring(t, cpu)[name]))
		}
		for _, operator := range []client{s.direct, s.guarded} {
			s.createRequesting(t, "100m")
			s.nannySets(t, "300m")
			assert.Equal(t, "300m", write(operator, "0.3"), name)
			assert.Equal(t, "100m", write(operator, "100m"), name)
		}
	}
}

func TestAnOperatorThatAdoptsAManagersCountCanGoBackToItsOldOne(t *testing.T) {
	s := newScene(t)
	s.startRoute(t, "{"+keepForManagers+"}")
	for name, writing := range map[string]func(count string) request{
		"PUT":              func(count string) request { return put(asJSON, deployment.original(count)) },
		"apply":            func(count string) request { return apply(deployment.original(count)).forced() },
		"PUT of the scale": func(count string) request { return put(asJSON, scale(`"replicas":`+count)).onScale() },
	} {
		s.delete(t, deployment)
		s.guarded.must(t, deployment.collection(s.namespace), post(deployment.original("2")))
		s.admin.must(t, s.path(deployment), patch(asMerge, `{"spec":{"replicas":7}}`).onScale().by("kubectl"))
		s.guarded.must(t, s.path(deployment), writing("7"))
		s.guarded.must(t, s.path(deployment), writing("2"))
		assert.Equal(t, 2, s.count(t, deployment), name)
	}
}

func TestAnOperatorThatWritesBackWhatItReadDoesNotUndoTheManagerLater(t *testing.T) {
	s := newScene(t)
	s.startRoute(t, "{"+keepForManagers+"}")
	s.createRequesting(t, "100m")
	s.nannySets(t, "300m")

	s.guarded.must(t, s.path(deployment), put(asJSON, s.guarded.get(t, s.path(deployment)).body))
	s.guarded.must(t, s.path(deployment), patchApp(requesting(`"300m"`)))

	own := s.declaring(t, "100m")[asJSON]
	assert.Equal(t, "300m", cpuOf(s.guarded.must(t, s.path(deployment), own)))
	assert.Equal(t, "100m", cpuOf(s.direct.must(t, s.path(deployment), own)), "the control")
}

func TestAValueThatWasFirstWrittenUnderPassIsNotNewLater(t *testing.T) {
	s := newScene(t)
	s.startRoute(t, "{mode: pass, "+keepForManagers+"}")
	passed := s.guarded
	s.startRoute(t, "{"+keepForManagers+"}")
	for name, write := range s.declaring(t, "500m") {
		s.createRequesting(t, "100m")
		// A patch leaves the annotation, with the digest of 100m.
		passed.must(t, s.path(deployment), patchApp(requesting(`"500m"`)))
		s.guarded.must(t, s.path(deployment), write)
		s.guarded.must(t, s.path(deployment), write)
		s.nannySets(t, "300m")

		assert.Equal(t, "300m", cpuOf(s.guarded.must(t, s.path(deployment), write)), name)
		assert.Equal(t, "500m", cpuOf(s.direct.must(t, s.path(deployment), write)), "the control: %s", name)
	}
	assert.NotContains(t, s.proxy.Log(), "rule-failed")
}

func TestAManagersCountStaysThoughTheOperatorAlwaysWritesZero(t *testing.T) {
	s := newScene(t)
	pool := s.widget()
	pool.countPath, pool.spec = specReplicas, `{%s"colour":"red"}`
	s.define(t, pool, `{"type":"object","properties":{"colour":{"type":"string"},"replicas":{"type":"integer"}}}`)
	s.startRoute(t, "{"+keepForManagers+"}")
	for _, k := range []kind{pool, deployment} {
		write := func(operator client, count string) int {
			return k.countIn(operator.must(t, s.path(k), apply(k.original(count)).forced()))
		}
		managerSets := func() {
			s.admin.must(t, s.path(k), patch(asMerge, `{"spec":{"replicas":2}}`).by("kubectl"))
		}
		for _, creator := range []client{s.direct, s.guarded} {
			s.delete(t, k)
			write(creator, "0")
			managerSets()
			assert.Equal(t, 2, write(s.guarded, "0"), k.name)
			assert.Equal(t, 2, write(s.guarded, "0"), k.name)
			assert.Equal(t, 0, write(s.direct, "0"), "the control: %s", k.name)
		}
		write(s.guarded, "3")
		managerSets()
		assert.Equal(t, 0, write(s.guarded, "0"), "%s: a 0 that is new is a shutdown", k.name)
	}
}

func TestARuleForAFieldOfAnAtomicListIsNotWidenedInSilence(t *testing.T) {
	s := newScene(t)
	k := s.widget()
	k.countPath = nil
	s.define(t, k, `{"type":"object","properties":{"groups":{"type":"array","items":{"type":"object",
		"properties":{"name":{"type":"string"},"image":{"type":"string"},"replicas":{"type":"integer"}}}}}}`)
	s.startRoute(t, `{keep: [{resources: ["*"], managers: [tuner], paths: ["/spec/groups/*/replicas"]}]}`)
	const groups = `"groups":[{"name":"a","image":%q,"replicas":%d}]`
	manifest := func(spec string) string {
		const widget = `{"apiVersion":%q,"kind":"Widget","metadata":{"name":"web"},"spec":{%s}}`
		return fmt.Sprintf(widget, k.GroupVersion(), spec)
	}
	for name, write := range map[string]request{
		"an apply with a new image": apply(manifest(fmt.Sprintf(groups, "app:2", 1))).forced(),
		"a patch with a new image":  patch(asMerge, manifest(fmt.Sprintf(groups, "app:2", 1))),
		"a patch that removes all":  patch(asMerge, manifest(`"groups":null`)),
	} {
		s.delete(t, k)
		s.guarded.must(t, s.path(k), apply(manifest(fmt.Sprintf(groups, "app:1", 1))))
		s.admin.must(t, s.path(k), patch(asMerge, manifest(fmt.Sprintf(groups, "app:1", 5))).by("tuner"))
		require.Empty(t, s.problems(t, finding.RuleFailed))
		control := s.direct.must(t, s.path(k), write.with("dryRun=All"))

		stored := s.guarded.must(t, s.path(k), write)

		assert.Equal(t, control.value("spec"), stored.value("spec"), "%s: the rule names no other field", name)
		problems := s.problems(t, finding.RuleFailed)
		assert.Contains(t, problems, "/spec/groups: it is atomic", name)
		assert.NotContains(t, problems, "undid a change", name)
	}
}

func TestAnotherOperatorDoesNotEraseWhatTheFirstAskedFor(t *testing.T) {
	s := newScene(t)
	second := s.newAccount(t, "second", cluster.Rule("*", "*", "*"))
	s.startRoute(t, fmt.Sprintf("{serviceAccounts: [%s], %s}, {}", s.account, keepForManagers))
	for _, replace := range []request{
		patch(asJSONPatch, `[{"op":"add","path":"/metadata/annotations","value":{"a":"1"}}]`),
		patch(asMerge, `{"metadata":{"annotations":null}}`),
		put(asJSON, withApp("app:1", requesting(`"300m"`))),
	} {
		for want, writer := range map[string]client{"300m": newClient(t, second.Config, "second"), "500m": newClient(t, s.proxy.Route(second.Config), "second")} {
			s.createRequesting(t, "100m")
			s.nannySets(t, "300m")
			writer.must(t, s.path(deployment), replace)
			assert.Equal(t, want, cpuOf(s.guarded.must(t, s.path(deployment), s.declaring(t, "500m")[asJSON])), replace.body)
		}
	}
}
