package text

import (
	"slices"
	"strings"
)

// MatchGlob reports whether name fits pattern, in which * stands for any run of
// characters and everything else stands for itself.
func MatchGlob(pattern, name string) bool {
	prefix, pattern, wild := strings.Cut(pattern, "*")
	if !wild {
		return prefix == name
	}
	name, ok := strings.CutPrefix(name, prefix)
	for ok {
		var part string
		part, pattern, wild = strings.Cut(pattern, "*")
		if !wild {
			return strings.HasSuffix(name, part)
		}
		_, name, ok = strings.Cut(name, part)
	}
	return false
}

// MatchAnyGlob reports whether name fits one of the patterns. No patterns at all match everything.
func MatchAnyGlob(patterns []string, name string) bool {
	return len(patterns) == 0 || slices.ContainsFunc(patterns, func(p string) bool { return MatchGlob(p, name) })
}
