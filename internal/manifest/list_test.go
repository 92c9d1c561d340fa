package manifest

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// listLayouts give the text before, of, between and after a List's items.
var listLayouts = [][4]string{
	{"apiVersion: v1\nitems:\n", "- env:\n  - a%d\n", "", "kind: List\n"},
	{"kind: List\r\nitems:\r\n  # First.\r\n", "  -\r\n    env:\r\n      - |+\r\n        a%d\r\n\r\n", "  # Next.\r\n", ""},
	{"---\n{kind: \"List\", items: [", "{\n  env: [\"a%d\"], # Why.\n}", ", ", ",]}\n"},
	{"{\n  \"items\": [\n    ", "{\"env\": [\"a%d\"]}", " ,\n    ", "\n  ],\n  \"kind\": \"List\"\n}\n"},
	{`{"kind":"PodList","items":[`, `{"env":["é%d"]}`, ",", "]}"},
}

func TestAListThatWasCutIsEditedAsAWholeOne(t *testing.T) {
	checkSeeded(t, func(t *rapid.T) {
		layout := rapid.SampledFrom(listLayouts).Draw(t, "layout")
		items := make([]string, rapid.IntRange(1, 6).Draw(t, "items"))
		for i := range items {
			items[i] = fmt.Sprintf(layout[1], i)
		}
		cut, err := Parse(File{Data: []byte(layout[0] + strings.Join(items, layout[2]) + layout[3])})
		require.NoError(t, err)
		d := cut.documents[0]
		require.Len(t, d.items, len(items))
		whole := &document{text: d.wholeText(), eol: d.eol}
		require.NoError(t, whole.read())

		for range 5 {
			at := Path{itemsKey}.At(rapid.IntRange(0, len(d.items)-1).Draw(t, "index"))
			value, edit := any(map[string][]string{"env": {"new"}}), rapid.IntRange(0, 3).Draw(t, "edit")
			switch edit {
			case 0:
				at, value = at.To("env", Append), "more"
			case 1:
				at = Path{itemsKey, Append}
			}
			for _, target := range []*Object{{doc: d}, {doc: whole}} {
				if edit == 2 && len(items) > 1 {
					require.NoError(t, target.Remove(at))
				} else {
					require.NoError(t, target.Add(at, value))
				}
			}
			require.Equal(t, whole.text, d.wholeText())
			items = make([]string, len(d.items))
			for i, item := range d.items {
				want, err := whole.lookUp(Path{itemsKey}.At(i))
				require.NoError(t, err)
				require.JSONEq(t, string(want), string(item.value))
			}
		}
	})
}

func TestAnAliasBetweenItemsIsSeen(t *testing.T) {
	stream, err := Parse(File{Data: []byte("kind: List\nitems:\n- env: &e [a]\n- env: [b]\n- env: *e\n- env: [c]\n")})
	require.NoError(t, err)
	objects, err := stream.Objects()
	require.NoError(t, err)
	require.ErrorContains(t, objects[0].Add(Path{"env", Append}, "x"), "items.0.env.- cannot be edited")
	require.NoError(t, objects[3].Add(Path{"env", Append}, "x"))
	var env json.RawMessage
	require.NoError(t, objects[2].Decode(Path{"env"}, &env))
	require.JSONEq(t, `["a"]`, string(env))
}
