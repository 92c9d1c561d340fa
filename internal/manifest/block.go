package manifest

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// filledMark is a comment that remembers an empty value, such as "env: []". If
// a tool drops it, a removal leaves the key out, which means the same.
const filledMark = " # before replicaguard: "

// filler is a line with no value on it: blank, a comment, a lone dash or a document's end.
var filler = regexp.MustCompile(`^(\s*(-\s+)?|\.\.\.\s*)(#.*)?[\s\x{85}\x{2028}\x{2029}]*$`)

// blankLastLine finds a block scalar that owns the blank lines after it, as one that begins with |+ does.
var blankLastLine = regexp.MustCompile(`(^|\n)[ \t]*\n$|\n[ \t]+$`)

func (s *source) insertBlock(trail []entry, e entry, collection []byte) (string, error) {
	indent := s.indent(e.parent)
	text, err := s.blockText(collection, indent)
	// Right under the key, so that a comment stays with the first item.
	at := 0
	if e.index > 0 {
		at = s.blockEnd(append(slices.Clone(trail), entry{e.parent, e.index - 1}), indent)
	} else if len(trail) > 0 {
		at = s.lines[trail[len(trail)-1].first().Line]
	}
	return s.splice(at, at, text), err
}

// fillBlock puts value under e's key, in place of the empty value that ends at end.
func (s *source) fillBlock(e entry, end int, value []byte) (string, error) {
	start := s.offset(e.first())
	colon := start + strings.IndexByte(s.text[start:], ':') + 1
	end = max(end, colon)
	indent := s.indent(e.parent)
	if value[0] != '[' || !hasCompactLists(s.root) {
		indent += 2
	}
	text, err := s.blockText(value, indent)
	nextLine := s.lines[s.lineOf(end)+1]
	restOfLine := strings.TrimRight(s.text[end:nextLine], "\r\n")
	return s.splice(colon, nextLine, filledMark+strconv.Quote(s.text[start:end])+restOfLine+"\n"+text), err
}

// unfill undoes fillBlock for the entry at the end of trail, if it bears the mark.
func (s *source) unfill(trail []entry) (string, bool) {
	last := trail[len(trail)-1]
	if last.inFlow() || last.parent.Kind != yaml.MappingNode {
		return "", false
	}
	start := s.offset(last.first())
	_, comment, _ := strings.Cut(s.text[start:s.lines[last.first().Line]], filledMark)
	quoted, err := strconv.QuotedPrefix(comment)
	if err != nil {
		return "", false
	}
	original, _ := strconv.Unquote(quoted) // QuotedPrefix has checked it.
	return s.text[:start] + original + comment[len(quoted):] + s.text[s.valueEnd(trail):], true
}

func (s *source) cutBlock(trail []entry) string {
	last := trail[len(trail)-1]
	start := s.entryStart(last)
	lineStart := s.lines[s.lineOf(start)]
	if strings.TrimSpace(s.text[lineStart:start]) != "" && last.index+1 < entryCount(last.parent) {
		// The entry shares its line with a dash, which the next one takes over.
		return s.splice(start, s.entryStart(entry{last.parent, last.index + 1}), "")
	}
	return s.splice(lineStart, s.valueEnd(trail), "")
}

// entryStart is the offset of e's key or dash.
func (s *source) entryStart(e entry) int {
	start := s.offset(e.first())
	if e.parent.Kind == yaml.MappingNode {
		return start
	}
	for line := s.lineOf(start); line >= 0; line-- {
		text := s.text[s.lines[line]:min(start, s.lines[line+1])]
		if rest := strings.TrimLeft(text, " "); strings.HasPrefix(rest, "-") {
			return s.lines[line] + len(text) - len(rest)
		}
	}
	return start
}

// indent is the column of a block collection's keys or dashes.
func (s *source) indent(collection *yaml.Node) int {
	if entryCount(collection) == 0 {
		return 0
	}
	start := s.entryStart(entry{collection, 0})
	return start - s.lines[s.lineOf(start)]
}

// blockEnd is the offset of the line after the entry at the end of trail.
// Comments that are indented deeper than indent count as part of the entry.
func (s *source) blockEnd(trail []entry, indent int) int {
	line := len(s.lines) - 1
	for _, e := range slices.Backward(trail) {
		if e.index+1 < entryCount(e.parent) {
			line = s.lineOf(s.entryStart(entry{e.parent, e.index + 1}))
			break
		}
	}
	for ; line > 0; line-- {
		text := s.text[s.lines[line-1]:s.lines[line]]
		content := strings.TrimLeft(text, " ")
		if !filler.MatchString(text) || strings.TrimSpace(content) != "" && len(text)-len(content) > indent {
			break
		}
	}
	if leaf := lastLeaf(trail); isBlockScalar(leaf) && blankLastLine.MatchString(leaf.Value) {
		for line+1 < len(s.lines) && strings.TrimSpace(s.text[s.lines[line]:s.lines[line+1]]) == "" {
			line++
		}
	}
	return s.lines[line]
}

// lastLeaf is the value with which the entry at the end of trail ends.
func lastLeaf(trail []entry) *yaml.Node {
	leaf := trail[len(trail)-1].value()
	for len(leaf.Content) > 0 {
		leaf = leaf.Content[len(leaf.Content)-1]
	}
	return leaf
}

func isBlockScalar(node *yaml.Node) bool { return node.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0 }

// valueEnd is like blockEnd, but leaves out every trailing comment.
func (s *source) valueEnd(trail []entry) int {
	if isBlockScalar(lastLeaf(trail)) {
		// In a block scalar a line that begins with # is text.
		return s.blockEnd(trail, s.indent(trail[len(trail)-1].parent))
	}
	return s.blockEnd(trail, len(s.text))
}

func (s *source) blockText(value []byte, indent int) (string, error) {
	text, err := blockYAML(value, hasCompactLists(s.root))
	var out strings.Builder
	for line := range strings.Lines(text) {
		if line != "\n" {
			out.WriteString(strings.Repeat(" ", indent))
		}
		out.WriteString(line)
	}
	return out.String(), err
}

// hasCompactLists reports whether some list has its dashes level with its key.
func hasCompactLists(node *yaml.Node) bool {
	for i, child := range node.Content {
		isBlockList := child.Kind == yaml.SequenceNode && child.Style&yaml.FlowStyle == 0
		if isBlockList && node.Kind == yaml.MappingNode && i%2 == 1 && child.Column == node.Content[i-1].Column ||
			hasCompactLists(child) {
			return true
		}
	}
	return false
}
