package output

import (
	"encoding/json"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"replicaguard.io/replicaguard/internal/text"
)

func TestTableAlignsWithAndWithoutColour(t *testing.T) {
	var out strings.Builder
	rows := [][]Cell{{{Text: "fight", Color: Bad}, {Text: "a\nb"}}, Cells("", "ü")}

	NewPrinter(&out).Table([]string{"STATE", "WRITER"}, rows)
	assert.Equal(t, "STATE    WRITER\nfight    a\\nb\n<none>   ü\n", out.String())

	out.Reset()
	(&Printer{out: &out, color: true}).Table([]string{"STATE", "WRITER"}, rows)
	assert.Contains(t, out.String(), "\x1b[31mfight\x1b[0m    a")
}

func TestEveryFormatKeepsTextAndPrintsNoControlCharacter(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		name := "name " + rapid.StringOf(rapid.OneOf(rapid.Rune(), rapid.RuneFrom([]rune("\u202e\u009b\u2028\u200b\U000e0041\n '")))).Draw(t, "name")
		for _, format := range []Format{"", JSON, YAML} {
			var out strings.Builder
			require.NoError(t, format.Write(&out, []string{name}, func(p *Printer) { p.Line("%s", name) }))
			// A tab in a YAML block only moves along the line.
			assert.False(t, strings.ContainsFunc(out.String(), func(r rune) bool {
				return r != '\n' && r != '\t' && !strconv.IsPrint(r)
			}), "%q", out.String())
			var read []string
			switch format {
			case JSON:
				require.NoError(t, json.Unmarshal([]byte(out.String()), &read))
			case YAML:
				require.NoError(t, yaml.Unmarshal([]byte(out.String()), &read))
			default:
				continue
			}
			assert.Equal(t, []string{name}, read)
		}
	})
}

func TestAShellReadsACommandBackAsItsWords(t *testing.T) {
	words := []string{"plain/word=1", "", "two words", "it's", "$HOME;*", "~"}

	out, err := exec.CommandContext(t.Context(), "sh", "-c", `printf '%s\n' `+text.Command(words...)).Output()

	require.NoError(t, err)
	assert.Equal(t, strings.Join(words, "\n")+"\n", string(out))
}

func TestProgressIsSilentOffATerminal(t *testing.T) {
	var out strings.Builder
	progress := NewProgress(&out)

	progress.Update("listing")
	progress.Note("found")
	progress.Done()

	assert.Equal(t, "found\n", out.String())
}
