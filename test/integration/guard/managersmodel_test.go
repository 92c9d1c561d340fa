package guard

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
)

var (
	modelSeed  = flag.Uint64("model.seed", 1, "seed of the steps that test keep with managers")
	modelSteps = flag.Int("model.steps", 150, "how many steps to take")
)

// modelField is the rule for one field, at its simplest. Values are small numbers, and 0 is none.
type modelField struct {
	live, wish int
	theirs     bool
}

// ask is the operator stating a value. In a PUT with no resourceVersion or an apply, even the live one is its own.
func (f *modelField) ask(value int, write request) {
	switch {
	case value == f.live:
		if write.method == http.MethodPut || write.contentType == asApply {
			f.wish = value
		}
	case f.theirs && f.wish == value:
	default:
		*f = modelField{live: value, wish: value}
	}
}

// The fields: one of each shape.
const (
	scalarField = iota
	entryField
	atomicField
	countField
	// itemField is a list item that only the other manager ever has.
	itemField
	numFields
)

type modelValues [numFields]int

// manifest is the operator's whole Deployment.
func (v modelValues) manifest() string {
	return fmt.Sprintf(`{"apiVersion":"apps/v1","kind":"Deployment","metadata":{"name":"web","annotations":{"size":"%d"}},"spec":{"replicas":%d,
		"selector":{"matchLabels":{"app":"web"}},"template":{"metadata":{"labels":{"app":"web"}},"spec":{"nodeSelector":{"zone":"%d"},"containers":[%s]}}}}`,
		v[entryField], v[countField], v[atomicField], v.container())
}

func (v modelValues) container() string {
	return fmt.Sprintf(`{"name":"app","image":"app:1","env":[{"name":"OWN"}],"resources":{"requests":{"cpu":"%d"}}}`, v[scalarField])
}

func (v modelValues) jsonPatch() request {
	return patch(asJSONPatch, fmt.Sprintf(`[{"op":"add","path":"/metadata/annotations","value":{"size":"%d"}},{"op":"add","path":"/spec/replicas","value":%d},
		{"op":"add","path":"/spec/template/spec/nodeSelector","value":{"zone":"%d"}},{"op":"replace","path":"/spec/template/spec/containers/0","value":%s}]`,
		v[entryField], v[countField], v[atomicField], v.container()))
}

// setting is the other manager's write of one field. A value of 0 takes it out.
func setting(field, value int) request {
	text := fmt.Sprintf(`"%d"`, value)
	if value == 0 {
		text = "null"
	}
	write := map[int]request{
		scalarField: patchApp(requesting(text)),
		entryField:  patch(asMerge, `{"metadata":{"annotations":{"size":`+text+`}}}`),
		atomicField: patch(asMerge, `{"spec":{"template":{"spec":{"nodeSelector":{"zone":`+text+`}}}}}`),
		countField:  patch(asMerge, fmt.Sprintf(`{"spec":{"replicas":%d}}`, value)).onScale(),
		itemField:   patchApp(`"env":[{"name":"THEIRS",` + strings.Replace(`"value":`+text, `"value":null`, `"$patch":"delete"`, 1) + `}]`),
	}[field]
	return write.by("kubectl")
}

func valuesIn(t *testing.T, stored *unstructured.Unstructured) (v modelValues) {
	data, err := stored.MarshalJSON()
	require.NoError(t, err)
	object := reply{body: string(data)}
	texts := map[int]any{
		scalarField: cpuOf(object), entryField: object.value("metadata", "annotations", "size"),
		atomicField: object.value("spec", "template", "spec", "nodeSelector", "zone"), countField: object.value("spec", "replicas"),
	}
	for _, variable := range containerOf(object, "app")["env"].([]any) {
		if members := variable.(map[string]any); members["name"] == "THEIRS" {
			texts[itemField] = members["value"]
		}
	}
	for field, text := range texts {
		v[field], _ = strconv.Atoi(fmt.Sprint(text)) // none is 0
	}
	return v
}

func TestGeneratedStepsOfAnOperatorAndAnotherManagerFollowTheModel(t *testing.T) {
	s := newScene(t)
	s.startRoute(t, "{"+keepForManagers+"}")
	random := rand.New(rand.NewPCG(*modelSeed, 0))
	wants := modelValues{1, 1, 1, 1}
	var model [numFields]modelField
	askAll := func(write request) {
		for field := range itemField {
			model[field].ask(wants[field], write)
		}
	}
	askAll(post(wants.manifest()))
	version := s.guarded.must(t, deployment.collection(s.namespace), post(wants.manifest())).version()
	stored, err := dynamic.NewForConfigOrDie(s.cluster.Config).Resource(deployment.GroupVersionResource).Namespace(s.namespace).Watch(t.Context(), metav1.ListOptions{ResourceVersion: version})
	require.NoError(t, err)
	defer stored.Stop()

	var story []string
	kept := 0
	for range *modelSteps {
		field, value := random.IntN(numFields), 1+random.IntN(3)
		var write request
		writer := s.guarded
		switch action := random.IntN(10); {
		case action < 4:
			if action == 0 && field != countField {
				value = 0
			}
			if value == model[field].live || value == 0 && !model[field].theirs {
				continue
			}
			model[field].live, model[field].theirs = value, value != 0
			writer, write = s.admin, setting(field, value)
		case action == 4:
			write = put(asJSON, s.guarded.get(t, s.path(deployment)).body)
		case action == 5:
			wants[countField] = value
			body := scale(fmt.Sprintf(`"replicas":%d`, value))
			write = []request{put(asJSON, body), patch(asMerge, body), apply(body).forced()}[random.IntN(3)].onScale()
			model[countField].ask(value, write)
		default:
			if action == 6 {
				wants[field] = value
			}
			writes := []request{patch(asMerge, wants.manifest()), patch(asStrategic, wants.manifest()), wants.jsonPatch(), apply(wants.manifest()).forced()}
			for _, encoding := range s.encodings() {
				writes = append(writes, putAs(t, encoding, wants.manifest()))
			}
			write = writes[random.IntN(len(writes))]
			askAll(write)
		}
		story = append(story, fmt.Sprintf("%s %s %s wants %v, model %+v", write.method, write.path, write.contentType, wants, model))
		writer.must(t, s.path(deployment), write)

		var want modelValues
		for field, f := range model {
			if want[field] = f.live; writer == s.guarded && f.theirs && f.live != wants[field] {
				kept++
			}
		}
		for latest := s.stored(t, deployment).version(); version != latest; {
			object := (<-stored.ResultChan()).Object.(*unstructured.Unstructured)
			version = object.GetResourceVersion()
			require.Equal(t, want, valuesIn(t, object), "seed %d:\n%s", *modelSeed, strings.Join(story[max(0, len(story)-8):], "\n"))
		}
		require.Equal(t, want, valuesIn(t, &unstructured.Unstructured{Object: s.stored(t, deployment).object()}), "seed %d:\n%s", *modelSeed, strings.Join(story[max(0, len(story)-8):], "\n"))
	}
	require.Greater(t, kept, *modelSteps/5, "the two must really have disagreed")
}
