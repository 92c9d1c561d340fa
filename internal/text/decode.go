package text

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

var (
	// Files that were concatenated keep their byte order marks, each at the start of a line.
	innerMarks = strings.NewReplacer("\n\uFEFF", "\n", "\r\uFEFF", "\r")
	lineEnd    = regexp.MustCompile(`\r\n|[\r\n]`)

	forbiddenInYAML = regexp.MustCompile(`[\x00-\x08\x0B\x0C\x0E-\x1F\x7F-\x84\x86-\x9F\x{FFFE}\x{FFFF}]`)
	parserLine      = regexp.MustCompile(`yaml: line (\d+):`)
)

// commonMistakes come from typing and pasting. The YAML parser's errors name none of them.
var commonMistakes = []struct {
	pattern *regexp.Regexp
	advice  string
}{
	{regexp.MustCompile(`^ *\t`), "is indented with a tab: use spaces"},
	{regexp.MustCompile(`(^ *|[:-])\x{A0}`), "has a no-break space: type a plain one"},
	{regexp.MustCompile("^```"), "is a Markdown fence: remove it"},
}

// Decode returns the text of a file in UTF-8, or in UTF-16 with a byte order mark, without such marks.
func Decode(data []byte) (string, error) {
	decoder := transform.Chain(unicode.BOMOverride(transform.Nop), encoding.UTF8Validator)
	text, _, err := transform.String(decoder, string(data))
	if err != nil {
		return "", fmt.Errorf("line %d has a byte that is not UTF-8, such as an accent or a dash saved as "+
			"Windows-1252: save the file as UTF-8", lastLine(text))
	}
	return innerMarks.Replace(text), nil
}

// ExplainYAML adds the likely cause, and its line, to the error that the YAML parser gave for text.
func ExplainYAML(text string, err error) error {
	if at := forbiddenInYAML.FindStringIndex(text); at != nil {
		return fmt.Errorf("line %d has the control character %+q, which YAML forbids: "+
			"remove it, and save the file as UTF-8", lastLine(text[:at[0]]), text[at[0]:at[1]])
	}
	near := 1
	if match := parserLine.FindStringSubmatch(err.Error()); match != nil {
		near, _ = strconv.Atoi(match[1]) // The parser printed a number.
	}
	// The parser may name the line before or after the one at fault.
	lines := lineEnd.Split(text, near+2)
	for i := max(near-2, 0); i < min(near+1, len(lines)); i++ {
		for _, mistake := range commonMistakes {
			if mistake.pattern.MatchString(lines[i]) {
				return fmt.Errorf("%w; line %d %s", err, i+1, mistake.advice)
			}
		}
	}
	return err
}

func lastLine(text string) int { return 1 + len(lineEnd.FindAllStringIndex(text, -1)) }
