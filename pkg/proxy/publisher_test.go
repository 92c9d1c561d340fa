package proxy

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/internal/policy"
	"replicaguard.io/replicaguard/internal/rule"
	"replicaguard.io/replicaguard/pkg/ownership"
	"replicaguard.io/replicaguard/pkg/rewrite"
)

func TestAProgramsOwnReporterIsToldWhenARecheckResolvesAProblem(t *testing.T) {
	s := newScene(t, "")
	// No autoscaler targets this workload, so nothing can be stuck on its count.
	gone := &write{Write: rule.Write{
		Resource:  rewrite.Resource{GroupVersionResource: policy.Deployments.WithVersion("v1")},
		Namespace: "shop", Name: "gone",
	}}
	s.guard.publisher.publish(gone, Problem{Kind: finding.Stuck, Subject: "gone", Object: gone.Object()})

	assert.True(t, s.guard.publisher.reporter.OpenProblems().IsOpen(finding.Stuck, "gone"))
	isResolved := func() bool {
		return slices.Contains(reported[Resolved](s), Resolved{Kind: finding.Stuck, Subject: "gone"})
	}
	require.Eventually(t, isResolved, time.Minute, 10*time.Millisecond)
	assert.False(t, s.guard.publisher.reporter.OpenProblems().IsOpen(finding.Stuck, "gone"))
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
		problem := recheck{Problem: Problem{Kind: finding.Stuck}, write: earlier}
		assert.Equal(t, c.want, problem.isResolvedBySettings(now), name)
	}
}
