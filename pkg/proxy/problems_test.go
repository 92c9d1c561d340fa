package proxy

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/internal/policy"
	"replicaguard.io/replicaguard/internal/rule"
	"replicaguard.io/replicaguard/pkg/ownership"
	"replicaguard.io/replicaguard/pkg/rewrite"
)

func TestAProblemIsRecheckedLessOftenWithAgeAndThenDropped(t *testing.T) {
	ps := problems{reporter: discard{}, open: map[Resolved]*openProblem{}}
	ps.publish(&write{}, Problem{Kind: finding.RuleFailed, Subject: "a"})
	start := time.Now()
	for _, c := range []struct {
		age time.Duration
		due bool
	}{
		{0, false}, {40 * time.Second, true}, {49 * time.Second, false}, {51 * time.Second, true},
		{30 * time.Minute, true}, {32 * time.Minute, true}, {2 * time.Hour, false},
	} {
		assert.Equal(t, c.due, ps.nextDue(start.Add(c.age)) != nil, c.age)
	}
	assert.Empty(t, ps.open)
}

func TestWhichSettingsResolveAStuckCaller(t *testing.T) {
	for name, c := range map[string]struct {
		asked  int64
		change func(*write)
		want   bool
	}{
		"none":                   {2, func(*write) {}, false},
		"audit mode":             {2, func(w *write) { w.Route.Mode = policy.Audit }, true},
		"no autoscaler":          {2, func(w *write) { w.Claim = nil }, true},
		"the view":               {2, func(w *write) { w.Route.View = policy.ViewAuto }, true},
		"the view cannot show 0": {0, func(w *write) { w.Route.View = policy.ViewAuto }, false},
	} {
		earlier := &write{keptFrom: &c.asked, Write: rule.Write{
			Route:        Route{Mode: policy.Enforce, View: policy.ViewLive},
			Resource:     rewrite.Resource{GroupVersionResource: policy.Deployments.WithVersion("v1")},
			ReplicasPath: []string{"spec", "replicas"}, Claim: &ownership.Claim{},
		}}
		now := earlier.detached()
		c.change(now)
		problem := openProblem{Problem: Problem{Kind: finding.Stuck}, write: earlier}
		assert.Equal(t, c.want, problem.isResolvedBySettings(now), name)
	}
}
