package evidence

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/internal/policy"
)

// recorded is a world whose guard has a record.
type recorded struct {
	*world
	image string
	saved []byte
}

func newRecorded() *recorded {
	r := &recorded{world: newWorld(), image: "operator:v1"}
	r.start()
	return r
}

func (r *recorded) save(ended bool) {
	r.saved, _ = json.Marshal(Snapshot{Ended: ended, Status: r.Snapshot()})
}

func (r *recorded) start() {
	// The mode overrides are in the record too, and outlive the process.
	current := r.policy
	r.Tracker = r.newTracker()
	r.policy = current
	r.PolicyChanged()
	r.SetOperatorImage(r.image)
	r.SetRecord("record")
	var earlier Snapshot
	if json.Unmarshal(r.saved, &earlier) == nil {
		r.Inherit(earlier.StatusAtExit(r.clock))
	}
	r.Observe(finding.Answer{Caller: caller, Routed: true, Verb: "watch", Code: 200})
	r.save(false)
}

func (r *recorded) restart(down time.Duration) {
	r.save(true)
	r.wait(down)
	r.start()
}

func (r *recorded) crash() {
	r.wait(time.Second)
	r.start()
}

func (r *recorded) switchTo(switches ...policy.ModeOverride) {
	r.policy = func() *policy.Policy { return &policy.Policy{Switches: switches} }
	r.PolicyChanged()
}

func TestEvidenceOutlivesTheProcess(t *testing.T) {
	fixed := func(r *recorded) { r.scale(5); r.patch() }
	upgrade := func(r *recorded) { r.image = "operator:v2"; r.restart(time.Second) }
	for name, test := range map[string]struct {
		story    func(*recorded)
		want     Verdict
		evidence string
	}{
		"a fight": {func(r *recorded) { r.scale(5); r.put(2); r.restart(time.Second) }, StillNeeded, "1 write corrected"},
		"two halves of the period": {func(r *recorded) {
			fixed(r)
			r.wait(period / 2)
			r.restart(time.Second)
			r.wait(period / 2)
		}, SafeToRemove, "1 write to 1 workload"},
		"time with no guard": {func(r *recorded) { fixed(r); r.restart(2 * period) }, TooEarly, "none needed correcting in 2m;"},
		"time in mode pass": {func(r *recorded) {
			fixed(r)
			r.switchTo(policy.ModeOverride{Mode: policy.Pass})
			r.wait(2 * period)
			r.switchTo()
		}, TooEarly, "none needed correcting in 2m;"},
		"time in mode audit": {func(r *recorded) { fixed(r); r.switchTo(policy.ModeOverride{Mode: policy.Audit}); r.wait(period) }, SafeToRemove, ""},
		"time with a broken watch": {func(r *recorded) {
			fixed(r)
			r.breakWatch()
			r.wait(2 * period)
			r.restart(time.Second)
		}, TooEarly, "none needed correcting in 2m;"},
		"an upgrade after a fight": {func(r *recorded) { r.scale(5); r.put(2); upgrade(r); r.wait(period) },
			TooEarly, "its image changed from operator:v1 to operator:v2"},
		"an upgrade that fixes it":               {func(r *recorded) { r.scale(5); r.put(2); upgrade(r); r.patch(); r.wait(period) }, SafeToRemove, "image changed"},
		"an upgrade that does not":               {func(r *recorded) { r.scale(5); r.put(2); upgrade(r); r.put(2) }, StillNeeded, "2 writes corrected"},
		"an upgrade of a proven one":             {func(r *recorded) { fixed(r); r.wait(period); upgrade(r); r.wait(period) }, TooEarly, ""},
		"a crash":                                {func(r *recorded) { fixed(r); r.wait(period); r.save(false); r.crash() }, SafeToRemove, ""},
		"time between the last save and a crash": {func(r *recorded) { fixed(r); r.save(false); r.wait(period); r.crash() }, TooEarly, "in 2m;"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRecorded()
			test.story(r)
			assert.Equal(t, test.want, r.verdict().Verdict, r.verdict().Evidence)
			assert.Contains(t, r.verdict().Evidence, test.evidence)
		})
	}
}

func TestNoRestartMakesAnOperatorThatInsistsLookFixed(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r, own, paused := newRecorded(), int64(2), false
		r.audit = rapid.Bool().Draw(t, "audit")
		writesBack := !r.audit && rapid.Bool().Draw(t, "writeBack")
		t.Repeat(map[string]func(*rapid.T){
			"scale": func(t *rapid.T) { r.scale(rapid.Int64Range(1, 4).Draw(t, "count")) },
			"wait": func(*rapid.T) {
				r.wait(period)
				r.save(false)
			},
			"restart": func(*rapid.T) { r.restart(time.Second) },
			"crash":   func(*rapid.T) { r.crash() },
			"pause or resume": func(*rapid.T) {
				if paused = !paused; paused {
					r.switchTo(policy.ModeOverride{Mode: policy.Pass})
				} else {
					r.switchTo()
				}
			},
			"write": func(*rapid.T) {
				if r.clock.Sub(r.lastSaved()) > SaveEvery-2*time.Minute {
					r.save(false)
				}
				if paused {
					r.wait(time.Minute)
					r.live = own
				} else if r.put(own); writesBack && own != r.live {
					r.writeBack()
					own = r.live
				}
			},
			"": func(t *rapid.T) { assert.NotEqual(t, SafeToRemove, r.verdict().Verdict) },
		})
	})
}

func (r *recorded) lastSaved() time.Time {
	var m Snapshot
	_ = json.Unmarshal(r.saved, &m)
	return m.Status.Now
}

func TestCountsAreInheritedOnce(t *testing.T) {
	r := newRecorded()
	r.scale(5)
	for range 3 {
		r.put(2)
		r.restart(time.Second)
	}
	s := r.Status(period)
	require.Len(t, s.Workloads, 1)
	assert.EqualValues(t, 3, s.Workloads[0].Corrected)
	assert.EqualValues(t, 3, s.Operators[0].Corrected)
	assert.EqualValues(t, 1, s.Processes[0].Answered, "this process's own")
}
