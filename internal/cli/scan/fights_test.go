package scan

import (
	"encoding/json"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/managedfields/managedfieldstest"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/applyconfigurations"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/yaml"
)

const firstVersion = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, namespace: shop, labels: {app: web}},
  spec: {replicas: 2, minReadySeconds: 1, selector: {matchLabels: {app: web}},
    template: {spec: {containers: [{name: app, image: v1, resources: {}, env: [{name: OWN, value: x}]}]}}}}`

var deploymentTypes = applyconfigurations.NewTypeConverter(scheme.Scheme)

// write is a strategic patch in YAML. A manager whose name ends in "!" applies it, by force.
type write struct{ manager, patch string }

func inSpec(manager, members string) write { return write{manager, "{spec: {" + members + "}}"} }

func inPod(manager, members string) write {
	return inSpec(manager, "template: {spec: {"+members+"}}")
}

func inContainer(manager, members string) write {
	return inPod(manager, "containers: [{name: app, "+members+"}]")
}

func annotate(manager, members string) write {
	return write{manager, "{metadata: {annotations: {" + members + "}}}"}
}

func times(n int, writes ...write) []write { return slices.Repeat(writes, n) }

// versionsOf has the server's own field manager keep managedFields over a create and some writes.
func versionsOf(t testing.TB, creator string, writes ...write) (versions []*unstructured.Unstructured) {
	t.Helper()
	server := managedfieldstest.NewFakeFieldManager(deploymentTypes, appsv1.SchemeGroupVersion.WithKind("Deployment"))
	live := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "apps/v1", "kind": "Deployment"}}
	for _, w := range append([]write{{creator, firstVersion}}, writes...) {
		manager, applies := strings.CutSuffix(w.manager, "!")
		base, err := live.MarshalJSON()
		require.NoError(t, err)
		if applies {
			base = []byte(`{"apiVersion":"apps/v1","kind":"Deployment"}`)
		}
		patch, err := yaml.YAMLToJSON([]byte(w.patch))
		require.NoError(t, err)
		patched, err := strategicpatch.StrategicMergePatch(base, patch, appsv1.Deployment{})
		require.NoError(t, err)
		next := &unstructured.Unstructured{}
		require.NoError(t, next.UnmarshalJSON(patched))
		var stored any
		if applies {
			stored, err = server.Apply(live.DeepCopy(), next, manager, true)
		} else {
			stored, err = server.Update(live.DeepCopy(), next, manager)
		}
		require.NoError(t, err)
		live = stored.(*unstructured.Unstructured)
		versions = append(versions, live)
	}
	return versions
}

func deploymentFinder() *fightFinder {
	return newFightFinder(schema.GroupResource{Group: "apps", Resource: "deployments"}, "Deployment", []string{"spec", "replicas"})
}

func seeAll(f *fightFinder, versions []*unstructured.Unstructured) *fightFinder {
	for _, object := range versions {
		f.see(object, false)
	}
	return f
}

func TestFinderTellsAFightFromOrdinaryChanges(t *testing.T) {
	const app = "/spec/template/spec/containers/app"
	var (
		addVariable  = inContainer("reloader", "env: [{name: HASH, value: a}]")
		dropVariable = inContainer("operator", "env: [{name: HASH, $patch: delete}]")
	)
	for name, test := range map[string]struct {
		creator string // by default the operator
		writes  []write
		want    []string
		guess   string
	}{
		"a scalar": {
			writes: times(3, inContainer("ci", "image: v2"), inContainer("operator", "image: v1")),
			want:   []string{"operator reset " + app + "/image 3 times after ci had set it"},
		},
		"applies": {
			creator: "operator!",
			writes:  times(2, inContainer("ci!", "image: v2"), write{"operator!", firstVersion}),
			want:    []string{"operator reset " + app + "/image 2 times after ci had set it"},
		},
		"a new value each time": {
			writes: []write{inSpec("tuner", "replicas: 3"), inSpec("operator", "replicas: 2"), inSpec("tuner", "replicas: 4"), inSpec("tuner", "replicas: 5"), inSpec("operator", "replicas: 2")},
			want:   []string{"operator reset /spec/replicas 2 times after tuner had set it"},
		},
		"an atomic list": {
			writes: times(3, inContainer("operator", "args: [a]"), inContainer("mesh", "args: [a, b]")),
			want:   []string{"operator reset " + app + "/args 2 times after mesh had set it"},
		},
		"an item is one fight, whatever is in it": {
			writes: times(2, addVariable, dropVariable),
			want:   []string{"operator dropped " + app + "/env/HASH 2 times after reloader had set it"},
			guess:  "does not record who removes",
		},
		"an item of a set": {
			writes: times(2, write{"backup", "{metadata: {finalizers: [a.io/b]}}"}, write{"operator", "{metadata: {finalizers: null}}"}),
			want:   []string{"operator dropped /metadata/finalizers/a.io~1b 2 times after backup had set it"},
			guess:  "does not record who removes",
		},
		"values in a map that comes and goes": {
			writes: times(2, inContainer("nanny", "resources: {requests: {cpu: 1, memory: 1Gi}}"), inContainer("operator", "resources: {requests: null}")),
			want: []string{
				"operator dropped " + app + "/resources/requests/cpu 2 times after nanny had set it",
				"operator dropped " + app + "/resources/requests/memory 2 times after nanny had set it",
			},
			guess: "does not record who removes",
		},
		"a drop that once leaves a trace": {
			writes: []write{addVariable, inContainer("operator", "image: v2, env: [{name: HASH, $patch: delete}]"), addVariable, dropVariable},
			want:   []string{"operator dropped " + app + "/env/HASH 2 times after reloader had set it"},
		},
		"the maker's value is dropped": {
			writes: []write{annotate("operator", "a: x"), annotate("cleaner", "a: null, run: one"), annotate("operator", "a: x"), annotate("cleaner", "a: null, run: two")},
			want:   []string{"cleaner dropped /metadata/annotations/a 2 times after operator had set it"},
			guess:  "a policy can keep only a value",
		},
		"neither made the object": {
			creator: "helm",
			writes:  append([]write{annotate("large", "a: x, b: x")}, times(3, inSpec("small", "minReadySeconds: 2"), inSpec("large", "minReadySeconds: 3"))...),
			want:    []string{"large reset /spec/minReadySeconds 3 times after small had set it"},
			guess:   "large is the operator: it manages more",
		},
		"one manager's changes":         {writes: times(3, inContainer("operator", "image: v2"), inContainer("operator", "image: v1"))},
		"one manager's own removals":    {writes: append([]write{annotate("bystander", "b: x")}, times(3, annotate("operator", "a: x"), annotate("operator", "a: null"))...)},
		"own removals with a trace":     {writes: times(2, annotate("job", "lock: x"), annotate("job", "lock: null, run: one"), annotate("job", "lock: x"), annotate("job", "lock: null, run: two"))},
		"removals beside an applier":    {creator: "operator!", writes: times(3, annotate("job", "lock: x"), annotate("job", "lock: null"))},
		"removals beside kubectl":       {creator: "kubectl-create", writes: times(3, annotate("job", "lock: x"), annotate("job", "lock: null"))},
		"an edit that is undone":        {writes: []write{inContainer("person", "image: v2"), inContainer("operator", "image: v1")}},
		"an addition that is dropped":   {writes: []write{addVariable, dropVariable, addVariable}},
		"two people's edits":            {writes: []write{inContainer("ann", "image: v2"), inContainer("operator", "image: v1"), inContainer("bob", "image: v2"), inContainer("operator", "image: v1")}},
		"two that only ever move ahead": {writes: []write{inContainer("ci", "image: v2"), inContainer("operator", "image: v3"), inContainer("ci", "image: v4"), inContainer("operator", "image: v5")}},
		"status":                        {writes: times(3, write{"one", "{status: {replicas: 1}}"}, write{"two", "{status: {replicas: 2}}"})},
		"the revision":                  {writes: times(3, annotate("k3s", "deployment.kubernetes.io/revision: r"), annotate("operator", "deployment.kubernetes.io/revision: null"))},
	} {
		t.Run(name, func(t *testing.T) {
			if test.creator == "" {
				test.creator = "operator"
			}
			var got []string
			for _, fight := range seeAll(deploymentFinder(), versionsOf(t, test.creator, test.writes...)).fights() {
				got = append(got, fight.Evidence)
				assert.Contains(t, fight.Guess, test.guess)
				assert.Equal(t, test.guess == "", fight.Guess == "", fight.Guess)
			}
			assert.ElementsMatch(t, test.want, got)
		})
	}
}

func TestFinderLeavesOnlyTheCountToAnAutoscaler(t *testing.T) {
	f := deploymentFinder()
	for _, object := range versionsOf(t, "operator", times(2, inSpec("other", "replicas: 5, minReadySeconds: 5"), inSpec("operator", "replicas: 2, minReadySeconds: 1"))...) {
		f.see(object, true)
	}
	require.Len(t, f.fights(), 1)
	assert.Equal(t, "/spec/minReadySeconds", f.fights()[0].Path)
}

// A port's pointer has its number alone, so these two would look like one field with two managers.
func TestFinderTellsItemsApartByAllTheirKeys(t *testing.T) {
	apply := func(manager, protocol string) write {
		return write{manager + "!", `{metadata: {name: web}, spec: {template: {spec: {containers: [
			{name: app, ports: [{containerPort: 53, protocol: ` + protocol + `}]}]}}}}`}
	}
	versions := versionsOf(t, "operator", apply("one", "TCP"), apply("two", "UDP"))

	paths := map[fieldPath]bool{}
	for _, f := range readVersion(versions[2]).fields {
		if strings.HasSuffix(f.path.pointer(), "/ports/53") {
			paths[f.path] = true
		}
	}
	assert.Len(t, paths, 2)
}

func TestFinderTakesANewObjectOfTheSameNameForNoChange(t *testing.T) {
	versions := versionsOf(t, "operator", times(3, inSpec("other", "replicas: 5"), inSpec("operator", "replicas: 2"))...)
	for i, object := range versions {
		object.SetUID(types.UID(fmt.Sprint(i)))
	}
	assert.Empty(t, seeAll(deploymentFinder(), versions).fights())
}

func TestFinderForgetsADeletedObjectButForItsFights(t *testing.T) {
	versions := versionsOf(t, "operator", times(2, inSpec("other", "replicas: 5"), inSpec("operator", "replicas: 2"))...)
	edited, fought := seeAll(deploymentFinder(), versions[:2]), seeAll(deploymentFinder(), versions)
	require.Equal(t, 1, edited.contests)

	edited.forget(versions[0])
	fought.forget(versions[0])

	assert.Empty(t, edited.objects)
	assert.Zero(t, edited.contests)
	assert.Len(t, fought.fights(), 1)
}

func TestFinderWithNoRoomLeftSaysSoAndGoesOnWithWhatItHas(t *testing.T) {
	f := deploymentFinder()
	f.contests = maxContests - 1
	seeAll(f, versionsOf(t, "operator", append([]write{inSpec("other", "replicas: 5")},
		times(2, inSpec("other", "replicas: 5, minReadySeconds: 5"), inSpec("operator", "replicas: 2, minReadySeconds: 1"))...)...))

	assert.True(t, f.overflowed)
	require.Len(t, f.fights(), 1)
	assert.Equal(t, "/spec/replicas", f.fights()[0].Path)
}

// BenchmarkFinderOn5000Workloads reports the heap that stays in use. Each workload has 30 variables of 1 KiB.
func BenchmarkFinderOn5000Workloads(b *testing.B) {
	var variables []string
	for i := range 30 {
		variables = append(variables, fmt.Sprintf("{name: V%d, value: %s}", i, strings.Repeat("x", 1024)))
	}
	fill := inContainer("operator", "env: ["+strings.Join(variables, ",")+"]")
	for _, resets := range []int{0, 2, 6} {
		var encoded [][]byte
		for _, object := range versionsOf(b, "operator", append([]write{fill}, times(resets, inContainer("ci", "image: v2"), inContainer("operator", "image: v1"))...)...)[1:] {
			data, err := json.Marshal(object)
			require.NoError(b, err)
			encoded = append(encoded, data)
		}
		b.Run(fmt.Sprint("resets=", resets), func(b *testing.B) {
			for b.Loop() {
				before, f := heapInUse(), deploymentFinder()
				for _, data := range encoded {
					for i := range 5000 {
						object := &unstructured.Unstructured{}
						require.NoError(b, object.UnmarshalJSON(data))
						object.SetName(fmt.Sprint("web-", i))
						f.see(object, false)
					}
				}
				b.ReportMetric((heapInUse()-before)/(1<<20), "MiB-kept")
				b.ReportMetric(float64(len(f.fights())), "fights")
			}
		})
	}
}

func heapInUse() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}
