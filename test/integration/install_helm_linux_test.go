package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"replicaguard.io/replicaguard/internal/cli/guards"
	"replicaguard.io/replicaguard/test/cluster"
)

// The lists of a chart that the guard adds to.
const (
	chartsPodLists = `
      volumes: [{name: cache, emptyDir: {}}]
      initContainers:
        - name: setup
          image: ` + guardImage + `
          args: [version]
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}`
	chartsContainerLists = `
          env: [{name: LEVEL, value: %s}]
          volumeMounts: [{name: cache, mountPath: /cache}]`
)

// release is a Helm release of the scene's operator.
type release struct {
	*liveScene
	helm, home, chart string
}

func newRelease(t *testing.T, version string) release {
	t.Helper()
	bin, err := cluster.CondaInstall(t.Context(), "helm-"+version, "kubernetes-helm="+version)
	require.NoError(t, err)
	r := release{newLiveScene(t, nil), filepath.Join(bin, "helm"), t.TempDir(), t.TempDir()}
	require.NoError(t, os.Mkdir(filepath.Join(r.chart, "templates"), 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(r.chart, "Chart.yaml"),
		[]byte("{apiVersion: v2, name: operator, version: 1.0.0}"), 0o600))
	return r
}

func (r release) upgrade(manifests string, flags ...string) {
	r.Helper()
	_, deployment, _ := strings.Cut(manifests, "---\n")
	require.NoError(r, os.WriteFile(filepath.Join(r.chart, "templates", "operator.yaml"), []byte(deployment), 0o600))
	args := append([]string{"upgrade", "--install", "shop", r.chart, "-n", r.namespace, "--kubeconfig",
		shared(r).Kubeconfig}, flags...)
	result := runCommand(r, helmCommandOf(r, r.helm, r.home, args...))
	require.Zero(r, result.exit, result.stderr)
}

func TestAGuardLastsThroughHelmUpgrades(t *testing.T) {
	t.Parallel()
	type variant struct{ into, helm, token string }
	const helm3, helm4, noToken = "3.19.0", "4.2.0", "automountServiceAccountToken: false"
	variants := map[string]variant{"template": {intoTemplate, helm4, ""}}
	if shared(t).HasAdmissionPolicies() {
		variants["pods"] = variant{intoPods, helm4, ""}
		variants["pods with no token"] = variant{intoPods, helm3, noToken}
	}
	for name, v := range variants {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRelease(t, v.helm)
			withLists := func(level string) string {
				return operatorManifests(v.token+chartsPodLists, quickOperator+fmt.Sprintf(chartsContainerLists, level))
			}
			noLists := operatorManifests(v.token, quickOperator)
			forceReplace := []string{"--force"}
			if v.helm == helm4 {
				forceReplace = []string{"--force-replace", "--server-side=false"}
			}
			if v.token == noToken {
				// With no token the operator cannot start by itself.
				r.upgrade(strings.Replace(withLists("info"), noToken, "", 1))
			} else {
				r.upgrade(withLists("info"))
			}
			r.onlyPod()
			output := r.install("--into", v.into)
			assert.Equal(t, v.into == intoTemplate, strings.Contains(output, "survives ordinary upgrades"))

			for _, step := range []struct {
				name, manifests string
				flags           []string
				breaksTemplate  bool
			}{
				{"a plain upgrade", withLists("debug"), nil, false},
				{"no lists", noLists, nil, false},
				{"a renamed container", strings.Replace(noLists, "name: manager", "name: renamed", 1), nil, true},
				{"a forced replace", withLists("info"), forceReplace, true},
			} {
				r.upgrade(step.manifests, step.flags...)
				if step.breaksTemplate && v.into == intoTemplate {
					r.onlyPod()
					row := r.row()
					assert.Equal(t, guards.Lost, row.State, step.name)
					assert.Contains(t, row.Cause, "Helm release "+r.namespace+"/shop may have removed it")
					r.exits(0, "install", "operator")
				}
				assert.False(t, r.resets(), step.name)
			}
			assert.Equal(t, guards.Guarded, r.row().State)
		})
	}
}
