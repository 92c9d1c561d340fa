// Package glob matches the one wildcard that policies use.
package glob

import (
	"slices"
	"strings"
)

// Match reports whether text fits pattern, in which * stands for any run of
// characters and everything else stands for itself.
func Match(pattern, text string) bool {
	prefix, pattern, wild := strings.Cut(pattern, "*")
	if !wild {
		return prefix == text
	}
	text, ok := strings.CutPrefix(text, prefix)
	for ok {
		var part string
		part, pattern, wild = strings.Cut(pattern, "*")
		if !wild {
			return strings.HasSuffix(text, part)
		}
		_, text, ok = strings.Cut(text, part)
	}
	return false
}

// MatchAny reports whether text fits one of the patterns. No patterns at all match everything.
func MatchAny(patterns []string, text string) bool {
	return len(patterns) == 0 || slices.ContainsFunc(patterns, func(p string) bool { return Match(p, text) })
}
