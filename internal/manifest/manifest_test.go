package manifest

import (
	"encoding/json"
	"flag"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func parseOne(t require.TestingT, text string) (*Stream, *Object) {
	stream, err := Parse(File{Data: []byte(text)})
	require.NoError(t, err)
	objects, err := stream.Objects()
	require.NoError(t, err)
	require.Len(t, objects, 1)
	return stream, objects[0]
}

func checkSeeded(t *testing.T, property func(*rapid.T)) {
	t.Helper()
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		require.NoError(t, seed.Set("1"))
	}
	rapid.Check(t, property)
}

func TestAddFollowsTheLayoutAndRemoveUndoesIt(t *testing.T) {
	for name, test := range map[string]struct{ in, want string }{
		"compact list":     {"env:\n- a: b\nz: 1\n", "env:\n- a: b\n- k: v\nz: 1\n"},
		"indented list":    {"env:\n    -   a: b\n", "env:\n    -   a: b\n    - k: v\n"},
		"missing":          {"a: 1\n\n# end\n", "a: 1\nenv:\n  - k: v\n\n# end\n"},
		"comments":         {"env:\n- a: b\n  # c: d\n\n# z\nz: 1\n", "env:\n- a: b\n  # c: d\n- k: v\n\n# z\nz: 1\n"},
		"null":             {"env:\n  # - a\nz: 1\n", "env: # before replicaguard: \"env:\"\n  - k: v\n  # - a\nz: 1\n"},
		"empty":            {"env: [] # none\n", "env: # before replicaguard: \"env: []\" # none\n  - k: v\n"},
		"empty, next line": {"env:\n  []\n", "env: # before replicaguard: \"env:\\n  []\"\n  - k: v\n"},
		"block scalar":     {"env:\n- |\n  text\n  # text\nz: 1\n", "env:\n- |\n  text\n  # text\n- k: v\nz: 1\n"},
		"kept blank lines": {"env:\n- |+\n  text\n\n\n# z\n\nz: 1\n", "env:\n- |+\n  text\n\n\n- k: v\n# z\n\nz: 1\n"},
		"kept, at the end": {"a:\r\n  b: >+\r\n    text\r\n\r\n", "a:\r\n  b: >+\r\n    text\r\n\r\nenv:\r\n  - k: v\r\n"},
		"kept, no text":    {"env:\n- |+\n\nz: 1\n", "env:\n- |+\n\n- k: v\nz: 1\n"},
		"a line of spaces": {"env:\n- |-\n  text\n    \nz: 1\n", "env:\n- |-\n  text\n    \n- k: v\nz: 1\n"},
		"blank, not kept":  {"env:\n- |\n  text\n\nz: 1\n", "env:\n- |\n  text\n- k: v\n\nz: 1\n"},
		"lone dash":        {"env:\n-\n  a: b\n", "env:\n-\n  a: b\n- k: v\n"},
		"flow":             {"env: [é, \"],\", it's, {a: [b]}, ] # ]\n", "env: [é, \"],\", it's, {a: [b]}, {\"k\":\"v\"}, ] # ]\n"},
		"no last newline":  {"env:\n- a", "env:\n- a\n- k: v"},
		"CRLF and BOM":     {"\uFEFFenv:\r\n- a\r\n", "\uFEFFenv:\r\n- a\r\n- k: v\r\n"},
		"document markers": {"%YAML 1.1\n--- # one\nenv:\n- a\n...\n---\n", "%YAML 1.1\n--- # one\nenv:\n- a\n- k: v\n...\n---\n"},
		"unused anchor":    {"env: &e\n- a\n", "env: &e\n- a\n- k: v\n"},
		"repeated key":     {"env:\n- a\nenv:\n- b\n", "env:\n- a\nenv:\n- b\n- k: v\n"},
		"JSON":             {"{\n\t\"a\": \"\\/\\ud83d\\ude00\\\\\"\n}\n", "{\n\t\"a\": \"\\/\\ud83d\\ude00\\\\\",\n\t\"env\": [\n\t  {\n\t    \"k\": \"v\"\n\t  }\n\t]\n}\n"},
		"List":             {"kind: List\nitems:\n- env:\n  - a\nz: 1\n", "kind: List\nitems:\n- env:\n  - a\n  - k: v\nz: 1\n"},
	} {
		t.Run(name, func(t *testing.T) {
			stream, object := parseOne(t, test.in)
			require.NoError(t, object.Add(Path{"env", Append}, map[string]string{"k": "v"}))
			assert.Equal(t, test.want, string(stream.Bytes()))

			stream, object = parseOne(t, test.want)
			var items []json.RawMessage
			require.NoError(t, object.Decode(Path{"env"}, &items))
			require.NoError(t, object.Remove(Path{"env"}.At(len(items)-1)))
			assert.Equal(t, test.in, string(stream.Bytes()))
		})
	}
}

func TestRemoveOfAKeyBesideADash(t *testing.T) {
	stream, object := parseOne(t, "c:\n- env:\n  - a\n  name: x\n")
	require.NoError(t, object.Remove(Path{"c", "0", "env", "0"}))
	assert.Equal(t, "c:\n- name: x\n", string(stream.Bytes()))
}

func TestSharedValuesAreRefused(t *testing.T) {
	for _, text := range []string{
		"env: &e [a]\nother: *e\n",
		"other: &e [a]\nenv: *e\n",
		"base: &b {env: [a]}\n<<: *b\n",
		"env: text\n",
	} {
		stream, object := parseOne(t, text)
		assert.ErrorContains(t, object.Add(Path{"env", Append}, "x"), "env.- cannot be edited", text)
		assert.Equal(t, text, string(stream.Bytes()))
	}
}

func TestErrorsCountLinesFromTheStartOfTheInput(t *testing.T) {
	for text, want := range map[string]string{
		"a: 1\n---\nb: 2\nc: d: e\n":           "line 4",
		"a: 1\r---\rb: 2\rc: d: e\r":           "line 4",
		"a: 1\r\n---\r\nb: 2\r\n# caf\xe9\r\n": "line 4 has a byte that is not UTF-8",
		"\uFEFFa: 1\n\n# \x96":                 "line 3 has a byte that is not UTF-8",
		"a: 1\n---\nb: 2\n# \x1b[0m\n":         `line 4 has the control character "\x1b"`,
		"a: 1\n---\nb:\n\tc: 2\n":              "line 4 is indented with a tab",
		"a: 1\n---\nb:\u00a02\nc: 3\n":         "line 3 has a no-break space",
		"```yaml\na: 1\n```\n":                 "line 1 is a Markdown fence",
		"{\"a\": 1}\n\n\n{\"cut\": \n":         "line 3",
	} {
		_, err := Parse(File{Data: []byte(text)})
		assert.ErrorContains(t, err, want, "%q", text)
	}
}

func TestAnyTextStaysText(t *testing.T) {
	checkSeeded(t, func(t *rapid.T) {
		pieces := []string{"no", "1e3", "~", "a", " ", "\n", "\t", "#", ": ", "- ", "---", "'", "\"", "\\", "[", "}", ",", "é", "*", "&", "|", "\u2028", "\u202e", "\u009b", "\u0085", "\U000e0041"}
		text := strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 6).Draw(t, "pieces"), "")
		input := rapid.SampledFrom([]string{"env:\n- a\nz: 1\n", "env:\r\n  - a\r\n", "env: [a]\n", `{"env":["a"]}`}).Draw(t, "input")
		at := Path{"env"}.At(rapid.IntRange(0, 1).Draw(t, "index"))

		stream, object := parseOne(t, input)
		require.NoError(t, object.Add(at, text))
		require.False(t, strings.ContainsAny(string(stream.Bytes()), "\u2028\u202e\u009b\u0085\U000e0041"), "%q", stream.Bytes())
		stream, object = parseOne(t, string(stream.Bytes()))
		var got string
		require.NoError(t, object.Decode(at, &got))
		require.Equal(t, text, got)
		require.NoError(t, object.Remove(at))
		require.Equal(t, input, string(stream.Bytes()))
	})
}
