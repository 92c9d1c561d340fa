package manifest

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestFilesBecomeOneStream(t *testing.T) {
	for name, test := range map[string]struct {
		files []string
		want  string
	}{
		"a mark after ---":       {[]string{"a: 1\r\n---\r\n\uFEFFb: 2\r\n"}, "a: 1\r\n---\r\nb: 2\r\n"},
		"a mark before ---":      {[]string{"a: 1\n\uFEFF---\nb: 2\n"}, "a: 1\n---\nb: 2\n"},
		"a mark after a comment": {[]string{"a: 1\n---\n# Source\n\uFEFFb: 2\n"}, "a: 1\n---\n# Source\nb: 2\n"},
		"a mark between objects": {[]string{"\uFEFF{}\r\n\uFEFF{}\r\n"}, "\uFEFF{}\r\n{}\r\n"},
		"YAML":                   {[]string{"a: 1", "\uFEFFb: 2\r\n", "---\n"}, "---\na: 1\n---\r\nb: 2\r\n---\n"},
		"JSON":                   {[]string{`{"a": 1}`, "\uFEFF{\"b\": 2}\n"}, "{\"a\": 1}\n{\"b\": 2}\n"},
		"both":                   {[]string{`{"a": 1}`, "b: 2\n"}, "---\n{\"a\": 1}\n---\nb: 2\n"},
	} {
		var files []File
		for _, text := range test.files {
			files = append(files, File{Data: []byte(text)})
		}
		stream, err := Parse(files...)
		require.NoError(t, err, name)
		objects, err := stream.Objects()
		require.NoError(t, err, name)
		assert.Len(t, objects, 2, name)
		assert.Equal(t, test.want, string(stream.Bytes()), name)
	}
}

func TestAnErrorNamesItsFileAndTheLineInIt(t *testing.T) {
	for _, text := range []string{"a: 1\nb: c: d\n", "a: 1\n# \xe9\n"} {
		_, err := Parse(File{"good.yaml", []byte("a: 1\nb: 2\nc: 3\n")}, File{"bad.yaml", []byte(text)})
		require.Error(t, err)
		assert.Regexp(t, `^bad.yaml: .*line 2\b`, err.Error())
	}
}

func TestAliasesThatStandForTooMuchAreRefused(t *testing.T) {
	long := "a: &a {k: " + strings.Repeat("x", 1<<16) + "}\n"
	for _, text := range []string{
		long + "b: [" + strings.Repeat("*a,", 2000) + "]\n",
		long + "b: [" + strings.Repeat("{<<: *a},", 2000) + "]\n",
		long + "b: &b [" + strings.Repeat("*a,", 50) + "]\nc: [" + strings.Repeat("*b,", 50) + "]\n",
		strings.Repeat("---\n"+long+"b: ["+strings.Repeat("*a,", 100)+"]\n", 20),
	} {
		_, err := Parse(File{Data: []byte(text)})
		assert.ErrorContains(t, err, "more than 64 MiB: use fewer aliases")
	}
}
