package rule

import (
	"cmp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/pkg/ownership"
	"replicaguard.io/replicaguard/pkg/rewrite"
)

func heldBy(managers ...string) string {
	for i, manager := range managers {
		managers[i] = `{"manager":"` + manager + `","operation":"Apply","fieldsV1":{"f:spec":{"f:replicas":{}}}}`
	}
	return strings.Replace(liveJSON, `"name"`, `"managedFields":[`+strings.Join(managers, ",")+`],"name"`, 1)
}

func TestCount(t *testing.T) {
	const two, five = `{"spec":{"replicas":2}}`, `{"spec":{"replicas":5},` + pin + `}`
	atZero := strings.Replace(liveJSON, `"replicas":5`, `"replicas":0`, 1)
	for name, c := range map[string]struct {
		contentType, body, live, route string
		resource                       rewrite.Resource
		claimsZero                     bool

		outcome     finding.Outcome
		want        string // empty for no change
		dryRunFirst bool
	}{
		"a PUT is preserved":                   {contentType: asJSON, body: two, outcome: finding.Kept, want: five},
		"an equal count is pinned":             {contentType: asJSON, body: `{"spec":{"replicas":5}}`, outcome: finding.Same, want: five},
		"a patch is stripped":                  {contentType: asMerge, body: two, outcome: finding.Kept, want: `{"spec":{}}`},
		"another field needs no read":          {contentType: asMerge, body: `{"spec":{"paused":null}}`, live: forbidden, outcome: finding.LeftAlone},
		"an apply is stripped":                 {contentType: asApply, body: two, live: heldBy("hpa"), outcome: finding.Kept, want: `{}`},
		"its holder's apply is preserved":      {contentType: asApply, body: two, live: heldBy("operator"), outcome: finding.Kept, want: five},
		"its holder may not give it up":        {contentType: asApply, body: `{"spec":{}}`, live: heldBy("operator"), outcome: finding.Kept, want: five},
		"a co-holder changes nothing":          {contentType: asApply, body: `{"spec":{}}`, live: heldBy("operator", "hpa"), outcome: finding.Same, want: five},
		"another's apply leaves it out":        {contentType: asApply, body: `{"spec":{}}`, live: heldBy("hpa"), outcome: finding.LeftAlone},
		"an apply to a scale is preserved":     {contentType: asApply, body: two, resource: scales, outcome: finding.Kept, want: five},
		"a scale with no count asks for 0":     {contentType: asJSON, body: `{"spec":{}}`, resource: scales, outcome: finding.ToZero},
		"0 passes":                             {contentType: asJSON, body: `{"spec":{"replicas":0}}`, outcome: finding.ToZero},
		"0 is the autoscaler's if so set":      {contentType: asJSON, body: `{"spec":{"replicas":0}}`, route: "zero: autoscaler", outcome: finding.Kept, want: five},
		"the way back from 0 passes":           {contentType: asMerge, body: two, live: atZero, outcome: finding.FromZero},
		"a claimed 0 stays":                    {contentType: asMerge, body: two, live: atZero, claimsZero: true, outcome: finding.Kept, want: `{"spec":{}}`},
		"a custom resource is dry-run":         {contentType: asMerge, body: two, resource: widgets, outcome: finding.Kept, want: `{"spec":{}}`, dryRunFirst: true},
		"a doubtful count is dry-run":          {contentType: asJSON, body: `{"spec":{"replicas":-1}}`, outcome: finding.Kept, want: five, dryRunFirst: true},
		"audit mode changes nothing":           {contentType: asJSON, body: two, route: "mode: audit", outcome: finding.Kept},
		"no live count leaves nothing to keep": {contentType: asJSON, body: two, live: `{` + pin + `}`, resource: widgets, outcome: finding.Unguarded},
	} {
		t.Run(name, func(t *testing.T) {
			w, p := scene{
				route: c.route, resource: c.resource, autoscaler: &ownership.Autoscaler{ClaimsZero: c.claimsZero},
				contentType: c.contentType, body: c.body, objects: live(cmp.Or(c.live, liveJSON)),
			}.plan(t)
			assert.Equal(t, c.outcome, p.Decision.Outcome)
			assert.Equal(t, c.want, string(p.Body))
			assert.Equal(t, c.dryRunFirst, p.DryRunFirst)
			assert.NoError(t, p.Blocked)
			assert.Empty(t, problems(w, p))
		})
	}
}

func TestWriteBack(t *testing.T) {
	const route = `writeBack: [{owner: Shop.example.com, names: [web], path: /spec/size}]`
	for name, c := range map[string]struct {
		change func(*scene)
		want   int
	}{
		"a kept count":     {func(*scene) {}, 1},
		"an equal count":   {func(s *scene) { s.body = `{"spec":{"replicas":5}}` }, 0},
		"a dry run":        {func(s *scene) { s.dryRun = true }, 0},
		"audit mode":       {func(s *scene) { s.route += ", mode: audit" }, 0},
		"another workload": {func(s *scene) { s.name, s.objects = "db", map[string]string{"db": liveJSON} }, 0},
		"a kept 0": {func(s *scene) {
			s.route, s.objects = s.route+", zero: autoscaler", live(`{`+pin+`,"spec":{"replicas":0}}`)
		}, 0},
	} {
		s := scene{route: route, autoscaler: anHPA, contentType: asJSON, body: `{"spec":{"replicas":2}}`, objects: live(liveJSON)}
		c.change(&s)
		_, p := s.plan(t)
		assert.Len(t, p.WriteBacks, c.want, name)
	}
}
