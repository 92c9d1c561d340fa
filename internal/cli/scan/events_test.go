package scan

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"replicaguard.io/replicaguard/pkg/ownership"
)

func TestParseScaleEvent(t *testing.T) {
	for said, want := range map[string]*scaleEvent{
		"ScalingReplicaSet: Scaled down replica set web-1 to 2":                             {size: 2, replicaSet: "web-1", down: true},
		"ScalingReplicaSet: Scaled down replica set web-1 to 2 from 5":                      {size: 2, replicaSet: "web-1", down: true},
		"ScalingReplicaSet: Scaled up replica set web-1 from 2 to 5":                        {size: 5, replicaSet: "web-1"},
		"SuccessfulRescale: New size: 4; reason: Current number below Spec.MinReplicas":     {size: 4, outOfRange: true},
		"SuccessfulRescale: (combined from similar events): New size: 7; reason: cpu":       {size: 7, combined: true},
		"KEDAScaleTargetActivated: Scaled apps/v1.Deployment shop/web from 0 to 1, by cron": {size: 1},
		"SuccessfulRescale: New size: 99999999999999999999":                                 nil,
		"SuccessfulRescale: words of a later release":                                       nil,
		"Pulled: New size: 4": nil,
	} {
		reason, message, _ := strings.Cut(said, ": ")
		got, ok := parseScaleEvent(&corev1.Event{Reason: reason, Message: message})
		if assert.Equal(t, want != nil, ok, said) && ok {
			want.times = 1
			assert.Equal(t, *want, got, said)
		}
	}
}

func TestJudgeEvents(t *testing.T) {
	ago := func(minutes int) time.Time { return now.Add(-time.Duration(minutes) * time.Minute) }
	rescale := func(size, times int64, first, last int) scaleEvent {
		return scaleEvent{size: size, times: times, first: ago(first), last: ago(last)}
	}
	down := func(set string, size, times int64, first, last int) scaleEvent {
		e := rescale(size, times, first, last)
		e.replicaSet, e.down = set, true
		return e
	}
	for name, test := range map[string]struct {
		own, autoscaler []scaleEvent
		// wrote is how many minutes ago the operator last changed the spec.
		wrote int
		want  State
	}{
		"two resets":                       {[]scaleEvent{down("new", 2, 2, 9, 5)}, []scaleEvent{rescale(5, 3, 10, 5)}, 5, Fight},
		"one reset":                        {[]scaleEvent{down("new", 2, 1, 5, 5)}, []scaleEvent{rescale(5, 2, 10, 5)}, 5, Suspect},
		"a kind with no Events of its own": {nil, []scaleEvent{rescale(5, 3, 10, 5)}, 5, Fight},
		"resets that left no manager":      {[]scaleEvent{down("new", 2, 2, 9, 5)}, []scaleEvent{rescale(5, 3, 10, 5)}, 40, Suspect},
		"a later write that reset nothing": {[]scaleEvent{down("new", 2, 2, 9, 5)}, []scaleEvent{rescale(5, 3, 10, 5)}, 1, Calm},
		"the autoscaler's own swings":      {[]scaleEvent{down("new", 3, 2, 9, 5)}, []scaleEvent{rescale(5, 3, 10, 4), rescale(3, 2, 9, 5)}, 5, Calm},
		"rollouts":                         {[]scaleEvent{down("old", 2, 2, 9, 5)}, []scaleEvent{rescale(5, 1, 4, 4)}, 5, Calm},
		"parked at 0 and woken":            {[]scaleEvent{down("new", 0, 2, 9, 5)}, []scaleEvent{rescale(5, 3, 10, 5)}, 5, Calm},
		"a daily peak":                     {nil, []scaleEvent{rescale(5, 3, 2885, 5)}, 5, Calm},
		"a fight of two hours ago":         {[]scaleEvent{down("new", 2, 2, 129, 125)}, []scaleEvent{rescale(5, 3, 130, 125)}, 125, Calm},
	} {
		w := scaledAgo(5 * time.Minute)
		w.autoscalers = []listedAutoscaler{{Autoscaler: &ownership.Autoscaler{LastScale: ago(5)}}}
		var logs eventLogs
		seen := heldBy(5)
		seen.created, seen.replicaSet, seen.specWrites = ago(10_000), "new", []managerWrite{{updater, ago(test.wrote)}}
		w.assess(seen, now)
		for _, e := range test.own {
			logs.own.add(e)
		}
		for _, e := range test.autoscaler {
			logs.autoscalers.add(e)
		}
		w.judgeEvents(&logs, now)
		assert.Equal(t, test.want, w.State, "%s: %s", name, w.Evidence)
	}
}
