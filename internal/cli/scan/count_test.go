package scan

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"replicaguard.io/replicaguard/pkg/ownership"
)

var (
	now      = time.Unix(1_800_000_000, 0)
	updater  = ownership.Holder{Manager: "operator"}
	applier  = ownership.Holder{Manager: "operator", Applies: true}
	viaScale = ownership.Holder{Manager: "unheard-of", Scales: true}
)

func heldBy(count int64, writers ...ownership.Holder) observation {
	return observation{count: &count, generation: 3, created: now.Add(-time.Hour), tracked: true, writers: writers, scaled: len(writers) == 0}
}

func scaledAgo(ago time.Duration) *Workload {
	return &Workload{Autoscalers: []Autoscaler{{MinReplicas: 2, MaxReplicas: 10, LastScale: now.Add(-ago)}}}
}

func TestAssess(t *testing.T) {
	shared := heldBy(5, applier)
	shared.scaled = true
	for name, test := range map[string]struct {
		lastScale time.Duration
		seen      observation
		want      State
	}{
		"taken from the autoscaler":             {time.Minute, heldBy(3, updater), Fight},
		"a scale of an earlier object":          {2 * time.Hour, heldBy(3, updater), Suspect},
		"applied with the autoscaler's count":   {time.Minute, shared, Suspect},
		"parked at zero":                        {time.Minute, heldBy(0, updater), Untested},
		"scaled within range by a stranger":     {time.Minute, heldBy(3, viaScale), Untested},
		"scaled out of range by a stranger":     {time.Minute, heldBy(1, viaScale), Fight},
		"an object whose managedFields are off": {time.Minute, observation{count: new(int64(3))}, Unknown},
	} {
		w := scaledAgo(test.lastScale)
		w.assess(test.seen, now)
		assert.Equal(t, test.want, w.State, name)
	}
}

func TestFollowCountsOnlyWhatAnAutoscalerCannotHaveDone(t *testing.T) {
	for name, test := range map[string]struct {
		versions []observation
		resets   int
	}{
		"a sawtooth":                        {[]observation{heldBy(5), heldBy(2, updater), heldBy(2, updater), heldBy(5), heldBy(2, updater), heldBy(5)}, 2},
		"an operator that uses /scale":      {[]observation{heldBy(5), heldBy(2, viaScale)}, 1},
		"an autoscaler under an odd name":   {[]observation{heldBy(5, viaScale), heldBy(7, viaScale)}, 0},
		"an operator that parks a workload": {[]observation{heldBy(5), heldBy(0, updater)}, 0},
		"an operator that wakes it again":   {[]observation{heldBy(0, updater), heldBy(2, updater)}, 0},
	} {
		w := scaledAgo(time.Minute)
		w.assess(test.versions[0], now)
		for _, version := range test.versions[1:] {
			w.follow(version, now, answering(false, false))
		}
		assert.Equal(t, test.resets, w.Resets, name)
		assert.Equal(t, test.resets > 0, w.State == Fight, name)
	}
}

func TestFollowCountsAWakeOnlyFromTheAutoscalersOwnZero(t *testing.T) {
	// A scale to 0 is recorded under no manager.
	idled := heldBy(0)
	idled.scaled = false
	for name, test := range map[string]struct {
		versions   []observation
		claimsZero bool
		resets     int
		want       State
	}{
		"woken three times":                {[]observation{idled, heldBy(2, updater), idled, heldBy(2, applier), idled, heldBy(2, updater)}, true, 3, Fight},
		"woken by the autoscaler":          {[]observation{idled, heldBy(1), idled}, true, 0, Calm},
		"a zero that nobody claims":        {[]observation{idled, heldBy(2, updater)}, false, 0, Calm},
		"a zero that the operator set":     {[]observation{heldBy(0, updater), heldBy(2, updater)}, true, 0, Untested},
		"a writer that lets the zero stay": {[]observation{heldBy(3, viaScale), idled}, true, 0, Calm},
	} {
		w := scaledAgo(time.Minute)
		w.assess(test.versions[0], now)
		for _, version := range test.versions[1:] {
			w.follow(version, now, answering(test.claimsZero, false))
		}
		assert.Equal(t, test.resets, w.Resets, name)
		assert.Equal(t, test.want, w.State, name)
	}
}

func answering(claimed, undone bool) zeroQuestions {
	return zeroQuestions{claimed: func() bool { return claimed }, undone: func() bool { return undone }}
}

func TestFollowCountsAZeroThatTheAutoscalerWouldUndo(t *testing.T) {
	unmanaged := heldBy(0)
	unmanaged.scaled = false
	for name, test := range map[string]struct {
		zero observation
		want State
	}{
		"written by an operator":    {heldBy(0, updater), Fight},
		"written through /scale":    {unmanaged, Fight},
		"written by the autoscaler": {heldBy(0), Calm},
	} {
		w := scaledAgo(time.Minute)
		w.assess(heldBy(3), now)
		w.follow(test.zero, now, answering(false, true))
		assert.Equal(t, test.want, w.State, name)
	}
}
