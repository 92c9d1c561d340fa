package text

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf16"
)

var shellSafe = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// IsUnsafe reports whether a terminal may act on r or hide it, as with U+009B and U+202E.
func IsUnsafe(r rune) bool { return r != '\n' && r != '\t' && !strconv.IsPrint(r) }

// Plain escapes, as Go does, whatever could move the cursor, start a line or reorder text.
func Plain(text string) string {
	isUnprintable := func(r rune) bool { return !strconv.IsPrint(r) }
	return escape(strings.ToValidUTF8(text, "\uFFFD"), isUnprintable, goEscape)
}

// SafeJSON escapes what encoding/json lets through but a terminal would act on.
func SafeJSON(encoded string) string { return escape(encoded, IsUnsafe, jsonEscape) }

// SafeFlowYAML does the same for YAML's double-quoted strings, which take Go's escapes but not JSON's surrogate pairs.
func SafeFlowYAML(encoded string) string { return escape(encoded, IsUnsafe, goEscape) }

func escape(text string, needsEscape func(rune) bool, as func(rune) string) string {
	if !strings.ContainsFunc(text, needsEscape) {
		return text
	}
	var escaped strings.Builder
	for _, r := range text {
		if needsEscape(r) {
			escaped.WriteString(as(r))
		} else {
			escaped.WriteRune(r)
		}
	}
	return escaped.String()
}

func goEscape(r rune) string { return strings.Trim(strconv.QuoteRuneToASCII(r), "'") }

func jsonEscape(r rune) (escaped string) {
	for _, unit := range utf16.AppendRune(nil, r) {
		escaped += fmt.Sprintf(`\u%04x`, unit)
	}
	return escaped
}

// Command joins words into a line that a POSIX shell reads back as the same words.
func Command(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		if !shellSafe.MatchString(word) {
			word = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
		quoted[i] = word
	}
	return strings.Join(quoted, " ")
}
