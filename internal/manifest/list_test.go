package manifest

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"
)

// listLayouts give the text before, of, between and after a List's items.
var listLayouts = [][4]string{
	{"apiVersion: v1\nitems:\n", "- env:\n  - a%d\n", "", "kind: List\n"},
	{"kind: List\r\nitems:\r\n  # First.\r\n", "  -\r\n    env:\r\n      - |+\r\n        a%d\r\n\r\n", "  # Next.\r\n", ""},
	{"---\n{kind: \"List\", items: [", "{\n  env: [\"a%d\"], # Why.\n}", ", ", ",]}\n"},
	{"{\n  \"items\": [\n    ", "{\"env\": [\"a%d\"]}", " ,\n    ", "\n  ],\n  \"kind\": \"List\"\n}\n"},
	{`{"kind":"PodList","items":[`, `{"env":["é%d"]}`, ",", "]}"},
}

func TestAnEditInAListChangesOnlyItsItem(t *testing.T) {
	type item struct {
		Env []string `json:"env"`
	}
	itemsOf := func(t *rapid.T, stream *Stream) []item {
		var list struct{ Items []item }
		require.NoError(t, yaml.Unmarshal(stream.Bytes(), &list))
		return list.Items
	}
	checkSeeded(t, func(t *rapid.T) {
		layout := rapid.SampledFrom(listLayouts).Draw(t, "layout")
		items := make([]string, rapid.IntRange(1, 6).Draw(t, "items"))
		for i := range items {
			items[i] = fmt.Sprintf(layout[1], i)
		}
		stream, err := Parse(File{Data: []byte(layout[0] + strings.Join(items, layout[2]) + layout[3])})
		require.NoError(t, err)
		list, want := &Object{doc: stream.documents[0]}, itemsOf(t, stream)

		for range 5 {
			index := rapid.IntRange(0, len(want)-1).Draw(t, "index")
			at, added := Path{"items"}.At(index), item{Env: []string{"new"}}
			switch edit := rapid.IntRange(0, 3).Draw(t, "edit"); {
			case edit == 0:
				require.NoError(t, list.Add(at.To("env", Append), "more"))
				want[index].Env = append(want[index].Env, "more")
			case edit == 1:
				require.NoError(t, list.Add(Path{"items", Append}, added))
				want = append(want, added)
			case edit == 2 && len(want) > 1:
				require.NoError(t, list.Remove(at))
				want = slices.Delete(want, index, index+1)
			default:
				require.NoError(t, list.Add(at, added))
				want = slices.Insert(want, index, added)
			}
			require.Equal(t, want, itemsOf(t, stream))
			if strings.Contains(layout[0], "# First.") {
				require.Contains(t, string(stream.Bytes()), "# First.")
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
