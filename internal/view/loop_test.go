package view

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"

	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/internal/policy"
	"replicaguard.io/replicaguard/internal/rule"
	"replicaguard.io/replicaguard/pkg/ownership"
	"replicaguard.io/replicaguard/pkg/rewrite"
)

// autoscaledWrite is one under default settings.
func autoscaledWrite() *rule.Write {
	route, _ := new(policy.Policy).Match("ops/operator", "shop")
	return &rule.Write{
		Caller: "ops/operator", Route: route, Namespace: "shop", Name: "web", ReplicasPath: specReplicas, Claim: &ownership.Claim{},
		Resource: rewrite.Resource{GroupVersionResource: appsv1.SchemeGroupVersion.WithResource("deployments")},
	}
}

// corrected is a write of 2 where 5 is kept. Each finds a new version.
type corrected struct {
	observation
	image, ready int
}

func backOff(write int) time.Duration {
	return min(5*time.Millisecond<<min(write, 20), 1000*time.Second)
}

func every(pause time.Duration) func(int) time.Duration {
	return func(int) time.Duration { return pause }
}

// run returns after how long the view starts, or -1, and the problem that stands after 40 writes or at that start.
func run(t *testing.T, pause func(write int) time.Duration, vary func(write int, c *corrected)) (time.Duration, finding.Problem) {
	var l loop
	var problem finding.Problem
	first := time.Now()
	for i, now := 0, first; i < 40; i, now = i+1, now.Add(pause(i)) {
		c := corrected{observation: observation{Accepted: &Accepted{Write: autoscaledWrite(), IsStuck: problem.Kind != ""}, at: now}}
		c.Plan.Version = fmt.Sprint(i)
		c.Plan.Decision = finding.Decision{Outcome: finding.Kept, Asked: finding.Asked{Value: 2, Stated: true}, Live: 5}
		if vary != nil {
			vary(i, &c)
		}
		const left = `{"metadata":{"ownerReferences":[{"apiVersion":"example.com/v1","kind":"Shop"}]},"spec":{"image":%d},"status":{"readyReplicas":%d}}`
		var err error
		c.stored, err = rewrite.ParseObject("", rewrite.Resource{}, fmt.Appendf(nil, left, c.image, c.ready))
		require.NoError(t, err)

		starts, f := l.observe(c.observation)
		if starts {
			return now.Sub(first), problem
		} else if f != nil {
			problem, _ = f.(finding.Problem)
		}
	}
	return -1, problem
}

func TestWhenTheViewStarts(t *testing.T) {
	const never = -1
	bursts := func(write int) time.Duration {
		if write%10 == 9 {
			return time.Minute
		}
		return time.Millisecond
	}
	for name, c := range map[string]struct {
		pause func(write int) time.Duration
		vary  func(write int, c *corrected)
		after time.Duration
	}{
		"a hot loop":                 {every(250 * time.Millisecond), nil, 8 * time.Second},
		"backing off":                {backOff, nil, 10235 * time.Millisecond},
		"a timer":                    {every(20 * time.Minute), nil, 40 * time.Minute},
		"a slower timer":             {every(21 * time.Minute), nil, never},
		"one burst":                  {every(100 * time.Millisecond), nil, never},
		"a new template each time":   {every(5 * time.Second), func(i int, c *corrected) { c.image = i }, never},
		"another object each time":   {every(5 * time.Second), func(i int, c *corrected) { c.Plan.Decision.Object.UID = fmt.Sprint(i) }, never},
		"another spec in between":    {every(2 * time.Second), func(i int, c *corrected) { c.image = i % 2 }, 8 * time.Second},
		"pods that come and go":      {bursts, func(i int, c *corrected) { c.ready = 4 + i%2 }, never},
		"a rollout, and then a loop": {every(time.Second), func(i int, c *corrected) { c.ready = min(i, 5) }, 13 * time.Second},
		"a restart before each burst": {bursts, func(i int, c *corrected) {
			c.restarted = c.at.Add(-time.Duration(i%10)*time.Millisecond - time.Second)
		}, never},
		"an echo in between": {every(2 * time.Second), func(i int, c *corrected) {
			if i%2 == 1 {
				c.Plan.Decision.Outcome = finding.Same
			}
		}, 8 * time.Second},
		"a count of 0": {every(5 * time.Second), func(_ int, c *corrected) { c.Plan.Decision.Asked.Value = 0 }, never},
		"no count":     {every(5 * time.Second), func(_ int, c *corrected) { c.Plan.Decision.Asked.Stated = false }, never},
		"audit mode":   {every(5 * time.Second), func(_ int, c *corrected) { c.Plan.Decision.Audit = true }, never},
		"view: live":   {every(5 * time.Second), func(_ int, c *corrected) { c.Write.Route.View = policy.ViewLive }, never},
		"a writeBack rule": {every(5 * time.Second), func(_ int, c *corrected) {
			c.Write.Route.WriteBack = []policy.WriteBack{{Owner: shop}}
			c.Plan.WriteBacks = c.Write.Route.WriteBack
		}, never},
	} {
		after, problem := run(t, c.pause, c.vary)
		assert.Equal(t, c.after, after, name)
		assert.Empty(t, problem.Message, name)
	}
}

func TestWhenACallerIsStuck(t *testing.T) {
	const writeBack = "writeBack: [{owner: Shop.example.com, path: /spec/replicas}]"
	live := func(_ int, c *corrected) { c.Write.Route.View = policy.ViewLive }
	shown := func(_ int, c *corrected) { c.Plan.ShownAfter = 2 }
	statefulSet := func(_ int, c *corrected) { c.Write.Resource.Resource = "statefulsets" }
	leavingAlone := func(when func(write int) bool) func(int, *corrected) {
		return func(i int, c *corrected) {
			if live(i, c); when(i) {
				c.Plan.Decision.Outcome = finding.LeftAlone
			}
		}
	}
	for name, c := range map[string]struct {
		pause   func(write int) time.Duration
		vary    func(write int, c *corrected)
		setting string
	}{
		"a hot loop":                {every(time.Millisecond), live, "view: auto"},
		"a requeue after a second":  {every(time.Second), live, "view: auto"},
		"backing off until silent":  {backOff, live, "view: auto"},
		"a timer with jitter":       {func(i int) time.Duration { return time.Duration(5+i*7%4) * time.Second }, live, ""},
		"writes that change more":   {every(time.Millisecond), func(i int, c *corrected) { live(i, c); c.image = i }, ""},
		"other patches in the loop": {backOff, leavingAlone(func(i int) bool { return i%2 == 1 && i > 20 }), "view: auto"},
		"a fixed operator":          {backOff, leavingAlone(func(i int) bool { return i > 20 }), ""},
		"a StatefulSet in a loop":   {every(time.Millisecond), statefulSet, writeBack},
		"a StatefulSet in rounds":   {every(time.Minute), statefulSet, writeBack},
		"a burst under the view":    {every(time.Millisecond), shown, ""},
		"a timer under the view":    {every(time.Minute), shown, ""},
		"a loop under the view":     {every(time.Second), shown, writeBack},
		"a list before each write":  {every(time.Second), func(_ int, c *corrected) { c.restarted = c.at }, "view: asked"},
	} {
		after, problem := run(t, c.pause, c.vary)
		assert.Negative(t, after, name)
		assert.Equal(t, c.setting, problem.Setting, name)
		assert.Equal(t, c.setting != "", problem.Kind == finding.Stuck, name)
	}
}
