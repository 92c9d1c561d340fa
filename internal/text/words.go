// Package text decodes users' files, puts values into words, and escapes what is unsafe for a terminal or a shell.
package text

import (
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"
)

// Count is a number with its noun: "1 write", "2 writes".
func Count[N int | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.FormatInt(int64(n), 10) + " " + noun
}

// Span is a duration in the style of kubectl's AGE column.
func Span(d time.Duration) string { return duration.HumanDuration(max(d, 0)) }

// Ago says how long before now a moment was. It is empty for the zero time.
func Ago(moment, now time.Time) string {
	if moment.IsZero() {
		return ""
	}
	return Span(now.Sub(moment)) + " ago"
}

// Clip shortens a text, and copies it so that it keeps no request's buffer alive.
func Clip(text string, length int) string {
	if len(text) <= length {
		return strings.Clone(text)
	}
	return strings.ToValidUTF8(text[:length], "") + "..."
}
