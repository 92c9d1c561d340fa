package inject

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"
)

// asYAMLList returns documents as kubectl get -o yaml prints them.
func asYAMLList(t *testing.T, documents string) string {
	t.Helper()
	var items []any
	for _, object := range decode(t, strings.NewReplacer("      annotations:\n", "", "      volumes: []\n", "").Replace(documents)) {
		items = append(items, object.Object)
	}
	text, err := yaml.Marshal(map[string]any{"apiVersion": "v1", "kind": "List", "items": items})
	require.NoError(t, err)
	return string(text)
}

// manyObjects returns an operator amid bindings, which inject reads for its namespace, in each form of input.
func manyObjects(t testing.TB, count int) map[string][]byte {
	t.Helper()
	var documents, items strings.Builder
	var objects []string
	for i := range count {
		object := fmt.Sprintf(`{"apiVersion":"rbac.authorization.k8s.io/v1","kind":"RoleBinding","metadata":{"name":"b%d","namespace":"ops"},`+
			`"roleRef":{"kind":"Role","name":"shop"},"subjects":[{"kind":"ServiceAccount","name":"shop","namespace":"ops"}]}`, i)
		if i == count/2 {
			object = `{"apiVersion":"apps/v1","kind":"Deployment","metadata":{"name":"shop"},` +
				`"spec":{"template":{"spec":{"serviceAccountName":"shop","containers":[{"name":"manager"}]}}}}`
		}
		text, err := yaml.JSONToYAML([]byte(object))
		require.NoError(t, err)
		objects = append(objects, object)
		documents.WriteString("---\n" + string(text))
		items.WriteString("- " + strings.ReplaceAll(strings.TrimSpace(string(text)), "\n", "\n  ") + "\n")
	}
	return map[string][]byte{
		"YAML documents": []byte(documents.String()),
		"YAML List":      []byte("apiVersion: v1\nitems:\n" + items.String() + "kind: List\n"),
		"JSON objects":   []byte(strings.Join(objects, "\n")),
		"JSON List":      []byte(`{"apiVersion":"v1","items":[` + strings.Join(objects, ",") + `],"kind":"List"}`),
	}
}

// Allocations stand in for time, since they do not depend on the machine.
func TestAListCostsLittleMoreThanItsDocumentsAndGrowsLinearly(t *testing.T) {
	allocations := func(input []byte) float64 {
		return testing.AllocsPerRun(1, func() { run(t, string(input), withImage) })
	}
	few, many := manyObjects(t, 100), manyObjects(t, 400)
	for list, documents := range map[string]string{"YAML List": "YAML documents", "JSON List": "JSON objects"} {
		cost := allocations(many[list])
		assert.Less(t, cost, 2*allocations(many[documents]), list)
		assert.Less(t, cost, 4*allocations(few[list]), list)
	}
}

func BenchmarkRun(b *testing.B) {
	for _, count := range []int{5000, 20000} {
		inputs := manyObjects(b, count)
		for _, form := range []string{"YAML documents", "YAML List", "JSON objects", "JSON List"} {
			b.Run(fmt.Sprint(form, "/", count), func(b *testing.B) {
				for b.Loop() {
					_, err := runOn(inputs[form], withImage)
					require.NoError(b, err)
				}
			})
		}
	}
}
