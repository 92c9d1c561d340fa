package policy

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"
)

const header = "apiVersion: replicaguard.io/v1alpha1\nkind: Policy\n"

var sample = &Policy{Routes: []Route{
	{
		ServiceAccounts: []string{"db/operator", "team-*/legacy"}, Namespaces: []string{"prod-*"}, Mode: Audit, Zero: ZeroOperator,
		WriteBack: []WriteBack{{Owner: schema.GroupKind{Group: "example.com", Kind: "Database"}, Names: []string{"*-reader"}, Path: []string{"spec", "readers", "replicas"}}},
		Keep: []Keep{{Resources: []string{"deployments.apps"}, Names: []string{"*"}, Paths: [][]string{
			{"spec", "template", "metadata", "annotations", "kubectl.kubernetes.io/restartedAt"}, {"metadata", "annotations", "*"},
		}}},
		HPAAnnotations: []HPAAnnotations{{Suffix: "-primary", Keys: []string{"metric-config.*"}, Retarget: []string{`workload="{target}"`}}},
	},
	{ServiceAccounts: []string{"*/operator"}},
}}

func sampleText(t *testing.T) string {
	data, err := os.ReadFile("testdata/v1alpha1.yaml")
	require.NoError(t, err)
	return string(data)
}

func TestAPolicyReadsTheSameHoweverItWasSaved(t *testing.T) {
	clean := sampleText(t)
	asJSON, err := yaml.YAMLToJSON([]byte(clean))
	require.NoError(t, err)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	require.NoError(t, err)
	for name, text := range map[string]string{
		"clean":              clean,
		"Windows":            "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"PowerShell":         utf16,
		"comments":           "# a policy\n" + strings.ReplaceAll(clean, "\n", " # why\n"),
		"empty documents":    "---\n# nothing\n---\n" + clean + "---\n",
		"joined files":       "\ufeff# ours\r\n---\r\n\ufeff" + clean + "\ufeff---\r\n",
		"JSON":               string(asJSON),
		"JSON with BOM":      "\ufeff" + strings.ReplaceAll(string(asJSON), "/", `\/`),
		"JSON with tabs":     "\ufeff{\r\n\t\"$schema\": \"policy.schema.json\",\r\n\t" + string(asJSON[1:]),
		"JSON, slash quoted": strings.ReplaceAll(string(asJSON), "/", `\/`),
		"a List":             `{"apiVersion":"v1","kind":"List","items":[` + string(asJSON) + `]}`,
	} {
		parsed, err := Parse([]byte(text))
		assert.NoError(t, err, name)
		assert.Equal(t, sample, parsed, name)
	}
}

// faults are routes that both the loader and the schema must refuse, with the loader's words.
var faults = map[string]string{
	`[{mod: audit}]`:                          `line 3, column 11: routes[0]: unknown field "mod"; allowed: serviceAccounts, namespaces, mode, zero, view, viewResources, writeBack, keep, hpaAnnotations`,
	`[{}, {mode: Audit}]`:                     `line 3, column 21: routes[1].mode: "Audit" is not valid; allowed: enforce, audit, pass`,
	`[{mode: }]`:                              `routes[0].mode: must be a string`,
	`[{zero: 0}]`:                             `allowed: auto, operator, autoscaler`,
	`{mode: audit}`:                           `routes: must be a list`,
	`[audit]`:                                 `routes[0]: must be a mapping`,
	`[{serviceAccounts: a/b}]`:                `must be a list`,
	`[{serviceAccounts: []}]`:                 `the list is empty`,
	`[{serviceAccounts: }]`:                   `the list is empty`,
	`[{serviceAccounts: ["*"]}]`:              `serviceAccounts[0]: "*" is not valid; write NAMESPACE/NAME`,
	`[{serviceAccounts: ["a:b"]}]`:            `write NAMESPACE/NAME`,
	`[{namespaces: [Prod]}]`:                  `a namespace in lower case`,
	`[{writeBack: [{owner: A.b}]}]`:           `writeBack[0]: the field "path" is missing`,
	`[{writeBack: [{owner: a.b, path: /a}]}]`: `write Kind.group`,
	`[{writeBack: [{owner: A.b, path: .spec.replicas}]}]`:         `write a JSON Pointer`,
	`[{writeBack: [{owner: A.b, path: "/a/*"}]}]`:                 `cannot hold *`,
	`[{writeBack: [{owner: A, path: /a, names: [a/b]}]}]`:         `an object's name`,
	`[{keep: [{resources: [Deployment], paths: [/a]}]}]`:          `a plural resource`,
	`[{keep: [{resources: [services], paths: [/a~b]}]}]`:          `write / as ~1`,
	`[{keep: [{resources: [services], paths: [/a/]}]}]`:           `write a JSON Pointer`,
	`[{keep: [{paths: [/a]}]}]`:                                   `the field "resources" is missing`,
	`[{hpaAnnotations: [{suffix: "", keys: [a]}]}]`:               `the end of an HPA's name`,
	`[{hpaAnnotations: [{suffix: a, keys: ["a b"]}]}]`:            `an annotation key`,
	`[{hpaAnnotations: [{suffix: a, keys: [a], retarget: [b]}]}]`: `text that holds {target}`,
}

func TestAFaultNamesItsPlaceAndTheFix(t *testing.T) {
	cases := map[string]string{
		"":                                    "the policy is empty",
		"# to do\n":                           "the policy is empty",
		"kind: Policy":                        `the field "apiVersion" is missing`,
		"apiVersion: v1\nkind: Policy":        "allowed: replicaguard.io/v1alpha1",
		header + "---\n" + header:             "line 4: a second document",
		header + "routes: []\nroutes: []":     `line 4, column 1: the field "routes" is given twice`,
		header + "routes: [{namespaces: [*]}": "quote any value that starts with *",
		header + "routes:\n\t- mode: audit":   "line 4 is indented with a tab",
		header + "\n# caf\xe9\n":              "line 4 has a byte that is not UTF-8",
		header + "\n# it\u0092s\n":            `line 4 has the control character "\u0092"`,
		header + "routes: " + strings.Repeat("[", 100_000): "exceeded max depth",
		strings.Repeat("#", 1<<20+1):                       "larger than 1 MiB",
		header + fmt.Sprintf("routes: [&r {keep: [&k {resources: [a], paths: [%s]}, %s]}, %s]",
			strings.Repeat("/a, ", 1000), strings.Repeat("*k, ", 1000), strings.Repeat("*r, ", 1000)): "once its aliases are expanded",
	}
	for routes, want := range faults {
		cases[header+"routes: "+routes] = want
	}
	for text, want := range cases {
		_, err := Parse([]byte(text))
		assert.ErrorContains(t, err, want, "%.200s", text)
	}
}

func TestTheSchemaAgreesWithTheLoader(t *testing.T) {
	validator, err := jsonschema.NewCompiler().Compile("../../docs/policy.schema.json")
	require.NoError(t, err)
	texts := []string{header, header + "routes:", header + "routes: [{keep: []}]", header + "x: 1", "kind: Policy", "apiVersion: v1\nkind: Policy"}
	for _, route := range []string{
		"view: asked", "view: true", "viewResources: [a.b]", "viewResources: []", "viewResources: [A]",
		`keep: [{resources: [a], paths: [/a], managers: ["A b*"]}]`, `keep: [{resources: [a], paths: [/a], managers: [""]}]`, `keep: [{resources: [a], paths: [/a], managers: []}]`,
	} {
		texts = append(texts, header+"routes: [{"+route+"}]")
	}
	for routes := range faults {
		texts = append(texts, header+"routes: "+routes)
	}
	// The sample holds every field. Leaving out or renaming each line in turn tests what is required and what is known.
	lines := strings.Split(sampleText(t), "\n")
	for i, line := range lines {
		for _, replacement := range []string{line, "", strings.Replace(line, ":", "x:", 1)} {
			texts = append(texts, strings.Join(lines[:i], "\n")+"\n"+replacement+"\n"+strings.Join(lines[i+1:], "\n"))
		}
	}
	valid := 0
	for _, text := range texts {
		var value any
		if yaml.UnmarshalStrict([]byte(text), &value) != nil {
			continue
		}
		_, err := Parse([]byte(text))
		assert.Equal(t, err == nil, validator.Validate(value) == nil, "the loader says %v of:\n%s", err, text)
		if err == nil {
			valid++
		}
	}
	assert.Greater(t, valid, len(lines))
}

// The chart refuses a key that its schema lacks, so a new rule would otherwise be missing from a gateway.
func TestTheChartsSchemaHasEveryFieldOfARoute(t *testing.T) {
	data, err := os.ReadFile("../../deploy/chart/values.schema.json")
	require.NoError(t, err)
	type node struct {
		Properties map[string]node
		Items      *node
	}
	var chart node
	require.NoError(t, json.Unmarshal(data, &chart))

	var keys []string
	for field := range reflect.TypeFor[Route]().Fields() {
		if key, _, _ := strings.Cut(field.Tag.Get("json"), ","); key != "" {
			keys = append(keys, key)
		}
	}
	assert.ElementsMatch(t, keys, slices.Collect(maps.Keys(chart.Properties["routes"].Items.Properties)))
}
