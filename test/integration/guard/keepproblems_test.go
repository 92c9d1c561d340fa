package guard

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"replicaguard.io/replicaguard/internal/evidence"
	"replicaguard.io/replicaguard/internal/finding"
)

func TestTheServersVerdictStandsUnderManagers(t *testing.T) {
	s := newScene(t)
	s.startRoute(t, "{"+keepForManagers+"}")
	s.direct.must(t, deployment.collection(s.namespace), post(withApp("app:1", requesting(`"100m"`))))
	s.admin.must(t, s.path(deployment), patchApp(requesting(`"300m"`)).by("pod_nanny"))
	for _, write := range []request{put(asJSON, withApp("app:1", requesting(`"-1"`))), patchApp(requesting(`"much"`)), apply(withApp("app:1", requesting(`"-1"`))).forced()} {
		want, got := s.direct.send(t, s.path(deployment), write), s.guarded.send(t, s.path(deployment), write)
		require.False(t, want.ok())
		assert.JSONEq(t, want.body, got.body)
	}
	assert.Equal(t, http.StatusUnprocessableEntity, s.guarded.send(t, s.path(deployment), apply(withApp("app:1", requesting(`"-1"`)))).code)

	t.Log("a kept value can make a valid write invalid")
	limited := put(asJSON, withApp("app:1", `"resources":{"requests":{"cpu":"100m"},"limits":{"cpu":"200m"}}`))
	assert.Equal(t, http.StatusServiceUnavailable, s.guarded.send(t, s.path(deployment), limited).code)
	s.awaitProblem(t, finding.WriteRefused, resourcesPointer+" (for pod_nanny). Have that manager")
}

func TestNoKeepRuleFailsInSilence(t *testing.T) {
	own := put(asJSON, withApp("app:1", requesting(`"100m"`)))
	for name, c := range map[string]struct {
		then    request
		kind    finding.ProblemKind
		problem string
	}{
		"managedFields are cleared": {patch(asMerge, `{"metadata":{"managedFields":[{}]}}`), finding.RuleFailed, "has no managedFields"},
		"they are reassigned":       {patch(asJSONPatch, `[{"op":"replace","path":"/metadata/managedFields/1/manager","value":"gitops"}]`), finding.RuleFailed, resourcesPointer + ": the write undid a change"},
		"they are merged":           {patch(asJSONPatch, `[{"op":"replace","path":"/metadata/managedFields/1/manager","value":"ancient-changes"}]`), finding.RuleFailed, "does not say who set it"},
		"the operator loops":        {patch(asMerge, `{}`), finding.Stuck, "differ only in " + resourcesPointer + " (for pod_nanny)"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.startRoute(t, "{"+keepForManagers+"}")
			eventually(t, func(ct *assert.CollectT) {
				s.delete(ct, deployment)
				s.guarded.must(ct, deployment.collection(s.namespace), post(own.body))
				s.admin.must(ct, s.path(deployment), patchApp(requesting(`"300m"`)).by("pod_nanny"))
				s.admin.must(ct, s.path(deployment), c.then)
				for i := 0; i == 0 || i < 10 && c.kind == finding.Stuck; i++ {
					s.guarded.must(ct, s.path(deployment), own)
				}
				assert.Contains(ct, s.problems(ct, c.kind), c.problem)
			})
		})
	}
}

func TestWhatTheSystemPutsBackIsNoEvidence(t *testing.T) {
	s := newScene(t)
	s.startRoute(t, keepOnDeployments)
	s.reset(t, deployment, 2)
	s.admin.must(t, s.path(deployment), patch(asMerge, `{"metadata":{"annotations":{"deployment.kubernetes.io/revision":"1"}}}`).by("kube-controller-manager"))
	stored := s.guarded.must(t, s.path(deployment), put(asJSON, deployment.manifest("2")))
	assert.Equal(t, "1", stored.text("metadata", "annotations", "deployment.kubernetes.io/revision"))
	assert.Equal(t, evidence.TooEarly, s.verdictOn(t, s.account).Verdict)

	s.admin.must(t, s.path(deployment), patch(asMerge, `{"metadata":{"annotations":{"tool/a":"1"}}}`))
	s.guarded.must(t, s.path(deployment), put(asJSON, withMetadata(deployment.manifest("2"), `"annotations":{"tool/a":"1"}`)))
	assert.Equal(t, evidence.SafeToRemove, s.verdictOn(t, s.account).Verdict)
}
