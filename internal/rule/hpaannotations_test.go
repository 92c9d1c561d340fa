package rule

import (
	"cmp"
	"testing"

	"github.com/stretchr/testify/assert"

	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/pkg/rewrite"
)

func TestHPAAnnotations(t *testing.T) {
	const (
		source  = `{"metadata":{"annotations":{"metric":"of shop","other":"1"}},"spec":{"scaleTargetRef":{"name":"shop"}}}`
		spec    = `"spec":{"scaleTargetRef":{"name":"shop-primary"}}`
		derived = `"metadata":{"annotations":{"metric":"of shop-primary"}}`
	)
	both := map[string]string{"web": source, "web-primary": `{"metadata":{"resourceVersion":"7","annotations":{"metric":"of shop-primary"}},` + spec + `}`}
	for name, c := range map[string]struct {
		scene
		want      string // empty for no change
		leftAlone bool
		problem   finding.ProblemKind
	}{
		"a create":                    {scene: scene{creates: true, body: `{` + spec + `}`, objects: live(source)}, want: `{` + spec + `,` + derived + `}`},
		"a create that has them":      {scene: scene{creates: true, body: `{` + spec + `,` + derived + `}`, objects: live(source)}, leftAlone: true},
		"an apply that creates":       {scene: scene{contentType: asApply, body: `{` + spec + `}`, objects: live(source)}, want: `{` + spec + `,` + derived + `}`},
		"a patch that removes one":    {scene: scene{contentType: asMerge, body: `{"metadata":{"annotations":{"metric":null}}}`, objects: both}, want: `{"metadata":{"annotations":{"metric":"of shop-primary"},"resourceVersion":"7"}}`},
		"a patch that leaves them":    {scene: scene{contentType: asMerge, body: `{}`, objects: both}, want: `{` + pin + `}`},
		"a patch of no HPA":           {scene: scene{contentType: asMerge, body: `{}`, objects: live(source)}},
		"another suffix":              {scene: scene{name: "web-canary", creates: true, body: `{` + spec + `}`, objects: both}},
		"a name that is a path":       {scene: scene{name: "../web-primary", creates: true, body: `{` + spec + `}`, objects: map[string]string{"../web": source}}},
		"its scale":                   {scene: scene{resource: rewrite.Resource{GroupVersionResource: hpas.GroupVersionResource, Scale: true}, body: `{}`}},
		"no source":                   {scene: scene{creates: true, body: `{` + spec + `}`}, problem: finding.RuleFailed},
		"a source that it can't read": {scene: scene{creates: true, body: `{` + spec + `}`, objects: live(forbidden)}, problem: finding.MissingPermission},
	} {
		t.Run(name, func(t *testing.T) {
			c.route = `hpaAnnotations: [{suffix: -primary, keys: [metric], retarget: ["of {target}"]}]`
			c.resource, c.name = cmp.Or(c.resource, hpas), cmp.Or(c.name, "web-primary")
			w, p := c.plan(t)
			assert.Equal(t, c.want, string(p.Body))
			assert.Equal(t, c.leftAlone, p.Decision.LeftFieldsAlone)
			if c.problem == "" {
				assert.Empty(t, problems(w, p))
			} else {
				assert.Contains(t, problems(w, p), c.problem)
			}
		})
	}
}
