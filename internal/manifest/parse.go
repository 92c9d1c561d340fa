package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"replicaguard.io/replicaguard/internal/text"
)

const (
	byteOrderMark  = "\uFEFF"
	documentMarker = "---"
)

var documentStart = regexp.MustCompile(`(?:^|[\r\n])---`)

// File is one input. Errors give its Name, if it has one.
type File struct {
	Name string
	Data []byte
}

// Parse reads every document of files into one Stream, which is JSON only if they all are.
// An error names the line that it could not read.
func Parse(files ...File) (*Stream, error) {
	s := &Stream{json: true, marked: len(files) > 0 && bytes.HasPrefix(files[0].Data, []byte(byteOrderMark))}
	for _, file := range files {
		documents, err := s.split(file)
		if err != nil {
			return nil, inFile(file.Name, err)
		}
		s.documents = append(s.documents, documents...)
	}

	grown := 0
	for _, d := range s.documents {
		err := d.read()
		// Without a marker, the first document of a file would run on from the one before.
		if err == nil && len(files) > 1 && !s.json && !strings.HasPrefix(d.text, documentMarker) {
			d.text = documentMarker + d.eol + d.text
			err = d.read()
		}
		if err != nil {
			return nil, inFile(d.file, err)
		}
		// toJSON has checked the aliases of one document. The same limit goes for all of them together.
		grown += len(d.value) - len(d.text)
		if grown > maxAliased {
			return nil, inFile(d.file, fmt.Errorf("the input up to line %d: %w", d.line, errTooAliased))
		}
		var header struct{ Kind string }
		if json.Unmarshal(d.value, &header) == nil && isList(header.Kind) {
			d.cutItems()
		}
		s.parsed = append(s.parsed, *d)
	}
	return s, nil
}

func inFile(name string, err error) error {
	if name == "" {
		return err
	}
	return fmt.Errorf("%s: %w", name, err)
}

// split returns the documents of file, still unread, and makes the stream end as file does.
func (s *Stream) split(file File) ([]*document, error) {
	content, err := text.Decode(file.Data)
	if err != nil {
		return nil, err
	}
	s.eol = "\n"
	if first := lineBreak.FindString(content); strings.HasPrefix(first, "\r") {
		s.eol = first
	}
	s.unterminated = !strings.HasSuffix(content, "\n") && !strings.HasSuffix(content, "\r")
	if s.unterminated {
		content += s.eol
	}

	parts := splitJSON(content)
	if parts == nil {
		s.json, parts = false, splitYAML(content)
	}
	var documents []*document
	line := 1
	for _, part := range parts {
		documents = append(documents, &document{text: part, eol: s.eol, file: file.Name, line: line})
		line += strings.Count(part, s.eol[len(s.eol)-1:])
	}
	return documents, nil
}

// read gives d the value of its text.
func (d *document) read() (err error) {
	d.value, err = toJSON(d.text)
	if err == nil {
		return nil
	}
	if errors.Is(err, errTooAliased) {
		return fmt.Errorf("the document at line %d: %w", d.line, err)
	}
	// Padded, so that the parser counts lines as the user's editor does.
	padded := strings.Repeat("\n", d.line-1) + d.text
	_, err = toJSON(padded)
	return text.ExplainYAML(padded, fmt.Errorf("the document at line %d is not valid YAML or JSON: %w", d.line, err))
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
