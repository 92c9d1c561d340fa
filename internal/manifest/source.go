package manifest

import (
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

var (
	// Everything that the YAML parser counts as a line break.
	lineBreak = regexp.MustCompile("\r\n|[\r\n\u0085\u2028\u2029]")
	// An escaped backslash, and the escapes that JSON has and the YAML parser lacks.
	jsonEscape = regexp.MustCompile(`\\(\\|/|u[dD][89a-fA-F]..)`)
)

// source is a document's text with the position of every node in it.
type source struct {
	text, eol string
	isJSON    bool
	root      *yaml.Node
	// lines holds the offset of each line, and then of the end.
	lines []int
}

// entry is the index-th key of a mapping, or item of a sequence.
type entry struct {
	parent *yaml.Node
	index  int
}

func newSource(text, eol string) (*source, error) {
	readable, isJSON := text, json.Valid([]byte(text))
	if isJSON {
		// Only positions matter here, so blank out what the parser would refuse.
		readable = jsonEscape.ReplaceAllStringFunc(text, func(escape string) string {
			return strings.Repeat("_", len(escape))
		})
	}
	var document yaml.Node
	if err := yaml.Unmarshal([]byte(readable), &document); err != nil {
		return nil, err
	}
	if len(document.Content) == 0 {
		return nil, errors.New("it is empty")
	}
	s := &source{text: text, eol: eol, isJSON: isJSON, root: document.Content[0], lines: []int{0}}
	for _, match := range lineBreak.FindAllStringIndex(text, -1) {
		s.lines = append(s.lines, match[1])
	}
	if s.lines[len(s.lines)-1] < len(text) {
		s.lines = append(s.lines, len(text))
	}
	return s, nil
}

// walk follows path as far as it exists.
func (s *source) walk(path Path) []entry {
	var trail []entry
	node := s.root
	for _, step := range path {
		found := -1
		for i := range entryCount(node) {
			// Of two equal keys the last one counts.
			if node.Kind == yaml.MappingNode && node.Content[2*i].Value == step ||
				node.Kind == yaml.SequenceNode && strconv.Itoa(i) == step {
				found = i
			}
		}
		if found < 0 {
			break
		}
		trail = append(trail, entry{node, found})
		node = trail[len(trail)-1].value()
	}
	return trail
}

func entryCount(node *yaml.Node) int {
	if node.Kind == yaml.MappingNode {
		return len(node.Content) / 2
	}
	return len(node.Content)
}

// first is the entry's key, or the item itself.
func (e entry) first() *yaml.Node {
	if e.parent.Kind == yaml.MappingNode {
		return e.parent.Content[2*e.index]
	}
	return e.parent.Content[e.index]
}

func (e entry) value() *yaml.Node {
	if e.parent.Kind == yaml.MappingNode {
		return e.parent.Content[2*e.index+1]
	}
	return e.parent.Content[e.index]
}

func (e entry) inFlow() bool { return e.parent.Style&yaml.FlowStyle != 0 }

// offset is where node begins. The parser counts columns in characters.
func (s *source) offset(node *yaml.Node) int {
	at := s.lines[min(node.Line, len(s.lines))-1]
	for range node.Column - 1 {
		_, size := utf8.DecodeRuneInString(s.text[at:])
		at += size
	}
	return at
}

// lineOf returns the index in lines of the line that holds offset.
func (s *source) lineOf(offset int) int {
	line, exact := slices.BinarySearch(s.lines, offset)
	if exact {
		return line
	}
	return line - 1
}

func (s *source) splice(start, end int, text string) string {
	return s.text[:start] + strings.ReplaceAll(text, "\n", s.eol) + s.text[end:]
}

// insert adds the one entry of collection, which is JSON, at e. trail leads to e's parent.
func (s *source) insert(trail []entry, e entry, collection []byte) (string, error) {
	if e.inFlow() {
		return s.insertFlow(e, collection), nil
	}
	return s.insertBlock(trail, e, collection)
}

// fill replaces the empty value at the end of trail.
func (s *source) fill(trail []entry, value []byte) (string, error) {
	last := trail[len(trail)-1]
	node := last.value()
	if node.Value != "" && node.Tag != "!!null" {
		// A value is never overwritten: with no splice, the edit is refused.
		return s.text, nil
	}
	start := s.offset(node)
	end := start + len(node.Value)
	if node.Style&yaml.FlowStyle != 0 {
		_, end = s.flowEntries(node)
	}
	if last.inFlow() {
		return s.splice(start, end, s.flowText(value, start)), nil
	}
	return s.fillBlock(last, end, value)
}

// cut removes the entry at the end of trail.
func (s *source) cut(trail []entry) string {
	if last := trail[len(trail)-1]; last.inFlow() {
		return s.cutFlow(last)
	}
	return s.cutBlock(trail)
}
