package manifest

import (
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"replicaguard.io/replicaguard/internal/text"
)

var quotedScalar = regexp.MustCompile(`^(?s:"(\\.|[^"\\])*"|'(''|[^'])*')`)

// span is a range of offsets in a source's text.
type span struct{ start, end int }

// flowEntries finds the entries of a [...] or {...}, and the offset after it.
// The parser tells only where nodes begin.
func (s *source) flowEntries(collection *yaml.Node) ([]span, int) {
	open := s.offset(collection)
	open += max(0, strings.IndexAny(s.text[open:], "[{"))
	var entries []span
	depth, previous := 0, byte(',')
	for at := open + 1; at < len(s.text); at++ {
		start, c := at, s.text[at]
		switch {
		case strings.IndexByte(" \t\r\n", c) >= 0:
			continue
		case c == '#' && strings.IndexByte(" \t\r\n", s.text[at-1]) >= 0:
			at = s.lines[s.lineOf(at)+1] - 1
			continue
		case depth == 0 && (c == ']' || c == '}'):
			return entries, at + 1
		case depth == 0 && c == ',':
			previous = c
			continue
		case (c == '"' || c == '\'') && strings.IndexByte("[{,:", previous) >= 0:
			at += max(0, len(quotedScalar.FindString(s.text[at:]))-1)
		}
		if depth == 0 && previous == ',' {
			entries = append(entries, span{start: start})
		}
		entries[len(entries)-1].end = at + 1
		previous = c
		switch c {
		case '[', '{':
			depth++
		case ']', '}':
			depth--
		}
	}
	return entries, len(s.text)
}

func (s *source) insertFlow(e entry, collection []byte) string {
	entries, _ := s.flowEntries(e.parent)
	if e.index > len(entries) || len(entries) == 0 {
		return s.text
	}
	neighbour := entries[max(0, e.index-1)]
	// The collection holds one entry: take it out of its brackets.
	text, separator := string(collection[1:len(collection)-1]), ", "
	if indent, ownLine := s.margin(neighbour.start); ownLine {
		pretty := indentJSON(collection, "")
		pretty = strings.TrimSpace(pretty[1 : len(pretty)-1])
		text, separator = strings.ReplaceAll(pretty, "\n"+jsonIndent, "\n"+indent), ",\n"+indent
	}
	if e.index == 0 {
		return s.splice(neighbour.start, neighbour.start, s.escaped(text)+separator)
	}
	return s.splice(neighbour.end, neighbour.end, separator+s.escaped(text))
}

func (s *source) cutFlow(e entry) string {
	entries, _ := s.flowEntries(e.parent)
	switch {
	case len(entries) < 2 || e.index >= len(entries):
		return s.text
	case e.index == 0:
		return s.splice(entries[0].start, entries[1].start, "")
	}
	return s.splice(entries[e.index-1].end, entries[e.index].end, "")
}

// flowText lays value out over several lines where the line at offset is indented.
func (s *source) flowText(value []byte, offset int) string {
	if indent, _ := s.margin(offset); indent != "" {
		return s.escaped(indentJSON(value, indent))
	}
	return s.escaped(string(value))
}

// escaped makes JSON that is to go into the text safe for a terminal.
func (s *source) escaped(encoded string) string {
	if s.isJSON {
		return text.SafeJSON(encoded)
	}
	return text.SafeFlowYAML(encoded)
}

// margin returns the indentation of the line at offset, and whether nothing else precedes offset on it.
func (s *source) margin(offset int) (string, bool) {
	before := s.text[s.lines[s.lineOf(offset)]:offset]
	rest := strings.TrimLeft(before, " \t")
	return before[:len(before)-len(rest)], rest == ""
}
