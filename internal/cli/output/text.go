package output

import (
	"strconv"
	"strings"
	"unicode/utf8"

	"replicaguard.io/replicaguard/internal/text"
)

// Plain writes out as escapes whatever could move the cursor, start a line or reorder text.
func Plain(text string) string {
	var plain strings.Builder
	for _, r := range strings.ToValidUTF8(text, string(utf8.RuneError)) {
		if strconv.IsPrint(r) {
			plain.WriteRune(r)
		} else {
			plain.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return plain.String()
}

// Command joins words into a line that a POSIX shell reads back as the same words.
func Command(words ...string) string { return text.Command(words...) }
