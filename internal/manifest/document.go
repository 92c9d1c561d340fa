package manifest

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	kubeyaml "sigs.k8s.io/yaml"

	"replicaguard.io/replicaguard/internal/text"
)

var (
	// header is the directives, the marker and the comments before a document's content. The encoder would drop some.
	header      = regexp.MustCompile(`^(?:(?:%.*|(?:---)?[ \t]*(?:#.*)?)\n)*(?:---[ \t]+)?`)
	firstIndent = regexp.MustCompile(`\n([ \t]{1,8})`)
	toLF        = strings.NewReplacer("\r\n", "\n", "\r", "\n")
)

// document is one YAML document or JSON object. Each edit is made to both value and source.
type document struct {
	file string
	line int
	eol  string
	// text is the document as it came, and original is that text as JSON.
	text     string
	original json.RawMessage
	// value is the current content as kubectl would read it: JSON, with no aliases.
	value *yaml.Node

	// The first edit sets the rest. source has the comments and the styles, and stays nil for JSON.
	header, body string
	source       *yaml.Node
	// aliased holds the nodes of source that an alias refers to.
	aliased      map[*yaml.Node]bool
	compactLists bool
	// jsonIndent is empty for YAML, and for JSON on one line.
	jsonIndent string
}

// prepareForEdits parses the text again, since the nodes of all documents would take much memory.
func (d *document) prepareForEdits() error {
	if d.body != "" {
		return nil
	}
	whole := toLF.Replace(d.text)
	d.header = header.FindString(whole)
	d.body = whole[len(d.header):]
	if json.Valid([]byte(d.body)) {
		d.value = rawJSON([]byte(d.body))
		if match := firstIndent.FindStringSubmatch(d.value.Value); match != nil {
			d.jsonIndent = match[1]
		}
		return nil
	}

	d.source, d.aliased = new(yaml.Node), map[*yaml.Node]bool{}
	if err := yaml.Unmarshal([]byte(d.body), d.source); err != nil {
		return err
	}
	visit(d.source, func(node *yaml.Node) {
		if node.Alias != nil {
			d.aliased[node.Alias] = true
		}
		for i := 1; node.Kind == yaml.MappingNode && i < len(node.Content); i += 2 {
			key, value := node.Content[i-1], node.Content[i]
			if value.Kind == yaml.SequenceNode && value.Column == key.Column {
				d.compactLists = true
			}
		}
		avoidEncoderBugs(node)
	})
	return nil
}

func avoidEncoderBugs(node *yaml.Node) {
	// The encoder would write "!!merge <<".
	if node.Tag == "!!merge" {
		node.Tag = ""
	}
	// It adds line breaks to a folded scalar.
	if node.Style&yaml.FoldedStyle != 0 {
		node.Style = yaml.LiteralStyle
	}
	// It may change the blank lines at either end of a literal one.
	padded := strings.TrimLeft(node.Value, "\n\t") != node.Value || strings.HasSuffix(node.Value, "\n\n")
	if node.Style&yaml.LiteralStyle != 0 && padded {
		node.Style = yaml.DoubleQuotedStyle
	}
	// It turns a null that is not spelled out into '' in flow style.
	for _, child := range node.Content {
		if node.Style&yaml.FlowStyle != 0 && isNull(child) && child.Value == "" {
			child.Value = "null"
		}
	}
}

// edit calls change for each tree, unless the edit would show in another place too.
// With replaces it affects all that is under path, and otherwise only adds to path's parent.
func (d *document) edit(path Path, replaces bool, change func(root *yaml.Node) error) error {
	if err := d.prepareForEdits(); err != nil {
		return fmt.Errorf("the document at line %d: %w", d.line, err)
	}
	var err error
	switch {
	case d.source == nil:
	case d.isShared(path, replaces):
		err = errShared
	default:
		err = change(d.source.Content[0])
	}
	if err == nil {
		err = change(d.value)
	}
	if err != nil {
		return fmt.Errorf("the document at line %d: %s %w", d.line, path, err)
	}
	return nil
}

func (d *document) isShared(path Path, replaces bool) bool {
	if !replaces {
		path = path[:len(path)-1]
	}
	written, last := walk(d.source.Content[0], path)
	resolved, _ := walk(d.value, path)
	// Where the value goes on and the source does not, an alias or a merge key supplies the rest.
	shared := len(written) < len(resolved) ||
		slices.ContainsFunc(written, func(e entry) bool { return d.aliased[e.value()] })
	if replaces && len(written) == len(path) {
		visit(last, func(node *yaml.Node) { shared = shared || d.aliased[node] })
	}
	return shared
}

// String returns the document's text as it came, unless edits have changed its value.
func (d *document) String() string {
	if d.body == "" {
		return d.text
	}
	value := jsonOf(d.value)
	if sameValue(value, d.original) {
		return d.text
	}
	var encoded string
	if d.source == nil {
		encoded = d.encodeJSON()
	} else {
		encoded = d.encodeYAML(value)
	}
	return strings.ReplaceAll(d.header+encoded, "\n", d.eol)
}

func (d *document) encodeJSON() string {
	newline := "\n"
	if d.jsonIndent == "" {
		newline = ""
	}
	trailing := d.body[len(strings.TrimRight(d.body, " \t\n")):]
	encoded := string(appendJSON(nil, d.value, newline, d.jsonIndent)) + trailing
	// After a marker it is read as YAML.
	if strings.Contains(d.header, documentMarker) {
		return text.SafeFlowYAML(encoded)
	}
	return text.SafeJSON(encoded)
}

// encodeYAML returns text that is sure to read as value.
func (d *document) encodeYAML(value json.RawMessage) string {
	encoded, err := encodeYAML(d.source, d.compactLists)
	// Escapes work only in double quotes. An unsafe character is nowhere else, unless the input had one.
	if !strings.ContainsFunc(d.body, text.IsUnsafe) {
		encoded = text.SafeFlowYAML(encoded)
	}
	if readBack, _ := kubeyaml.YAMLToJSON([]byte(encoded)); err == nil && sameValue(readBack, value) {
		return encoded
	}
	// The encoder garbles a few rare layouts. The right value matters more than the comments.
	plain, _ := Marshal(value) // The value is valid JSON.
	// The header may end within a line, where block style cannot begin.
	return "\n" + string(plain)
}
