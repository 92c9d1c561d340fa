package asked

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"replicaguard.io/replicaguard/internal/policy"
	"replicaguard.io/replicaguard/pkg/rewrite"
)

// storedNote is the first format. It must be read for good.
const storedNote = `{"for":"deployments.apps/shop/web","by":{"ops/operator":{"replicas":2}}}`

func newView() *View {
	return &View{
		Subject: Subject{Caller: "ops/operator", Resource: appsv1.Resource("deployments"), Namespace: "shop", Name: "web"},
		Route:   policy.Route{Zero: policy.ZeroAuto}, Path: scalePath, Autoscaled: true,
	}
}

func show(t *testing.T, v *View, workload string) string {
	object, err := rewrite.ParseObject("", rewrite.Resource{}, []byte(workload))
	require.NoError(t, err)
	shown, err := object.With(v.Workload(object))
	require.NoError(t, err)
	return string(shown)
}

func TestTheNoteKeepsItsFormat(t *testing.T) {
	assert.Equal(t, storedNote, newView().Text(nil, Entry{Replicas: new(int64(2))}, "")) //nolint:testifylint // its very bytes count, since a change makes a new generation
}

func TestWhenTheAskedCountIsShown(t *testing.T) {
	edited := func(from, to string) string { return strings.Replace(storedNote, from, to, 1) }
	for name, c := range map[string]struct {
		note       string
		live, want int
		change     func(*View)
	}{
		"a kept count":         {storedNote, 5, 2, nil},
		"a note with more":     {edited(`"replicas"`, `"later":[1],"replicas"`), 5, 2, nil},
		"no autoscaler":        {storedNote, 5, 5, func(v *View) { v.Autoscaled = false }},
		"someone's 0":          {storedNote, 0, 0, nil},
		"the autoscaler's 0":   {storedNote, 0, 2, func(v *View) { v.ClaimsZero = true }},
		"an asked 0":           {edited(":2", ":0"), 5, 5, func(v *View) { v.Route.Zero = policy.ZeroAutoscaler }},
		"another caller's":     {edited("ops/", "dev/"), 5, 5, nil},
		"another object's":     {edited("/web", "/db"), 5, 5, nil},
		"a generated name's":   {edited("/web", "/w*"), 5, 2, nil},
		"a count out of range": {edited(":2", ":9999999999"), 5, 5, nil},
		"no JSON":              {"2", 5, 5, nil},
		"an empty one":         {"", 5, 5, nil},
		"writeBack to its owner": {storedNote, 5, 5, func(v *View) {
			v.Route.WriteBack = []policy.WriteBack{{Owner: schema.GroupKind{Group: "example.com", Kind: "Shop"}}}
		}},
		"writeBack to another kind": {storedNote, 5, 2, func(v *View) {
			v.Route.WriteBack = []policy.WriteBack{{Owner: schema.GroupKind{Group: "example.com", Kind: "Bank"}}}
		}},
	} {
		v := newView()
		if c.change != nil {
			c.change(v)
		}
		const workload = `{"metadata":{"generateName":"w","ownerReferences":[{"apiVersion":"example.com/v1","kind":"Shop"}]%s},"spec":{"replicas":%d,"future":9007199254740993}}`
		noted := fmt.Sprintf(`,"annotations":{%q:%q}`, Key, c.note)
		assert.JSONEq(t, fmt.Sprintf(workload, "", c.want), show(t, v, fmt.Sprintf(workload, noted, c.live)), name)
	}
}

func TestTheNoteIsHiddenInManagedFieldsToo(t *testing.T) {
	const held = `"f:` + Key + `":{}`
	got := show(t, newView(), `{"metadata":{"annotations":{"a":"1","`+Key+`":""},"managedFields":[
		{"manager":"only","fieldsV1":{"f:metadata":{"f:annotations":{".":{},`+held+`}}}},
		{"manager":"spec","future":1,"fieldsV1":{"f:metadata":{"f:annotations":{`+held+`}},"f:spec":{}}},
		{"manager":"more","fieldsV1":{"f:metadata":{"f:annotations":{".":{},"f:a":{},`+held+`}}}},
		{"manager":"none","fieldsV1":{"f:status":{}}}]}}`)
	assert.JSONEq(t, `{"metadata":{"annotations":{"a":"1"},"managedFields":[
		{"manager":"spec","future":1,"fieldsV1":{"f:spec":{}}},
		{"manager":"more","fieldsV1":{"f:metadata":{"f:annotations":{".":{},"f:a":{}}}}},
		{"manager":"none","fieldsV1":{"f:status":{}}}]}}`, got)
}
