package guard

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"replicaguard.io/replicaguard/internal/evidence"
	"replicaguard.io/replicaguard/internal/policy"
)

var now = time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)

func with(data map[string]string) *Record {
	r := NewRecord(Workload{"ops", "Deployment", "shop"}, "uid")
	r.Data = data
	return r
}

func (r *Record) patch(p RecordPatch) {
	for key, value := range p.Data {
		if delete(r.Data, key); value != nil {
			r.Data[key] = *value
		}
	}
}

func memoryOf(id string) evidence.Snapshot {
	return evidence.Snapshot{Status: evidence.Status{Now: now, Processes: []evidence.Process{{ID: id}}}}
}

func TestAWorkloadIsNamedAsForKubectlAndFoundFromItsRecord(t *testing.T) {
	for text, want := range map[string]Workload{
		"shop":                  {"", "Deployment", "shop"},
		"deploy/shop":           {"", "Deployment", "shop"},
		"deployments.apps/a.b":  {"", "Deployment", "a.b"},
		"sts/shop":              {"", "StatefulSet", "shop"},
		"ops/DaemonSet/shop-ds": {"ops", "DaemonSet", "shop-ds"},
	} {
		got, err := ParseWorkload(text)
		require.NoError(t, err)
		assert.Equal(t, want, got)
		found, ok := WorkloadOfRecord(want.Namespace, want.Record().Name)
		assert.True(t, ok)
		assert.Equal(t, want, found)
	}
	for _, text := range []string{"", "pod/shop", "Shop", "deployment/", "a/b/deployment/c", "../deployment/shop"} {
		_, err := ParseWorkload(text)
		assert.ErrorContains(t, err, "write it like", text)
	}
}

// These are the stored bytes. Later releases must go on reading them.
func TestTheStoredFormatIsRead(t *testing.T) {
	r := with(map[string]string{
		"mode":          `{"mode":"audit","until":"2026-01-02T04:00:00Z"}`,
		"mode.ops.shop": `{"caller":"ops/shop","mode":"pass","until":"2026-01-02T05:00:00Z","later":1}`,
		"memory.a": `{"format":1,"address":":9644","ended":true,"later":1,"status":{"processes":[{"id":"a","host":"shop-1"}],` +
			`"operators":[{"caller":"ops/shop","corrected":3,"watched":[{"from":"2026-01-01T00:00:00Z","to":"2026-01-01T02:00:00Z"}]}]}}`,
	})
	until := func(hour int) time.Time { return time.Date(2026, 1, 2, hour, 0, 0, 0, time.UTC) }
	assert.Equal(t, []policy.ModeOverride{{Mode: policy.Audit, Until: until(4)}, {Caller: "ops/shop", Mode: policy.Pass, Until: until(5)}}, r.Overrides(now))
	assert.Len(t, r.Overrides(until(4)), 1, "one has ended")
	require.Len(t, r.Snapshots(), 1)
	operator := r.Snapshots()[0].Status.Operators[0]
	assert.EqualValues(t, 3, operator.Corrected)
	assert.Equal(t, 2*time.Hour, operator.Watched.LengthAfter(time.Time{}))
}

// The file is what commit afc396e saved after one corrected write, and one that left the count alone.
func TestASnapshotOfAnEarlierReleaseIsReadAndSavedUnchanged(t *testing.T) {
	data, err := os.ReadFile("testdata/record-afc396e.json")
	require.NoError(t, err)
	r := with(nil)
	require.NoError(t, json.Unmarshal(data, &r.Data))
	require.Len(t, r.Snapshots(), 1)

	snapshot := r.Snapshots()[0]
	assert.True(t, snapshot.Status.Workloads[0].Trace.Overridden)
	snapshot.Status.Record = "record"
	key := snapshotKey(snapshot)
	assert.JSONEq(t, r.Data[key], *r.Save(snapshot).Data[key])
}

func TestWhatCannotBeReadIsIgnoredAndKept(t *testing.T) {
	foreign := map[string]string{
		"mode.a.b": `{"caller":"a/b","mode":"later","until":"2030-01-01T00:00:00Z"}`,
		"mode.c.d": "{", "mode.e.f": `{"mode":"pass","until":"2030-01-01T00:00:00Z"}`,
		"memory.a": `{"format":2,"status":{"processes":[{"id":"a"}]}}`,
		"memory.b": "\x00", "memory.c": `{"format":1}`, "memory.d": "null", "later": "x",
	}
	r := with(maps.Clone(foreign))
	assert.Empty(t, r.Snapshots())
	assert.Empty(t, r.Overrides(now))

	r.patch(r.Save(memoryOf("new")))
	r.patch(r.SetOverride(policy.ModeOverride{Mode: policy.Pass, Until: now.Add(time.Hour)}, now))
	assert.Subset(t, r.Data, foreign)
	assert.Len(t, r.Data, len(foreign)+2)
}

func TestACorruptEntryIsNotReadAndGoesAtTheNextSave(t *testing.T) {
	const memory = `{"format":1,"address":%q,"status":{"processes":[{"id":"a"}],"workloads":[%s{}]}}`
	for name, entry := range map[string]string{
		"over the limit":         fmt.Sprintf(memory, strings.Repeat("x", maxSnapshotSize), ""),
		"not JSON":               strings.Repeat("x", maxSnapshotSize+1),
		"empty rows":             fmt.Sprintf(memory, "", strings.Repeat("{},", 1000)),
		"rows of the wrong type": fmt.Sprintf(memory, "", strings.Repeat("0,", 1000)),
	} {
		r := with(map[string]string{"memory.a": entry})
		assert.Empty(t, r.Snapshots(), name)
		r.patch(r.Save(memoryOf("new")))
		assert.Equal(t, []string{"memory.new"}, slices.Collect(maps.Keys(r.Data)), name)
	}
}

func TestASwitchForAllCallersReplacesTheOthers(t *testing.T) {
	r := with(map[string]string{})
	for _, caller := range []string{"", "a/b", "c/d"} {
		r.patch(r.SetOverride(policy.ModeOverride{Caller: caller, Mode: policy.Pass, Until: now.Add(time.Hour)}, now))
	}
	assert.Len(t, r.Overrides(now), 3)
	all := policy.ModeOverride{Mode: policy.Enforce, Until: now.Add(time.Minute)}
	r.patch(r.SetOverride(all, now))
	assert.Equal(t, []policy.ModeOverride{all}, r.Overrides(now))
}

func TestManyReplicasWithFullMemoriesFitAndKeepWhatSpeaksAgainstRemoval(t *testing.T) {
	r := with(map[string]string{})
	for round := range 2 {
		for replica := range 12 {
			m := memoryOf(fmt.Sprint(replica))
			for i := range 2000 {
				m.Status.Workloads = append(m.Status.Workloads, evidence.Workload{Key: evidence.Key{Name: fmt.Sprint("calm-", i)}, LastWrite: now, LeftAlone: 1})
			}
			m.Status.Workloads = append(m.Status.Workloads, evidence.Workload{Key: evidence.Key{Name: "fought"}, LastWrite: now.Add(-time.Hour), LastDoubt: now})
			r.patch(r.Save(m))
			size := 0
			for _, value := range r.Data {
				size += len(value)
			}
			require.Less(t, size, 1<<20, "round %d, replica %d", round, replica)
		}
	}
	require.Len(t, r.Snapshots(), 12)
	for _, m := range r.Snapshots() {
		assert.True(t, slices.ContainsFunc(m.Status.Workloads, func(w evidence.Workload) bool { return w.Name == "fought" }))
		assert.EqualValues(t, 2001, m.Status.Forgotten+int64(len(m.Status.Workloads)))
	}
}
