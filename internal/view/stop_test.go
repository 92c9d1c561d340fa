package view

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/internal/policy"
	"replicaguard.io/replicaguard/internal/rule"
)

var shop = schema.GroupKind{Group: "example.com", Kind: "Shop"}

func TestStopReason(t *testing.T) {
	writeBackTo := func(kind string) []policy.WriteBack {
		return []policy.WriteBack{{Owner: schema.GroupKind{Group: shop.Group, Kind: kind}}}
	}
	for name, c := range map[string]struct {
		live   int64
		change func(*rule.Write)
		want   finding.ViewReason
	}{
		"a kept count":              {5, func(*rule.Write) {}, ""},
		"audit mode":                {2, func(w *rule.Write) { w.Route.Mode = policy.Audit }, finding.NotEnforced},
		"an autoscaler set to pass": {5, func(w *rule.Write) { w.Claim.Autoscaler.Mode = "pass" }, finding.NotEnforced},
		"view: live":                {2, func(w *rule.Write) { w.Route.View = policy.ViewLive }, finding.ViewLive},
		"other resources":           {5, func(w *rule.Write) { w.Route.ViewResources = []string{"statefulsets.apps"} }, finding.NotNamed},
		"writeBack to its owner":    {5, func(w *rule.Write) { w.Route.WriteBack = writeBackTo("Shop") }, finding.WritesBack},
		"writeBack to another kind": {5, func(w *rule.Write) { w.Route.WriteBack = writeBackTo("Bank") }, ""},
		"no autoscaler":             {5, func(w *rule.Write) { w.Claim = nil }, finding.NoAutoscaler},
		"none, and the same count":  {2, func(w *rule.Write) { w.Claim = nil }, ""},
		"someone's 0":               {0, func(*rule.Write) {}, finding.ZeroRule},
		"the autoscaler's 0":        {0, func(w *rule.Write) { w.Claim.Autoscaler.ClaimsZero = true }, ""},
		"0 under zero: autoscaler":  {0, func(w *rule.Write) { w.Route.Zero = policy.ZeroAutoscaler }, ""},
		"the same image":            {5, func(w *rule.Write) { w.Image = "operator:1" }, ""},
		"another image":             {2, func(w *rule.Write) { w.Image = "operator:2" }, finding.ImageChanged},
		"another image under asked": {5, func(w *rule.Write) { w.Image, w.Route.View = "operator:2", policy.ViewAsked }, ""},
	} {
		w := autoscaledWrite()
		c.change(w)
		state := shownState{count: 2, live: c.live, image: "operator:1", owners: []schema.GroupKind{shop}}
		assert.Equal(t, c.want, stopReason(w, state), name)
	}
}
