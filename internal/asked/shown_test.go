package asked

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"

	"replicaguard.io/replicaguard/pkg/rewrite"
)

// stored formats must be read for good.
const (
	firstFormat = `{"for":"deployments.apps/shop/web","by":{"ops/operator":{"replicas":2}}}`
	withImage   = `{"for":"deployments.apps/shop/web","by":{"ops/operator":{"replicas":2,"image":"operator:1"}}}`
)

var entryKey = EntryKey{Caller: "ops/operator", Resource: appsv1.Resource("deployments"), Namespace: "shop", Name: "web"}

func parseObject(t *testing.T, workload string) *rewrite.Object {
	object, err := rewrite.ParseObject("", rewrite.Resource{}, []byte(workload))
	require.NoError(t, err)
	return object
}

func show(t *testing.T, workload string) string {
	object := parseObject(t, workload)
	shown, err := object.With(append(entryKey.Hide(object), entryKey.Read(object).Show(object, []string{"spec", "replicas"})...))
	require.NoError(t, err)
	return string(shown)
}

//nolint:testifylint // its very bytes count, since a change makes a new generation
func TestTheAnnotationKeepsItsFormat(t *testing.T) {
	assert.Equal(t, firstFormat, entryKey.Text(nil, Entry{Replicas: 2}, ""))
	assert.Equal(t, withImage, entryKey.Text(nil, Entry{}.WithCount(2, "operator:1"), ""))
}

func TestTheAnnotationGoesWithItsLastEntry(t *testing.T) {
	annotated := func(text string) *rewrite.Object {
		return parseObject(t, fmt.Sprintf(`{"metadata":{"annotations":{%q:%q}}}`, Key, text))
	}
	other := entryKey
	other.Caller = "ops/other"
	shared := annotated(other.Text(annotated(withImage), Entry{Replicas: 3}, ""))

	assert.JSONEq(t, withImage, other.Text(shared, Entry{}, ""))
	assert.Empty(t, entryKey.Text(annotated(withImage), entryKey.Read(shared).WithCount(0, "operator:1"), ""))
}

func TestWhatACallerIsShown(t *testing.T) {
	edited := func(from, to string) string { return strings.Replace(firstFormat, from, to, 1) }
	for name, c := range map[string]struct {
		annotation string
		live, want int
		hidden     bool
	}{
		"its count":            {firstFormat, 5, 2, true},
		"at 0":                 {withImage, 0, 2, true},
		"an entry with more":   {edited(`"replicas"`, `"later":[1],"replicas"`), 5, 2, true},
		"an asked 0":           {edited(":2", ":0"), 5, 5, true},
		"another object's":     {edited("/web", "/db"), 5, 5, true},
		"a generated name's":   {edited("/web", "/w*"), 5, 2, true},
		"a count out of range": {edited(":2", ":9999999999"), 5, 5, true},
		"another caller's":     {edited("ops/", "dev/"), 5, 5, false},
		"no JSON":              {"2", 5, 5, false},
		"an empty one":         {"", 5, 5, false},
	} {
		const workload = `{"metadata":{"generateName":"w"%s},"spec":{"replicas":%d,"future":9007199254740993}}`
		stored, shown := fmt.Sprintf(`,"annotations":{%q:%q}`, Key, c.annotation), ""
		if !c.hidden {
			shown = stored
		}
		assert.JSONEq(t, fmt.Sprintf(workload, shown, c.want), show(t, fmt.Sprintf(workload, stored, c.live)), name)
	}
}

func TestTheAnnotationIsHiddenInManagedFieldsToo(t *testing.T) {
	const held = `"f:` + Key + `":{}`
	got := show(t, `{"metadata":{"annotations":{"a":"1","`+Key+`":`+strconv.Quote(firstFormat)+`},"managedFields":[
		{"manager":"only","fieldsV1":{"f:metadata":{"f:annotations":{".":{},`+held+`}}}},
		{"manager":"spec","future":1,"fieldsV1":{"f:metadata":{"f:annotations":{`+held+`}},"f:spec":{}}},
		{"manager":"more","fieldsV1":{"f:metadata":{"f:annotations":{".":{},"f:a":{},`+held+`}}}},
		{"manager":"none","fieldsV1":{"f:status":{}}}]}}`)
	assert.JSONEq(t, `{"metadata":{"annotations":{"a":"1"},"managedFields":[
		{"manager":"spec","future":1,"fieldsV1":{"f:spec":{}}},
		{"manager":"more","fieldsV1":{"f:metadata":{"f:annotations":{".":{},"f:a":{}}}}},
		{"manager":"none","fieldsV1":{"f:status":{}}}]}}`, got)
}
