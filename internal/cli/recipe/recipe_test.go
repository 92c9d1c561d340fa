package recipe

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"replicaguard.io/replicaguard/internal/guard"
	"replicaguard.io/replicaguard/internal/policy"
)

const (
	head = "apiVersion: replicaguard.io/v1alpha1\nkind: Recipe\nname: queue\n"
	full = head + `summary: It resets its workers.
checked: [1.10]
cautions: [Workers drop their jobs.]
inject:
  workload: "*queue"
  container: manager
  via: kubeconfig
  legacySidecar: true
  watchNamespaces: &watched [010, no]
  port: 7444
  adminPort: 7644
  view: asked
routes:
  - namespaces: *watched # the same ones
    zero: operator
    keep:
`
)

func mustParse(t *testing.T, text string) Recipe {
	t.Helper()
	recipe, err := Parse([]byte(text))
	require.NoError(t, err)
	return recipe
}

func TestParseKeepsEveryValueAsWritten(t *testing.T) {
	recipe := mustParse(t, full)

	assert.Equal(t, []string{"1.10"}, recipe.Checked)
	assert.Equal(t, Defaults{"*queue", "manager", guard.ViaKubeconfig, true, []string{"010", "no"}, 7444, 7644, policy.ViewAsked}, recipe.Inject)
	parsed, err := policy.Parse(recipe.Policy())
	require.NoError(t, err)
	assert.Equal(t, []policy.Route{{Namespaces: []string{"010", "no"}, Zero: policy.ZeroOperator}}, parsed.Routes)
}

func TestARecipeWithoutRoutesHasNoPolicy(t *testing.T) {
	for _, routes := range []string{"", "routes:", "routes: []"} {
		assert.Nil(t, mustParse(t, head+routes).Policy(), routes)
	}
}

func TestAFileAsPeopleSaveItReadsTheSame(t *testing.T) {
	want := mustParse(t, full)
	asJSON, err := json.MarshalIndent(want, "", "\t")
	require.NoError(t, err)
	asYAML, err := yaml.Marshal(want)
	require.NoError(t, err)
	for name, text := range map[string]string{
		"CRLF and BOM":    "\ufeff" + strings.ReplaceAll(full, "\n", "\r\n"),
		"empty documents": "---\n# ours\n---\n" + full + "---\n",
		"joined files":    "\ufeff# ours\n---\n\ufeff" + full,
		"merge keys":      strings.NewReplacer("kind: Recipe", "<<: {kind: Recipe}", "zero: operator", "<<: {zero: operator, namespaces: [other]}").Replace(full),
		"JSON":            string(asJSON),
		"printed YAML":    string(asYAML),
		"List":            `{"apiVersion": "v1", "kind": "List", "items": [` + string(asJSON) + "]}",
	} {
		assert.Equal(t, want, mustParse(t, text), name)
	}
}

func TestParseNamesTheFault(t *testing.T) {
	for _, tc := range []struct{ text, want string }{
		{"", "it is empty"},
		{"# nothing", "it is empty"},
		{head + "# \x96", "line 4 has a byte that is not UTF-8"},
		{"just text", "must be a mapping with the fields apiVersion, kind, name"},
		{head + "---\n" + head, "line 5: a second document"},
		{head + "inject: {workload: *-manager}", "quote any value that starts with *"},
		{"kind: Policy", "pass it with --policy"},
		{"kind: Recipe", `the field "name" is missing`},
		{head + "name: again", `line 4, column 1: the field "name" is given twice`},
		{head + "inject:\n  contaner: x", `line 5, column 3: inject: unknown field "contaner"; allowed: workload, container`},
		{head + "inject: {via: gateway}", "allowed: in-cluster, kubeconfig"},
		{head + "inject: {view: on}", "allowed: auto, live, asked"},
		{head + "inject: {port: 443}", "from 1024 to 65535"},
		{head + "inject: {legacySidecar: maybe}", "allowed: true, false"},
		{head + "routes:\n  - zero: never", `line 5, column 11: routes[0].zero: "never" is not valid; allowed: auto`},
		{head + strings.Repeat("#", 1<<20), "larger than 1 MiB"},
		{head + "summary: &a " + strings.Repeat("a", 1<<17) + "\nroutes: [{namespaces: [" + strings.Repeat("*a,", 1000) + "]}]", "use fewer aliases"},
	} {
		_, err := Parse([]byte(tc.text))
		assert.ErrorContains(t, err, tc.want)
	}
}

func TestShippedRecipesAreCompleteAndDocumented(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/settings.md")
	require.NoError(t, err)
	recipes, err := Shipped()
	require.NoError(t, err)
	require.NotEmpty(t, recipes)
	for _, recipe := range recipes {
		t.Run(recipe.Name, func(t *testing.T) {
			fromFile, err := Find(filepath.Join("shipped", recipe.Name+".yaml"))
			require.NoError(t, err)
			assert.Equal(t, recipe, fromFile)
			assert.Empty(t, guard.PolicyNotes(recipe.Policy()))
			assert.NotEmpty(t, recipe.Summary)
			assert.NotEmpty(t, recipe.Source)
			assert.NotEmpty(t, recipe.Checked)
			for _, text := range append(recipe.Checked, "--recipe "+recipe.Name) {
				assert.True(t, strings.Contains(string(manual), text), "docs/settings.md lacks %q", text) //nolint:testifylint // Contains would print the page.
			}
		})
	}
}

func TestFindSaysWhatThereIs(t *testing.T) {
	recipes, err := Shipped()
	require.NoError(t, err)
	_, err = Find("no-such-recipe")
	assert.ErrorContains(t, err, "one of: "+recipes[0].Name)
	_, err = Find(t.TempDir())
	assert.ErrorContains(t, err, "give the path of a readable file")
}
