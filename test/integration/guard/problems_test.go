package guard

import (
	"context"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"replicaguard.io/replicaguard/internal/evidence"
	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/test/cluster"
)

func (s *scene) verdictOn(t require.TestingT, account *cluster.Account) evidence.Operator {
	for _, operator := range s.status(t).Operators {
		if operator.Caller == account.String() {
			return operator
		}
	}
	return evidence.Operator{}
}

func TestARevokedRightDoesWhatTheProblemSays(t *testing.T) {
	s := scaledScene(t, newScene(t))
	var refusesWatch, refusesList atomic.Bool
	var cut atomic.Pointer[context.CancelFunc]
	s.startBehind(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if strings.HasSuffix(r.URL.Path, hpaKind.Resource) {
			watches := r.URL.Query().Has("watch")
			if watches && refusesWatch.Load() || !watches && refusesList.Load() {
				refuse(w, http.StatusForbidden)
				return
			}
			if watches {
				ctx, cancel := context.WithCancel(r.Context())
				defer cancel()
				cut.Store(&cancel)
				r = r.WithContext(ctx)
			}
		}
		server.ServeHTTP(w, r)
	})
	eventually(t, func(t *assert.CollectT) { assert.NotNil(t, cut.Load()) })
	s.guarded.must(t, s.path(deployment), put(asJSON, deployment.manifest("2")))

	// The server checks a right when a watch starts, so the old one must end.
	refusesWatch.Store(true)
	(*cut.Load())()
	s.awaitProblem(t, finding.MissingPermission, "lists them every")
	assert.Equal(t, scaled, s.wouldStore(t, deployment, 2))

	refusesList.Store(true)
	s.awaitProblem(t, finding.MissingPermission, "cannot guard their targets")
	assert.Equal(t, 2, s.wouldStore(t, deployment, 2))
	assert.NotContains(t, s.proxy.Log(), "autoscaler gone")

	refusesWatch.Store(false)
	refusesList.Store(false)
	s.awaitNoProblem(t, finding.MissingPermission)
	assert.Equal(t, scaled, s.wouldStore(t, deployment, 2))
}

func TestAMissingRightBearsOnItsCallerAndEndsWhenItIsGranted(t *testing.T) {
	s := scaledScene(t, newScene(t))
	s.start(t, "--mode", "enforce")
	s.guarded.must(t, s.path(deployment), put(asJSON, deployment.manifest("2")))
	s.guarded.must(t, s.path(deployment), patch(asMerge, `{"spec":{"paused":true}}`))
	require.Equal(t, evidence.SafeToRemove, s.verdictOn(t, s.account).Verdict)

	blind := s.newAccount(t, "blind", cluster.Rule("apps", "deployments", "update"))
	s.through(t, blind).must(t, s.path(deployment), put(asJSON, deployment.manifest("5")))
	s.awaitProblem(t, finding.MissingPermission, "may write deployments but not read them")
	assert.Equal(t, evidence.SafeToRemove, s.verdictOn(t, s.account).Verdict)
	assert.Equal(t, evidence.TooEarly, s.verdictOn(t, blind).Verdict)

	require.NoError(t, s.cluster.Grant(t.Context(), blind, s.namespace, cluster.Rule("apps", "deployments", "get")))
	s.awaitNoProblem(t, finding.MissingPermission)
}

func TestAProblemWithAWorkloadEndsWithItsCause(t *testing.T) {
	rival := func(t *testing.T, s *scene) {
		s.admin.must(t, hpaKind.collection(s.namespace), post(hpa("rival", "apps/v1", "Deployment", "web")))
	}
	for name, c := range map[string]struct {
		kind        finding.ProblemKind
		cause, cure func(*testing.T, *scene)
	}{
		"the workload is deleted": {finding.SeveralAutoscalers, rival, func(t *testing.T, s *scene) { s.delete(t, deployment) }},
		"the rival is deleted":    {finding.SeveralAutoscalers, rival, func(t *testing.T, s *scene) { s.admin.must(t, s.hpaPath("rival"), remove) }},
		"the annotation is corrected": {
			finding.BadAnnotation, func(t *testing.T, s *scene) { s.annotateMode(t, "off") }, func(t *testing.T, s *scene) { s.annotateMode(t, "pass") },
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := scaledScene(t, newScene(t))
			c.cause(t, s)
			s.start(t)
			s.guarded.must(t, s.path(deployment), put(asJSON, deployment.manifest("2")))
			require.NotEmpty(t, s.problems(t, c.kind))
			c.cure(t, s)
			s.awaitNoProblem(t, c.kind)
		})
	}
}

func (s *scene) annotateMode(t *testing.T, mode string) {
	s.admin.must(t, s.hpaPath("deployments"), patch(asMerge, `{"metadata":{"annotations":{"replicaguard.io/mode":"`+mode+`"}}}`))
}

func TestStatusGivesTheModeInForce(t *testing.T) {
	s := scaledScene(t, newScene(t))
	file := s.startRoute(t, `{}`)
	s.guarded.must(t, s.path(deployment), put(asJSON, deployment.manifest("2")))
	awaitMode := func(want string) {
		t.Helper()
		eventually(t, func(t *assert.CollectT) { assert.Equal(t, want, s.status(t).Workloads[0].Mode) })
	}
	awaitMode("enforce")

	s.annotateMode(t, "pass")
	awaitMode("pass")
	assert.Equal(t, 2, s.wouldStore(t, deployment, 2))

	s.annotateMode(t, "")
	awaitMode("enforce")
	writePolicy(t, file, `{mode: audit}`)
	awaitMode("audit")
}

func TestAnOperatorGuardedByKeepAloneBecomesSafeToRemove(t *testing.T) {
	s := newScene(t)
	s.startRoute(t, keepOnDeployments)
	s.reset(t, deployment, 2)
	overwrite := put(asJSON, deployment.manifest("2"))
	s.guarded.must(t, s.path(deployment), overwrite)
	assert.Equal(t, evidence.TooEarly, s.verdictOn(t, s.account).Verdict, "there was nothing to drop")

	s.admin.must(t, s.path(deployment), rolloutRestart)
	s.guarded.must(t, s.path(deployment), overwrite)
	assert.Equal(t, evidence.StillNeeded, s.verdictOn(t, s.account).Verdict)

	s.guarded.must(t, s.path(deployment), put(asJSON, s.stored(t, deployment).body))
	verdict := s.verdictOn(t, s.account)
	assert.Equal(t, evidence.SafeToRemove, verdict.Verdict)
	assert.Contains(t, verdict.Evidence, "1 write to 1 workload left other managers' fields alone")

	s.guarded.must(t, s.path(deployment), overwrite)
	assert.Equal(t, evidence.StillNeeded, s.verdictOn(t, s.account).Verdict)
}
