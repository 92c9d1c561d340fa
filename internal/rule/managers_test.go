package rule

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"

	"replicaguard.io/replicaguard/internal/asked"
	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/pkg/rewrite"
)

const keepSpec = `keep: [{resources: ["*"], paths: [/spec], managers: ["na*"]}]`

// contested plans a write of one spec over a live one, of which a manager holds some fields, after the operator
// has asked for an earlier spec. It returns the spec that would be stored.
func contested(t *testing.T, s scene, earlier, liveSpec, manager, fields, asked string) (stored string, w *Write, p Plan) {
	s.route = cmp.Or(s.route, keepSpec)
	annotations := "null"
	if earlier != "" {
		_, created := scene{route: s.route, creates: true, body: `{"spec":` + earlier + `}`}.plan(t)
		object, err := rewrite.ParseObject("", widgets, created.Body)
		require.NoError(t, err)
		annotations = string(object.Value("metadata", "annotations"))
	}
	liveObject := fmt.Sprintf(`{"metadata":{"resourceVersion":"7","annotations":%s,"managedFields":[{"manager":%q,"fieldsV1":{"f:spec":%s}}]},"spec":%s}`, annotations, manager, fields, liveSpec)
	s.body, s.objects = `{"spec":`+asked+`}`, live(liveObject)
	w, p = s.plan(t)
	result := []byte(cmp.Or(string(p.Body), s.body))
	if s.contentType == asMerge {
		var err error
		result, err = jsonpatch.MergePatch([]byte(liveObject), result)
		require.NoError(t, err)
	}
	var object struct{ Spec json.RawMessage }
	require.NoError(t, json.Unmarshal(result, &object))
	return cmp.Or(string(object.Spec), "{}"), w, p
}

func TestManagers(t *testing.T) {
	const a, item = `{"f:a":{}}`, `{"f:l":{"k:{\"id\":\"t\"}":{".":{},"f:id":{},"f:v":{}}}}`
	for name, c := range map[string]struct {
		contentType                        string
		earlier, live, fields, asked, want string
		kept                               string
	}{
		"the old wish":                  {"", `{"a":1}`, `{"a":3}`, a, `{"a":1}`, `{"a":3}`, "/spec/a"},
		"a first request":               {"", "", `{"a":3}`, a, `{"a":5}`, `{"a":3}`, "/spec/a"},
		"something new":                 {"", `{"a":1}`, `{"a":3}`, a, `{"a":5}`, `{"a":5}`, ""},
		"something new elsewhere":       {"", `{"a":1,"ab":1}`, `{"a":3,"ab":1}`, a, `{"a":1,"ab":2}`, `{"a":3,"ab":2}`, "/spec/a"},
		"the live value":                {"", `{"a":1}`, `{"a":3}`, a, `{"a":3}`, `{"a":3}`, ""},
		"no value":                      {"", `{"a":1}`, `{"a":3}`, a, `{}`, `{"a":3}`, "/spec/a"},
		"false is a value":              {"", `{"a":true}`, `{"a":false}`, a, `{"a":true}`, `{"a":false}`, "/spec/a"},
		"an empty one is none":          {"", `{"a":{"x":1}}`, `{"a":{}}`, a, `{"a":{"x":1}}`, `{"a":{"x":1}}`, ""},
		"a quantity in other words":     {"", `{"limits":{"a":"1Gi"}}`, `{"limits":{"a":"2Gi"}}`, `{"f:limits":` + a + `}`, `{"limits":{"a":1073741824}}`, `{"limits":{"a":"2Gi"}}`, "/spec/limits/a"},
		"text is no quantity":           {"", `{"a":"1"}`, `{"a":"3"}`, a, `{"a":"1.0"}`, `{"a":"1.0"}`, ""},
		"an atomic value":               {"", `{"a":{"x":1}}`, `{"a":{"x":2,"y":2}}`, a, `{"a":{"x":1}}`, `{"a":{"x":2,"y":2}}`, "/spec/a"},
		"a patch that merges into one":  {asMerge, `{"a":{"x":1}}`, `{"a":{"x":2,"y":2}}`, a, `{"a":{"x":1}}`, `{"a":{"x":2,"y":2}}`, "/spec/a"},
		"less in an atomic value":       {"", `{"a":{"x":1,"y":1}}`, `{"a":{"x":2,"y":1}}`, a, `{"a":{"x":1}}`, `{"a":{"x":1}}`, ""},
		"an apply is stripped":          {asApply, `{"a":1,"b":1}`, `{"a":3}`, a, `{"a":1,"b":1}`, `{"b":1}`, "/spec/a"},
		"also of the live value":        {asApply, `{"a":1,"b":1}`, `{"a":3}`, a, `{"a":3,"b":1}`, `{"b":1}`, ""},
		"an item keeps its place":       {"", "", `{"l":[{"id":"o"},{"id":"t","v":1},{"id":"p"}]}`, item, `{"l":[{"id":"n"},{"id":"o"},{"id":"p"}]}`, `{"l":[{"id":"n"},{"id":"o"},{"id":"t","v":1},{"id":"p"}]}`, "/spec/l/t"},
		"an item in a list that is cut": {asMerge, "", `{"l":[{"id":"o"},{"id":"t","v":1}]}`, item, `{"l":null}`, `{"l":[{"id":"t","v":1}]}`, "/spec/l"},
		"an apply adds to an item":      {asApply, "", `{"l":[{"id":"t","v":1}]}`, item, `{"l":[{"id":"t","v":2,"w":1}]}`, `{"l":[{"id":"t","w":1}]}`, "/spec/l/t/v"},

		"a new order in an atomic list": {"", `{"a":[{"name":"x"},{"name":"y"}]}`, `{"a":[{"name":"x"},{"name":"z"}]}`, a, `{"a":[{"name":"y"},{"name":"x"}]}`, `{"a":[{"name":"y"},{"name":"x"}]}`, ""},
		"its old order":                 {"", `{"a":[{"name":"x"},{"name":"y"}]}`, `{"a":[{"name":"y"},{"name":"x"}]}`, a, `{"a":[{"name":"x"},{"name":"y"}]}`, `{"a":[{"name":"y"},{"name":"x"}]}`, "/spec/a"},
		"a named item that has a port":  {"", `{"l":[{"name":"x","port":1,"v":1}]}`, `{"l":[{"name":"x","port":1,"v":2}]}`, `{"f:l":{"k:{\"name\":\"x\"}":{"f:v":{}}}}`, `{"l":[{"name":"x","port":1,"v":3}]}`, `{"l":[{"name":"x","port":1,"v":3}]}`, ""},

		"a dropped 0":      {"", "", `{"replicas":0}`, `{"f:replicas":{}}`, `{}`, `{}`, ""},
		"an old count":     {"", `{"replicas":3}`, `{"replicas":7}`, `{"f:replicas":{}}`, `{"replicas":3}`, `{"replicas":7}`, "/spec/replicas"},
		"a new count":      {"", `{"replicas":3}`, `{"replicas":7}`, `{"f:replicas":{}}`, `{"replicas":4}`, `{"replicas":4}`, ""},
		"an old 0":         {"", `{"replicas":0}`, `{"replicas":7}`, `{"f:replicas":{}}`, `{"replicas":0}`, `{"replicas":7}`, "/spec/replicas"},
		"a new 0":          {"", `{"replicas":3}`, `{"replicas":7}`, `{"f:replicas":{}}`, `{"replicas":0}`, `{"replicas":0}`, ""},
		"nobody's 0":       {"", `{"replicas":3}`, `{"replicas":0}`, a, `{"replicas":3}`, `{"replicas":3}`, ""},
		"a dropped count":  {"", "", `{"replicas":7}`, `{"f:replicas":{}}`, `{}`, `{"replicas":7}`, "/spec/replicas"},
		"an invalid count": {"", "", `{"replicas":7}`, `{"f:replicas":{}}`, `{"replicas":-1}`, `{"replicas":-1}`, ""},
	} {
		t.Run(name, func(t *testing.T) {
			stored, w, p := contested(t, scene{contentType: c.contentType}, c.earlier, c.live, "nanny", c.fields, c.asked)
			assert.JSONEq(t, c.want, stored)
			assert.Equal(t, c.kept, strings.Join(p.Decision.KeptFields, ","))
			assert.Equal(t, c.kept != "", strings.Join(p.Decision.KeptFor, ",") == "nanny")
			assert.Empty(t, problems(w, p))
		})
	}
}

func TestAManagerThatNoRuleNamesKeepsOnlyWhatIsDropped(t *testing.T) {
	stored, w, p := contested(t, scene{}, `{"a":1}`, `{"a":3,"b":3}`, "someone", `{"f:a":{},"f:b":{}}`, `{"a":1}`)
	assert.JSONEq(t, `{"a":1,"b":3}`, stored)
	assert.Contains(t, problems(w, p)[finding.RuleFailed], "/spec/a: the write undid a change")
}

func TestTheAnnotationOfValuesKeepsItsFormat(t *testing.T) {
	_, p := scene{route: keepSpec, creates: true, body: `{"spec":{"containers":[{"name":"app","args":["x"],"resources":{"requests":{"cpu":0.1}}}]}}`}.plan(t)
	object, err := rewrite.ParseObject("", widgets, p.Body)
	require.NoError(t, err)
	assert.JSONEq(t, `{"for":"deployments.apps/shop/web","by":{"ops/operator":{
		"values":{"/spec/containers/app/args":"*zWXqLCrZ","/spec/containers/app/name":"Tl7xRMUc","/spec/containers/app/resources/requests/cpu":"S8EtG-0k"}}}}`, object.Text(asked.Path...))
}

func TestTheAnnotationIsBounded(t *testing.T) {
	var members []string
	for i := range 3000 {
		members = append(members, fmt.Sprintf(`"key%d":1`, i))
	}
	w, p := scene{route: keepSpec, creates: true, body: `{"spec":{` + strings.Join(members, ",") + `}}`}.plan(t)
	assert.Nil(t, p.Body)
	assert.Contains(t, problems(w, p)[finding.RuleFailed], "narrow them")
}
