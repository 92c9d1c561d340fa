package rule

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"replicaguard.io/replicaguard/internal/asked"
)

func noteFor(count int) string {
	return fmt.Sprintf(`{"for":"deployments.apps/shop/web","by":{"ops/operator":{"replicas":%d}}}`, count)
}

func noted(count int) string {
	return fmt.Sprintf(`"annotations":{%q:%q}`, asked.Key, noteFor(count))
}

var notedJSON = `{"metadata":{"resourceVersion":"7",` + noted(2) + `},"spec":{"replicas":5},"status":{"replicas":5,"readyReplicas":4}}`

func TestAnnotation(t *testing.T) {
	const two, three = `{"spec":{"replicas":2}}`, `{"spec":{"replicas":3}}`
	pinned := func(count int) string { return `"metadata":{` + noted(count) + `,"resourceVersion":"7"}` }
	for name, c := range map[string]struct {
		scene
		want     string // empty for no change
		followUp int64
	}{
		"a create":                    {scene: scene{creates: true, body: two}, want: `{"spec":{"replicas":2},"metadata":{` + noted(2) + `}}`},
		"with no autoscaler":          {scene: scene{body: three}, want: `{"spec":{"replicas":3},` + pinned(3) + `}`},
		"a corrected PUT":             {scene: scene{body: three, autoscaler: anHPA}, want: `{"spec":{"replicas":5},` + pinned(3) + `}`},
		"a PUT with no count":         {scene: scene{body: `{}`}, want: `{` + pinned(2) + `}`},
		"a patch of the same count":   {scene: scene{contentType: asMerge, body: two, autoscaler: anHPA}, want: `{"spec":{}}`},
		"a patch of another field":    {scene: scene{contentType: asMerge, body: `{"spec":{"paused":true}}`, objects: live(forbidden)}},
		"a first apply":               {scene: scene{contentType: asApply, body: three, objects: live(liveJSON)}, want: `{"spec":{"replicas":3},` + pinned(3) + `}`},
		"an apply of a new count":     {scene: scene{contentType: asApply, body: three}, followUp: 3},
		"a scale":                     {scene: scene{contentType: asMerge, body: three, resource: scales}, followUp: 3},
		"a status asks for no count":  {scene: scene{body: `{"spec":{"replicas":3},"status":{"replicas":5,"readyReplicas":4}}`, status: true}, want: `{"spec":{"replicas":3},"status":{"replicas":5,"readyReplicas":4},` + pinned(2) + `}`},
		"an invalid count is no wish": {scene: scene{contentType: asMerge, body: `{"spec":{"replicas":-1}}`}},
		"audit mode":                  {scene: scene{route: "view: asked, mode: audit", body: three}},
		"no view":                     {scene: scene{route: "view: live", body: three}},
	} {
		t.Run(name, func(t *testing.T) {
			if c.route = cmp.Or(c.route, "view: asked"); c.objects == nil {
				c.objects = live(notedJSON)
			}
			w, p := c.plan(t)
			assert.Equal(t, c.want, string(p.Body))
			assert.Equal(t, c.followUp, cmp.Or(p.PendingEntry, &asked.Entry{}).Replicas)
			assert.Empty(t, problems(w, p))
		})
	}
}

func TestWhatTheDefaultViewStores(t *testing.T) {
	const template = `"template":{}`
	surging := strings.Replace(notedJSON, `"replicas":5,"ready`, `"replicas":6,"ready`, 1)
	for name, c := range map[string]struct {
		scene
		// shown is the count in the annotation afterwards.
		shown int64
		omits bool
	}{
		"a corrected PUT":          {scene: scene{body: `{"spec":{"replicas":2}}`, objects: live(liveJSON)}},
		"a corrected scale":        {scene: scene{body: `{"spec":{"replicas":2}}`, objects: live(liveJSON), resource: scales}, shown: 2},
		"a scale that agrees":      {scene: scene{body: `{"spec":{"replicas":5}}`, objects: live(liveJSON), resource: scales}},
		"a later count":            {scene: scene{body: `{"spec":{"replicas":3}}`}, shown: 3},
		"a later count in a surge": {scene: scene{body: `{"spec":{"replicas":4}}`, objects: live(surging)}, shown: 4},
		"a copy of the surge":      {scene: scene{body: `{"spec":{"replicas":3}}`, objects: live(surging)}, shown: 2},
		"a PUT of 0":               {scene: scene{body: `{"spec":{"replicas":0}}`}},
		"a patch of 0":             {scene: scene{body: `{"spec":{"replicas":0}}`, contentType: asMerge}},
		"a PUT with no count":      {scene: scene{body: `{"spec":{` + template + `}}`}, shown: 2, omits: true},
		"an apply with no count":   {scene: scene{body: `{"spec":{` + template + `}}`, contentType: asApply}, shown: 2, omits: true},
		"an apply of a label":      {scene: scene{body: `{"metadata":{"labels":{}}}`, contentType: asApply}, shown: 2},
		"no count under asked":     {scene: scene{body: `{"spec":{` + template + `}}`, route: "view: asked"}, shown: 2},
	} {
		c.autoscaler = anHPA
		if c.objects == nil {
			c.objects = live(notedJSON)
		}
		w, p := c.plan(t)
		assert.Equal(t, c.shown, cmp.Or(p.PendingEntry, &asked.Entry{Replicas: p.ShownAfter}).Replicas, name)
		assert.Equal(t, c.omits, p.OmitsCount, name)
		assert.Empty(t, problems(w, p), name)
	}
}

func TestCounters(t *testing.T) {
	for name, c := range map[string]struct {
		autoscaled   bool
		status, want string
	}{
		"what was shown":          {true, `{"replicas":2,"readyReplicas":1}`, `{"replicas":5,"readyReplicas":4}`},
		"what was shown earlier":  {true, `{"readyReplicas":2}`, `{"readyReplicas":4}`},
		"a counter that it drops": {true, `{"readyReplicas":null}`, `{"readyReplicas":4}`},
		"other fields":            {true, `{"collisionCount":1}`, `{"collisionCount":1}`},
		"while a stop waits":      {false, `{"replicas":2}`, `{"replicas":5}`},
	} {
		s := scene{route: "view: asked", status: true, contentType: asMerge, body: `{"status":` + c.status + `}`, objects: live(notedJSON)}
		if c.autoscaled {
			s.autoscaler = anHPA
		}
		_, p := s.plan(t)
		assert.Equal(t, `{"status":`+c.want+`,`+pin+`}`, string(p.Body), name)
	}
}

func TestOnlyAPlainPutCanDoWithoutTheWholeObject(t *testing.T) {
	for want, scenes := range map[bool][]scene{
		true:  {{route: "view: asked"}},
		false: {{route: "view: asked, " + keepAnnotations}, {route: "view: asked", status: true}, {route: "view: asked", contentType: asMerge}},
	} {
		for _, s := range scenes {
			s.autoscaler, s.body = anHPA, `{}`
			w, _ := s.plan(t)
			assert.Equal(t, want, SummarySuffices(w), "%+v", s)
		}
	}
}
