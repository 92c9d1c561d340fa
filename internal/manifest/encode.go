package manifest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
	kubeyaml "sigs.k8s.io/yaml"

	"replicaguard.io/replicaguard/internal/text"
)

const jsonIndent = "  "

// plainLines is text that a block scalar holds at any indentation and before any blank line.
var plainLines = regexp.MustCompile(`^\S[^\r]*\S\n$`)

// Marshal returns values as YAML documents, with fields in the order of their types.
func Marshal(values ...any) ([]byte, error) {
	var documents []string
	for _, value := range values {
		encoded, err := json.Marshal(value)
		if err != nil {
			return nil, err
		}
		text, err := blockYAML(encoded, true)
		if err != nil {
			return nil, err
		}
		documents = append(documents, text)
	}
	return []byte(strings.Join(documents, "---\n")), nil
}

// toJSON reads a document as kubectl does.
func toJSON(text string) (json.RawMessage, error) {
	if data := []byte(text); json.Valid(data) {
		return bytes.TrimSpace(data), nil
	}
	// YAMLToJSON stops after one value, and would hide whatever follows it.
	decoder := yaml.NewDecoder(strings.NewReader(text))
	if first := new(yaml.Node); decoder.Decode(first) == nil {
		if err := checkAliases(first); err != nil {
			return nil, err
		}
		if err := decoder.Decode(new(yaml.Node)); !errors.Is(err, io.EOF) {
			return nil, cmp.Or(err, errors.New("a second document begins without a --- line"))
		}
	}
	return kubeyaml.YAMLToJSON([]byte(text))
}

// indentJSON takes the output of json.Marshal, on which Indent cannot fail.
func indentJSON(value []byte, prefix string) string {
	var out bytes.Buffer
	_ = json.Indent(&out, value, prefix, jsonIndent)
	return out.String()
}

func blockYAML(value []byte, compactLists bool) (string, error) {
	var node yaml.Node
	if err := yaml.Unmarshal([]byte(text.SafeFlowYAML(string(value))), &node); err != nil {
		return "", err
	}
	toBlockStyle(&node)
	var out strings.Builder
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	if compactLists {
		encoder.CompactSeqIndent()
	}
	err := errors.Join(encoder.Encode(&node), encoder.Close())
	return text.SafeFlowYAML(out.String()), err
}

func toBlockStyle(node *yaml.Node) {
	node.Style = 0
	if node.Tag == "!!str" && needsQuotes(node.Value) {
		node.Style = yaml.DoubleQuotedStyle
	}
	for _, child := range node.Content {
		toBlockStyle(child)
	}
}

func needsQuotes(value string) bool {
	// Only double quotes allow escapes.
	if strings.ContainsFunc(value, text.IsUnsafe) {
		return true
	}
	if lineBreak.MatchString(value) {
		return !plainLines.MatchString(value)
	}
	// Kubernetes reads YAML 1.1, where a bare "no" is not a string.
	var plain any
	return kubeyaml.Unmarshal([]byte(value), &plain) != nil || plain != any(value)
}
