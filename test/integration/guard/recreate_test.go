package guard

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"replicaguard.io/replicaguard/internal/finding"
)

// creates returns each way to make the workload, by the path that it is sent to.
func (s *scene) creates(t *testing.T, k kind, count string) map[string]func(client) reply {
	ways := map[string]func(client) reply{
		"apply": func(c client) reply { return c.must(t, s.path(k), apply(k.manifest(count))) },
	}
	encodings := []string{asJSON}
	if k.name == "Deployment" {
		encodings = s.encodings()
	}
	for _, encoding := range encodings {
		create := request{method: http.MethodPost, contentType: encoding, body: encode(t, encoding, k.manifest(count))}
		ways[encoding] = func(c client) reply { return c.must(t, k.collection(s.namespace), create) }
	}
	return ways
}

func TestAWorkloadThatIsMadeAgainStartsAtItsCount(t *testing.T) {
	s := newScene(t)
	kinds := []kind{deployment, statefulSet, s.define(t, s.widget(), widgetSchema)}
	for _, k := range kinds {
		s.autoscale(t, k)
	}
	s.start(t)
	for _, k := range kinds {
		for _, count := range []string{"", "2"} {
			for name, create := range s.creates(t, k, count) {
				about := fmt.Sprint(k.name, name, count)
				s.reset(t, k, 8)
				s.guarded.must(t, s.path(k), remove.with("propagationPolicy=Background"))
				require.Less(t, k.countIn(create(s.direct)), 8, "the control: %s", about)
				control := s.stored(t, k)
				s.delete(t, k)

				assert.Equal(t, 8, k.countIn(create(s.guarded)), about)
				assert.Equal(t, k.apartFromCount(control), k.apartFromCount(s.stored(t, k)), about)
			}
		}
	}
	assert.Contains(t, s.proxy.Log(), `"write":"create","autoscaler":"HorizontalPodAutoscaler/deployments","outcome":"kept"`)
	assert.Empty(t, s.status(t).Problems)
}

func TestTheCountAtWhichAWorkloadStarts(t *testing.T) {
	s := newScene(t)
	s.start(t, "--mode", "enforce")
	for name, c := range map[string]struct {
		deletedAt, desired int
		bounds, stated     string
		want               int
	}{
		"a first create":                   {stated: "2", want: 2},
		"a first create with a minimum":    {bounds: `"minReplicas":3`, want: 1},
		"what the HPA wants":               {desired: 6, want: 6},
		"what it had, whatever the HPA is": {deletedAt: 8, desired: 6, want: 8},
		"a new maximum":                    {deletedAt: 8, bounds: `"maxReplicas":4`, want: 4},
		"a new minimum":                    {desired: 2, bounds: `"minReplicas":3`, want: 3},
		"a create that states 0":           {deletedAt: 8, desired: 6, stated: "0", want: 0},
	} {
		own := sceneOn(t, s.cluster)
		own.proxy = s.proxy
		operator := own.through(t, own.account)
		operator.must(t, hpaKind.collection(own.namespace), post(hpa("web", "apps/v1", "Deployment", "web")))
		if c.deletedAt > 0 {
			own.reset(t, deployment, c.deletedAt)
			operator.must(t, own.path(deployment), remove.with("propagationPolicy=Background"))
		}
		operator.must(t, own.hpaPath("web"), patch(asMerge, `{"spec":{`+c.bounds+`}}`))
		operator.must(t, own.hpaPath("web")+"/status", patch(asMerge, fmt.Sprintf(`{"status":{"desiredReplicas":%d}}`, c.desired)))

		other := strings.Replace(deployment.manifest(c.stated), `"web"`, `"other"`, 1)
		assert.Less(t, deployment.countIn(operator.must(t, deployment.collection(own.namespace), post(other))), 3, name)
		assert.Equal(t, c.want, deployment.countIn(own.creates(t, deployment, c.stated)[asJSON](operator)), name)
	}
}

func TestACreateLandsEvenIfItsOldCountIsRefused(t *testing.T) {
	s := newScene(t)
	widget := s.define(t, s.widget(), strings.Replace(widgetSchema, "100000", "4", 1))
	s.autoscale(t, widget)
	s.admin.must(t, s.hpaPath("widgets")+"/status", patch(asMerge, `{"status":{"desiredReplicas":6}}`))
	s.start(t)

	assert.Equal(t, 2, widget.countIn(s.guarded.must(t, widget.collection(s.namespace), post(widget.manifest("2")))))
	s.awaitProblem(t, finding.RuleFailed, "with the 6 replicas that it had")
}
