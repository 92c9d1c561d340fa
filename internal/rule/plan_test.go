package rule

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/pkg/ownership"
	"replicaguard.io/replicaguard/pkg/rewrite"
)

// faulty returns a rule that changes the write and the decision, and then fails.
func faulty(fail func(*draft) error) *rule {
	run := func(_ *Write, _ Reads, d *draft) error {
		d.Decision.Outcome = "spoiled"
		d.edit.SetText("spoiled", "spec", "replicas")
		d.keptFor("/spoiled", "spoiler")
		return fail(d)
	}
	return &rule{applies: func(*Write) bool { return true }, needs: needsNothing, run: run}
}

func TestAFailedRuleUndoesNoOtherRulesResult(t *testing.T) {
	s := scene{route: keepAnnotations, autoscaler: anHPA, contentType: asJSON, body: `{"spec":{"replicas":2,"paused":true}}`, objects: live(annotatedJSON)}
	_, want := s.plan(t)
	sound := rules
	t.Cleanup(func() { rules = sound })
	for name, fail := range map[string]func(*draft) error{
		"an error":                        func(*draft) error { return errors.New("it broke") },
		"a change that cannot be encoded": func(d *draft) error { d.edit.SetText("x", "spec", "paused", "inside"); return nil },
	} {
		for position := range len(sound) + 1 {
			rules = slices.Insert(slices.Clone(sound), position, faulty(fail))
			w, got := s.plan(t)
			assert.Equal(t, want.Result, got.Result, name)
			assert.Equal(t, want.Decision, got.Decision, name)
			assert.NoError(t, got.Blocked, name)
			assert.Contains(t, problems(w, got), finding.RuleFailed, name)
		}
	}
}

func TestFailures(t *testing.T) {
	const two, listDirective = `{"spec":{"replicas":2}}`, `{"spec":{"$deleteFromPrimitiveList/replicas":1}}`
	unreadable := live(strings.Replace(annotatedJSON, `"f:metadata"`, `"k:{"`, 1))
	for name, c := range map[string]struct {
		scene
		outcome finding.Outcome
		blocked bool
		problem finding.ProblemKind
	}{
		"unreadable managedFields cost no count": {scene{route: keepAnnotations, body: two, objects: unreadable}, finding.Kept, false, finding.RuleFailed},
		"nor in an apply":                        {scene{contentType: asApply, body: `{}`, objects: unreadable}, finding.Kept, false, finding.RuleFailed},
		"a missing permission blocks nothing":    {scene{body: two, objects: live(forbidden)}, finding.Unguarded, false, finding.MissingPermission},
		"a body that is not understood goes on":  {scene{body: `{`}, finding.Unguarded, false, finding.RuleFailed},
		"a missing workload is no problem":       {scene{body: two}, finding.Unguarded, false, ""},
		"a missing scale blocks":                 {scene{body: two, resource: scales}, finding.Unguarded, true, ""},
		"a reset that cannot be undone blocks":   {scene{contentType: asStrategic, body: listDirective, objects: live(liveJSON)}, finding.Unguarded, true, ""},
		"but not in audit mode":                  {scene{route: "mode: audit", contentType: asStrategic, body: listDirective, objects: live(liveJSON)}, finding.Unguarded, false, finding.RuleFailed},
	} {
		t.Run(name, func(t *testing.T) {
			c.autoscaler = anHPA
			w, p := c.plan(t)
			assert.Equal(t, c.outcome, p.Decision.Outcome)
			assert.Equal(t, c.blocked, p.Blocked != nil)
			if c.problem == "" {
				assert.Empty(t, problems(w, p))
			} else {
				assert.Len(t, problems(w, p), 1)
				assert.Contains(t, problems(w, p), c.problem)
			}
		})
	}
}

func TestABodyThatIsTooComplexBlocks(t *testing.T) {
	_, p := scene{route: keepAnnotations, contentType: asMerge, body: strings.Repeat(`{"a":`, 300) + "1" + strings.Repeat("}", 300), objects: live(annotatedJSON)}.plan(t)
	assert.ErrorIs(t, p.Blocked, rewrite.ErrTooComplex)
}

func TestRulesThatNeedTheSameObjectShareARead(t *testing.T) {
	w, _ := scene{route: keepAnnotations, autoscaler: anHPA, body: `{}`}.plan(t)
	assert.Equal(t, []Read{{Name: "web"}}, Needs(w))
}

func TestTheAnnotationOverridesTheRoutesMode(t *testing.T) {
	for _, c := range []struct {
		route, annotation      string
		changed, reported, bad bool
	}{
		{"enforce", "", true, true, false},
		{"enforce", "audit", false, true, false},
		{"enforce", "pass", false, false, false},
		{"pass", "enforce", true, true, false},
		{"pass", "off", false, false, true},
		{"enforce", "off", true, true, true},
	} {
		w, p := scene{route: "mode: " + c.route, autoscaler: &ownership.Autoscaler{Mode: c.annotation}, body: `{}`, objects: live(liveJSON)}.plan(t)
		_, reported := p.Findings(w)[0].(finding.Decision)
		assert.Equal(t, c.changed, p.Body != nil, "%+v", c)
		assert.Equal(t, c.reported, reported, "%+v", c)
		assert.Equal(t, c.bad, problems(w, p)[finding.BadAnnotation] != "", "%+v", c)
	}
}
