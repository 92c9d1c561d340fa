package scan

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"replicaguard.io/replicaguard/internal/cli/guards"
	"replicaguard.io/replicaguard/internal/evidence"
	"replicaguard.io/replicaguard/internal/policy"
	"replicaguard.io/replicaguard/pkg/ownership"
)

var plugin = Options{Program: "kubectl replicaguard", ClusterFlags: []string{"--context", "my prod"}}

func TestAWriterWithAFixOfItsOwnGetsNoGuard(t *testing.T) {
	for _, test := range []struct {
		writer           ownership.Holder
		owner            string
		ofCount, ofField string
	}{
		{ownership.Holder{Manager: "argocd-controller"}, "", "/spec/replicas under spec.ignoreDifferences", "list rival under"},
		{ownership.Holder{Manager: "kustomize-controller"}, "", "Kustomization's spec.ignore", "Flux Kustomization sets"},
		{ownership.Holder{Manager: "helm-controller"}, "", "spec.driftDetection.ignore", "Flux HelmRelease sets"},
		{ownership.Holder{Manager: "helm"}, "", "Have the chart leave it out", "Helm release sets"},
		{ownership.Holder{Manager: "helm"}, "Shop/main", "install the guard", "install the guard"},
		{ownership.Holder{Manager: "kubectl-client-side-apply"}, "", "edit-last-applied", "A person"},
		{ownership.Holder{Manager: "kubectl", Applies: true}, "", "--server-side", "A person"},
		{ownership.Holder{Manager: "kubectl-edit"}, "Shop/main", "minimum or maximum", "A person"},
		{ownership.Holder{Manager: "helm-operator"}, "", "install the guard", "install the guard"},
	} {
		from := origin{owner: test.owner}
		w := &Workload{State: Fight, culprit: managerWrite{Holder: test.writer}, last: observation{origin: from}}
		f := &FieldFight{Operator: test.writer.Manager, Manager: "rival", origin: from}
		w.advise(plugin)
		f.advise(plugin)
		assert.Contains(t, w.Fix, test.ofCount)
		assert.Contains(t, f.Fix, test.ofField)
		assert.Equal(t, test.ofCount == "install the guard", w.Next != "" || f.Next != "", test.writer)
	}
}

func TestAGuardChangesTheStateAndTheNextCommand(t *testing.T) {
	inv := &inventory{programs: []*program{running("keeper", allow("apps", "deployments", "patch"), allow("example.com", "shops", "watch"))}}
	sidecar := func(state guards.State, change func(*guardedOperator)) *guardedOperator {
		g := &guardedOperator{Row: guards.Row{Namespace: "ops", Name: "keeper", Kind: guards.KindSidecar, Fault: guards.Fault{State: state}}, since: now}
		if change != nil {
			change(g)
		}
		return g
	}
	sawWrite := func(mode policy.Mode) map[evidence.Key]guardedWrite {
		return map[evidence.Key]guardedWrite{webKey: {now, mode}}
	}
	lost := sidecar(guards.Lost, func(g *guardedOperator) { g.Commands = []string{"replicaguard install keeper -n ops --image IMAGE"} })
	const install = "install keeper -n ops --image IMAGE"
	for name, test := range map[string]struct {
		guard        *guardedOperator
		before, want State
		next         string
	}{
		"a guard that came after the reset": {sidecar(guards.Guarded, nil), Fight, Calm, ""},
		"a gateway that did": {sidecar(guards.Guarded, func(g *guardedOperator) {
			g.Kind, g.Name, g.Caller = guards.KindGateway, "serviceaccount/keeper", "ops/keeper"
		}), Fight, Calm, ""},
		"a reset in spite of the guard":   {sidecar(guards.Guarded, func(g *guardedOperator) { g.since = now.Add(-time.Hour) }), Fight, Fight, "check -n ops"},
		"an apply that went through it":   {sidecar(guards.Guarded, func(g *guardedOperator) { g.since, g.writes = now.Add(-time.Hour), sawWrite(policy.Enforce) }), Suspect, Calm, ""},
		"a guard that does not answer":    {sidecar(guards.Unknown, nil), Fight, Fight, "check -n ops"},
		"a paused guard":                  {sidecar(guards.Paused, func(g *guardedOperator) { g.Until = now }), Fight, Fight, "mode keeper -n ops resume"},
		"audit mode for this workload":    {sidecar(guards.Guarded, func(g *guardedOperator) { g.writes = sawWrite(policy.Audit) }), Fight, Fight, "status -n ops"},
		"the guard of another writer":     {sidecar(guards.Guarded, func(g *guardedOperator) { g.Name, g.writes = "other", sawWrite(policy.Enforce) }), Fight, Fight, install},
		"a lost guard":                    {lost, Fight, Fight, install},
		"a lost guard of a calm workload": {lost, Calm, Calm, install},
	} {
		w := &Workload{Namespace: "shop", Group: "apps", resource: "deployments", Name: "web", State: test.before, culprit: managerWrite{updater, now.Add(-time.Minute)}}
		w.last.origin = origin{owner: "Shop/main", ownerKind: schema.GroupKind{Group: "example.com", Kind: "Shop"}}
		w.attribute(inv, guardedOperators{test.guard})
		w.advise(plugin)
		assert.Equal(t, test.want, w.State, name)
		if test.next != "" {
			test.next = "kubectl replicaguard " + test.next + " --context 'my prod'"
		}
		assert.Equal(t, test.next, w.Next, name)
	}
}

func TestAFieldFightOfAGuardedOperatorKeepsItsPolicy(t *testing.T) {
	for kind, want := range map[string]string{guards.KindSidecar: "first add that guard's own rules", guards.KindGateway: "Add the policy's rules to the route"} {
		f := &FieldFight{Operator: "keeper", Remedy: Remedy{Guard: &guards.Row{Kind: kind}}}
		f.advise(plugin)
		assert.Contains(t, f.Fix, want)
		assert.Equal(t, kind == guards.KindSidecar, strings.Contains(f.Next, "--policy policy.yaml"))
	}
}
