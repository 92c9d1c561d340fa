package guard

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"replicaguard.io/replicaguard/internal/asked"
	"replicaguard.io/replicaguard/internal/finding"
)

func TestACountThatAPersonSetStays(t *testing.T) {
	s := newScene(t)
	widget := s.define(t, s.widget(), widgetSchema)
	for _, c := range []struct {
		zero      string
		set, want int
	}{{"autoscaler", 0, 0}, {"auto", 0, 3}, {"auto", 7, 7}} {
		s.startRoute(t, "{zero: "+c.zero+", "+keepForManagers+"}")
		for _, k := range []kind{statefulSet, widget} {
			// 1.24 records no manager for the scale of a custom resource.
			if k.name == widget.name && c.set > 0 && !s.cluster.AtLeast(32) {
				continue
			}
			asking := func(count string) map[string]request {
				writes := map[string]request{
					"JSON patch":       patch(asJSONPatch, `[{"op":"replace","path":"/`+strings.Join(k.countPath, "/")+`","value":`+count+`}]`),
					"merge":            patch(asMerge, k.original(count)),
					"apply":            apply(k.original(count)).forced(),
					"PUT":              put(asJSON, withVersion(k.original(count), "$VERSION")),
					"PUT of the scale": put(asJSON, scale(`"replicas":`+count)).onScale(),
					"patch of a scale": patch(asMerge, `{"spec":{"replicas":`+count+`}}`).onScale(),
				}
				if k.name == "StatefulSet" {
					writes["apply of a scale"] = apply(scale(`"replicas":` + count)).forced().onScale()
				}
				return writes
			}
			for name, write := range asking("3") {
				about := fmt.Sprintf("%+v, %s of a %s", c, name, k.name)
				send := func(operator client, write request) int {
					operator.must(t, s.path(k), s.fill(t, k, write))
					return s.count(t, k)
				}
				prepare := func() {
					s.delete(t, k)
					s.guarded.must(t, k.collection(s.namespace), post(k.original("3")))
					s.admin.must(t, s.path(k), patch(asMerge, fmt.Sprintf(`{"spec":{"replicas":%d}}`, c.set)).onScale().by("kubectl"))
				}
				prepare()
				require.Equal(t, 3, send(s.direct, write), "the control: %s", about)
				prepare()
				assert.Equal(t, c.want, send(s.guarded, write), about)
				if c.set > 0 {
					assert.Equal(t, []string{"kubectl"}, managersOf(s.stored(t, k), "f:"+k.countPath[len(k.countPath)-1]), about)
				}
				assert.Equal(t, 4, send(s.guarded, asking("4")[name]), about)
			}
		}
		assert.Empty(t, s.problems(t, finding.RuleFailed))
	}
}

func TestADroppedCountStaysUnderKeep(t *testing.T) {
	s := newScene(t)
	s.startRoute(t, `{keep: [{resources: [deployments.apps], paths: [/spec/replicas]}]}`)
	prepare := func() {
		s.delete(t, deployment)
		s.guarded.must(t, s.path(deployment), apply(deployment.original("5")))
	}
	for _, write := range []request{
		patch(asStrategic, `{"spec":{"replicas":null}}`), patch(asMerge, `{"spec":{"replicas":null}}`), patch(asJSONPatch, `[{"op":"remove","path":"/spec/replicas"}]`),
		put(asJSON, deployment.manifest("")), putAs(t, asProtobuf, deployment.manifest("")), apply(deployment.manifest("")),
	} {
		assert.Empty(t, s.assertGuards(t, deployment, prepare, func() request { return write }, 1).text(asked.Path...), "a rule with no managers writes no note")
	}
	assert.Equal(t, 3, deployment.countIn(s.guarded.must(t, s.path(deployment), patch(asMerge, `{"spec":{"replicas":3}}`))))
	s.guarded.must(t, s.path(deployment), put(asJSON, scale("")).onScale())
	assert.Equal(t, 0, s.count(t, deployment), "a Scale with no count asks for 0")
}

func TestAnAutoscalersClaimComesBeforeAManagers(t *testing.T) {
	s := newScene(t)
	s.autoscale(t, deployment)
	s.startRoute(t, "{view: asked, "+keepForManagers+"}")
	s.guarded.must(t, deployment.collection(s.namespace), post(withApp("app:1", requesting(`"100m"`))))
	s.admin.must(t, s.path(deployment), patch(asMerge, `{"spec":{"replicas":5}}`).onScale().by("kubectl"))
	s.admin.must(t, s.path(deployment), patchApp(requesting(`"300m"`)).by("pod_nanny"))

	shown := s.guarded.must(t, s.path(deployment), put(asJSON, strings.Replace(withApp("app:1", requesting(`"100m"`)), `"replicas":2`, `"replicas":3`, 1)))

	assertShown(t, shown, 3)
	assert.Equal(t, "300m", cpuOf(shown))
	assert.Equal(t, scaled, s.count(t, deployment))
}
