package evidence

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/internal/policy"
	"replicaguard.io/replicaguard/internal/rule"
	"replicaguard.io/replicaguard/pkg/ownership"
)

const (
	caller = "ops/operator"
	period = time.Hour
)

// world is one operator, one autoscaled Deployment and a clock.
type world struct {
	*Tracker
	clock      time.Time
	name       string
	live       int64
	audit      bool
	autoscaler finding.Autoscaler
}

// readyProxy knows an autoscaler for every workload.
type readyProxy struct{}

func (readyProxy) Ready() error           { return nil }
func (readyProxy) Shown() []finding.Shown { return nil }

func (readyProxy) AutoscalerOf(finding.Object) (finding.Autoscaler, bool) {
	return finding.Autoscaler{}, true
}

func newWorld() *world {
	w := &world{clock: time.Now(), name: "web", live: 2}
	w.autoscaler = finding.Autoscaler{Kind: "HorizontalPodAutoscaler", Name: "web"}
	w.Tracker = w.newTracker()
	w.Observe(finding.Answer{Caller: caller, Routed: true, Verb: "watch", Code: 200})
	return w
}

func (w *world) newTracker() *Tracker {
	tracker := NewTracker("", "", func() *policy.Policy { return &policy.Policy{} }, func() time.Time { return w.clock })
	tracker.Proxy = readyProxy{}
	return tracker
}

func (w *world) wait(d time.Duration) { w.clock = w.clock.Add(d) }

func (w *world) scale(count int64) {
	w.wait(time.Minute)
	w.live, w.autoscaler.LastScale = count, w.clock.Truncate(time.Second)
}

func (w *world) decision(outcome finding.Outcome) finding.Decision {
	w.wait(time.Minute)
	return finding.Decision{
		Caller: caller, Write: "put", Audit: w.audit, Autoscaler: w.autoscaler, Outcome: outcome,
		Object: finding.Object{Group: "apps", Version: "v1", Resource: "deployments", Kind: "Deployment", Namespace: "shop", Name: w.name},
	}
}

// put is a write that states a count.
func (w *world) put(count int64) {
	asked := finding.Asked{Value: count, Stated: true}
	d := w.decision((&rule.Write{Claim: &ownership.Claim{}}).Decide(asked, w.live))
	d.Asked, d.Live = asked, w.live
	w.Observe(d)
	if w.audit || !d.Outcome.Holds() {
		w.live = count
	}
}

// patch is a write that does not name the count.
func (w *world) patch() { w.Observe(w.decision(finding.LeftAlone)) }

// writeBack copies the live count into the workload's owner.
func (w *world) writeBack() {
	kept := w.decision(finding.Kept)
	kept.Live = w.live
	w.Observe(finding.WroteBack{Kept: kept, Owner: "Shop/main"})
}

func (w *world) breakWatch() {
	w.Problems.Add(finding.Problem{Kind: finding.BrokenWatch, Subject: "horizontalpodautoscalers"})
	w.ProblemsChanged()
}

func (w *world) verdict() Operator { return w.Status(period).Operators[0] }

func TestVerdicts(t *testing.T) {
	for name, test := range map[string]struct {
		story    func(*world)
		want     Verdict
		evidence string
	}{
		"silence":                    {func(w *world) { w.scale(5) }, TooEarly, "silence is no evidence"},
		"a fight":                    {func(w *world) { w.scale(5); w.put(2) }, StillNeeded, "1 write corrected, the last to deployment/web"},
		"a fight in audit mode":      {func(w *world) { w.audit = true; w.scale(5); w.put(2) }, StillNeeded, "would have been corrected"},
		"a count that never moved":   {func(w *world) { w.put(2); w.put(2) }, TooEarly, "by chance"},
		"a scale to its own number":  {func(w *world) { w.scale(5); w.scale(2); w.put(2) }, TooEarly, "by chance"},
		"a match after a fight":      {func(w *world) { w.scale(5); w.put(2); w.scale(2); w.put(2) }, StillNeeded, ""},
		"a match through writeBack":  {func(w *world) { w.scale(5); w.put(2); w.put(5); w.put(5) }, StillNeeded, ""},
		"a patch before any scale":   {func(w *world) { w.patch() }, TooEarly, "none of its writes came after"},
		"a patch after a scale":      {func(w *world) { w.scale(5); w.patch() }, SafeToRemove, "1 write to 1 workload left spec.replicas alone"},
		"read, modify and write":     {func(w *world) { w.put(2); w.scale(5); w.put(5); w.put(5) }, SafeToRemove, "2 writes"},
		"swapped for a fixed one":    {func(w *world) { w.scale(5); w.put(2); w.patch() }, SafeToRemove, ""},
		"0 written back over 0":      {func(w *world) { w.put(2); w.scale(5); w.put(5); w.scale(0); w.put(0) }, SafeToRemove, "1 write"},
		"only ever 0 over 0":         {func(w *world) { w.scale(0); w.put(0) }, TooEarly, ""},
		"a scale to 0 of its own":    {func(w *world) { w.scale(5); w.patch(); w.put(0) }, TooEarly, ""},
		"a relapse":                  {func(w *world) { w.scale(5); w.patch(); w.put(2) }, StillNeeded, ""},
		"a patch after its own win":  {func(w *world) { w.audit = true; w.scale(5); w.put(2); w.patch() }, StillNeeded, ""},
		"a second workload in doubt": {func(w *world) { w.scale(5); w.patch(); w.name = "db"; w.put(5) }, TooEarly, "deployment/db"},
		"a patch that agrees only through writeBack": {func(w *world) {
			w.scale(5)
			w.put(2)
			w.writeBack()
			w.patch()
		}, StillNeeded, ""},
		"a scale from before the start": {func(w *world) {
			w.autoscaler.LastScale = w.clock.Add(-time.Hour)
			w.patch()
		}, TooEarly, "none of its writes came after"},
		"a write that could not be guarded": {func(w *world) {
			w.scale(5)
			w.patch()
			w.Observe(w.decision(finding.Unguarded))
		}, TooEarly, ""},
		"a dry run": {func(w *world) {
			w.scale(5)
			d := w.decision(finding.LeftAlone)
			d.DryRun = true
			w.Observe(d)
		}, TooEarly, "silence"},
		"a kept field": {func(w *world) {
			w.scale(5)
			d := w.decision(finding.LeftAlone)
			d.KeptFields = []string{"/metadata/annotations/a"}
			w.Observe(d)
		}, StillNeeded, ""},
		"a broken watch": {func(w *world) {
			w.scale(5)
			w.patch()
			w.breakWatch()
		}, TooEarly, "may have missed some"},
		"a fight over a workload that is no longer autoscaled": {func(w *world) {
			w.scale(5)
			w.put(2)
			w.Release(finding.Object{Group: "apps", Kind: "deployment", Namespace: "shop", Name: "web"})
			w.name = "db"
			w.patch()
		}, SafeToRemove, ""},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld()
			test.story(w)
			assert.NotEqual(t, SafeToRemove, w.verdict().Verdict, "the period has not passed")

			w.wait(period)

			assert.Equal(t, test.want, w.verdict().Verdict, w.verdict().Evidence)
			assert.Contains(t, w.verdict().Evidence, test.evidence)
		})
	}
}

// An operator that states a number of its own is never safe, whatever the autoscaler does,
// however its writes spread over replicas, and whether or not writeBack changes that number.
func TestAnOperatorThatInsistsIsNeverSafe(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g, own := newGateway(), int64(2)
		replica := rapid.IntRange(0, rapid.IntRange(0, 1).Draw(t, "last replica"))
		g.audit = rapid.Bool().Draw(t, "audit")
		writesBack := !g.audit && rapid.Bool().Draw(t, "writeBack")
		t.Repeat(map[string]func(*rapid.T){
			"scale":   func(t *rapid.T) { g.scale(rapid.Int64Range(1, 4).Draw(t, "count")) },
			"wait":    func(*rapid.T) { g.wait(period) },
			"restart": func(t *rapid.T) { g.restart(replica.Draw(t, "replica")) },
			"write": func(t *rapid.T) {
				g.via(replica.Draw(t, "replica")).put(own)
				if writesBack && own != g.live {
					g.writeBack()
					own = g.live
				}
			},
			"": func(t *rapid.T) { assert.False(t, g.safe()) },
		})
	})
}

// gateway is a world whose operator may write through either of two replicas.
type gateway struct {
	*world
	replicas []*Tracker
}

func newGateway() gateway {
	w := newWorld()
	other := w.newTracker()
	other.Observe(finding.Answer{Caller: caller, Routed: true, Verb: "watch", Code: 200})
	return gateway{w, []*Tracker{w.Tracker, other}}
}

func (g gateway) via(replica int) *world {
	g.Tracker = g.replicas[replica]
	return g.world
}

func (g gateway) restart(replica int) {
	g.wait(time.Minute)
	g.replicas[replica] = g.newTracker()
}

func (g gateway) safe() bool {
	merged := Merge(g.replicas[0].Status(period), g.replicas[1].Status(period))
	merged.Judge(period)
	return len(merged.Operators) > 0 && merged.Operators[0].Verdict == SafeToRemove
}

func TestVerdictsOnAnOperatorThatSwitchesReplicas(t *testing.T) {
	// Replica 1 has seen the operator state 2, and replica 0 has since written 5 back.
	writtenBack := func(g gateway) {
		g.via(1).put(2)
		g.scale(5)
		g.via(0).put(2)
		g.writeBack()
	}
	for name, test := range map[string]struct {
		story func(gateway)
		safe  bool
	}{
		"it states the count that was written back": {func(g gateway) { writtenBack(g); g.via(1).put(5); g.put(5) }, false},
		"it sees nothing to patch":                  {func(g gateway) { writtenBack(g); g.via(1).patch() }, false},
		"the count goes away and comes back":        {func(g gateway) { writtenBack(g); g.scale(6); g.scale(5); g.via(1).put(5) }, false},
		"the replica that wrote back restarts":      {func(g gateway) { writtenBack(g); g.restart(0); g.via(1).put(5) }, false},
		"it patches after its own win":              {func(g gateway) { g.audit = true; g.scale(5); g.via(0).put(2); g.via(1).patch() }, false},
		"it follows the next scale":                 {func(g gateway) { writtenBack(g); g.via(1).put(5); g.scale(6); g.put(6) }, true},
		"it patches after the next scale":           {func(g gateway) { writtenBack(g); g.scale(6); g.via(1).patch() }, true},
	} {
		t.Run(name, func(t *testing.T) {
			g := newGateway()
			test.story(g)
			g.wait(period)
			assert.Equal(t, test.safe, g.safe())
		})
	}
}

func TestForgettingAFightStartsThePeriodAgain(t *testing.T) {
	w := newWorld()
	w.scale(5)
	w.put(2)
	w.wait(period)

	for i := range MaxWorkloads {
		w.name = fmt.Sprint("calm-", i)
		w.patch()
	}

	assert.Equal(t, TooEarly, w.verdict().Verdict)
}

func TestAnAccountThatNeverCallsIsNamed(t *testing.T) {
	w := newWorld()
	w.policy = func() *policy.Policy {
		return &policy.Policy{Routes: []policy.Route{{ServiceAccounts: []string{caller, "ops/quiet", "team-*/any"}}}}
	}
	w.Observe(finding.Answer{Caller: "ops/typo", Verb: "get", Code: 200})

	operators := w.Status(period).Operators

	require.Len(t, operators, 3)
	assert.Contains(t, operators[1].Evidence, "bypasses the proxy")
	assert.Equal(t, NotGuarded, operators[2].Verdict)
}
