package evidence

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func minute(n int) time.Time { return time.Unix(1_800_000_000, 0).Add(time.Duration(n) * time.Minute) }

func replica(since int, workload Workload) Status {
	workload.Key = Key{Caller: "ops/operator", Resource: "deployments", Name: "web"}
	return Status{
		Ready: true, Since: minute(since), Now: minute(100), Requests: 1, Workloads: []Workload{workload},
		Operators: []Operator{{
			Caller: "ops/operator", Routed: true, Requests: 1, FirstRequest: minute(since), Tally: workload.Tally,
			Watched: Spans{{From: minute(since), To: minute(100)}},
		}},
	}
}

func corrected(at int, asked int64) Workload {
	return Workload{Tally: Tally{Writes: 1, Corrected: 1, LastCorrection: minute(at)}, LastWrite: minute(at), LastDoubt: minute(at), Asked: &asked}
}

func leftAlone(at int) Workload {
	return Workload{Tally: Tally{Writes: 1}, LastWrite: minute(at), LeftAlone: 1, LastLeftAlone: minute(at), EvidenceFrom: minute(at - 1)}
}

func TestReplicasAreJudgedTogether(t *testing.T) {
	for name, test := range map[string]struct {
		a, b Status
		want Verdict
	}{
		"one saw the fight, the other the fix":     {replica(0, corrected(10, 2)), replica(0, leftAlone(20)), SafeToRemove},
		"one saw the fix, the other a relapse":     {replica(0, leftAlone(10)), replica(0, corrected(20, 2)), StillNeeded},
		"the last correction is within the period": {replica(0, corrected(50, 2)), replica(0, leftAlone(60)), TooEarly},
		"one has restarted within the period":      {replica(0, leftAlone(10)), replica(90, leftAlone(95)), TooEarly},
	} {
		t.Run(name, func(t *testing.T) {
			merged := Merge(test.a, test.b)
			assert.Equal(t, merged, Merge(test.b, test.a))

			merged.Judge(time.Hour)

			require.Len(t, merged.Operators, 1)
			assert.Equal(t, test.want, merged.Operators[0].Verdict, merged.Operators[0].Evidence)
		})
	}
}

func TestMergeAddsCountsAndKeepsTheLatestCorrection(t *testing.T) {
	merged := Merge(replica(0, corrected(20, 3)), replica(0, corrected(10, 2)), replica(0, leftAlone(30)))

	require.Len(t, merged.Workloads, 1)
	assert.Equal(t, Tally{Writes: 3, Corrected: 2, LastCorrection: minute(20)}, merged.Workloads[0].Tally)
	assert.EqualValues(t, 3, *merged.Workloads[0].Asked)
	assert.EqualValues(t, 3, merged.Requests)
}
