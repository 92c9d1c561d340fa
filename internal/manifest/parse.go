package manifest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
	kubeyaml "sigs.k8s.io/yaml"

	"replicaguard.io/replicaguard/internal/text"
)

const (
	byteOrderMark  = "\uFEFF"
	documentMarker = "---"
	// maxAliased bounds the bytes that aliases add to the input. The parser's own limit counts
	// only their number, so it would let a file of 1 MB expand to gigabytes.
	maxAliased = 64 << 20
)

var (
	documentStart = regexp.MustCompile(`(?:^|[\r\n])---`)
	lineBreak     = regexp.MustCompile(`\r\n?|\n`)

	errTooAliased = fmt.Errorf("its YAML aliases stand for more than %d MiB: use fewer aliases", maxAliased>>20)
)

// File is one input. Errors give its Name, if it has one.
type File struct {
	Name string
	Data []byte
}

// Parse reads every document of files into one Stream, which is JSON only if they all are.
// An error names the line that it could not read.
func Parse(files ...File) (*Stream, error) {
	s := &Stream{json: true, hasBOM: len(files) > 0 && bytes.HasPrefix(files[0].Data, []byte(byteOrderMark))}
	for _, file := range files {
		if err := s.split(file); err != nil {
			return nil, inFile(file.Name, err)
		}
	}
	aliases := aliasSizes{anchored: map[*yaml.Node]int{}}
	for _, d := range s.documents {
		if err := d.read(&aliases); err != nil {
			return nil, inFile(d.file, err)
		}
		// Without a marker, the first document of a file would run on from the one before.
		if len(files) > 1 && !s.json && !strings.HasPrefix(d.text, documentMarker) {
			d.text = documentMarker + d.eol + d.text
			// What is valid alone may be invalid after a marker, as a directive is.
			if err := d.read(&aliases); err != nil {
				return nil, inFile(d.file, err)
			}
		}
		s.parsed = append(s.parsed, d)
	}
	return s, nil
}

func inFile(name string, err error) error {
	if name == "" {
		return err
	}
	return fmt.Errorf("%s: %w", name, err)
}

// split adds the documents of file, still unread, and makes the stream end as file does.
func (s *Stream) split(file File) error {
	content, err := text.Decode(file.Data)
	if err != nil {
		return err
	}
	s.eol = cmp.Or(lineBreak.FindString(content), "\n")
	s.unterminated = !strings.HasSuffix(content, "\n") && !strings.HasSuffix(content, "\r")
	if s.unterminated {
		content += s.eol
	}

	parts := splitJSON(content)
	if parts == nil {
		s.json, parts = false, splitYAML(content)
	}
	line := 1
	for _, part := range parts {
		s.documents = append(s.documents, &document{text: part, eol: s.eol, file: file.Name, line: line})
		line += strings.Count(part, s.eol[len(s.eol)-1:])
	}
	return nil
}

// splitJSON returns nil unless all of text is JSON objects.
func splitJSON(text string) []string {
	if !strings.HasPrefix(strings.TrimSpace(text), "{") {
		return nil
	}
	var parts []string
	decoder := json.NewDecoder(strings.NewReader(text))
	for start := 0; ; {
		if err := decoder.Decode(new(json.RawMessage)); errors.Is(err, io.EOF) {
			return parts
		} else if err != nil {
			return nil
		}
		end := len(text) - len(strings.TrimLeft(text[decoder.InputOffset():], " \t\r\n"))
		parts = append(parts, text[start:end])
		start = end
	}
}

// splitYAML leaves each "---" with the document that it opens.
func splitYAML(text string) []string {
	var parts []string
	start := 0
	for i, match := range documentStart.FindAllStringIndex(text, -1) {
		// The text ends with a line break, so something follows the dashes.
		at, isMarker := match[1]-len(documentMarker), strings.IndexByte(" \t\r\n", text[match[1]]) >= 0
		// A directive belongs to the document after it.
		if isMarker && at > 0 && (i > 0 || text[0] != '%') {
			parts = append(parts, text[start:at])
			start = at
		}
	}
	return append(parts, text[start:])
}

// read gives d the value of its text.
func (d *document) read(aliases *aliasSizes) error {
	value, err := toJSON(d.text, aliases)
	if err == nil {
		d.original, d.value = value, rawJSON(value)
		return nil
	}
	if errors.Is(err, errTooAliased) {
		return fmt.Errorf("the input up to the document at line %d: %w", d.line, err)
	}
	// Padded, so that the parser counts lines as the user's editor does.
	padded := strings.Repeat("\n", d.line-1) + d.text
	_, err = toJSON(padded, aliases)
	return text.ExplainYAML(padded, fmt.Errorf("the document at line %d is not valid YAML or JSON: %w", d.line, err))
}

// toJSON reads a document as kubectl does.
func toJSON(document string, aliases *aliasSizes) (json.RawMessage, error) {
	data := []byte(document)
	if json.Valid(data) {
		return bytes.TrimSpace(data), nil
	}
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	var root yaml.Node
	if decoder.Decode(&root) == nil {
		aliases.measure(&root)
		if aliases.total > maxAliased {
			return nil, errTooAliased
		}
		// YAMLToJSON stops after one value, and would hide whatever follows it.
		if err := decoder.Decode(new(yaml.Node)); !errors.Is(err, io.EOF) {
			return nil, cmp.Or(err, errors.New("a second document begins without a --- line"))
		}
	}
	return kubeyaml.YAMLToJSON(data)
}

// aliasSizes adds up how many bytes the aliases of the input stand for.
type aliasSizes struct {
	anchored map[*yaml.Node]int
	total    int
}

// measure returns the size of node with its aliases expanded. Sums are capped, so that they cannot overflow.
func (a *aliasSizes) measure(node *yaml.Node) int {
	if node.Kind == yaml.AliasNode {
		a.total = min(a.total+a.anchored[node.Alias], maxAliased+1)
		return a.anchored[node.Alias]
	}
	size := 1 + len(node.Value)
	for _, child := range node.Content {
		size = min(size+a.measure(child), maxAliased+1)
	}
	if node.Anchor != "" {
		a.anchored[node] = size
	}
	return size
}
