package manifest

import (
	"encoding/json"
	"errors"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
	kubeyaml "sigs.k8s.io/yaml"

	"replicaguard.io/replicaguard/internal/text"
)

// plainLines is text that a block scalar holds at any indentation and before any blank line.
var plainLines = regexp.MustCompile(`^\S(?s:.*)\S\n$`)

// Marshal returns values as YAML documents, with fields in the order of their types.
// Characters that a terminal would act on are escaped.
func Marshal(values ...any) ([]byte, error) {
	var documents []string
	for _, value := range values {
		encoded, err := json.Marshal(value)
		if err != nil {
			return nil, err
		}
		node, err := blockNode(encoded)
		if err != nil {
			return nil, err
		}
		document, err := encodeYAML(node, true)
		if err != nil {
			return nil, err
		}
		documents = append(documents, text.SafeFlowYAML(document))
	}
	return []byte(strings.Join(documents, "---\n")), nil
}

func encodeYAML(node *yaml.Node, compactLists bool) (string, error) {
	var out strings.Builder
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	if compactLists {
		encoder.CompactSeqIndent()
	}
	err := errors.Join(encoder.Encode(node), encoder.Close())
	return out.String(), err
}

// blockNode converts JSON to YAML in block style.
func blockNode(encoded []byte) (*yaml.Node, error) {
	var document yaml.Node
	if err := yaml.Unmarshal([]byte(text.SafeFlowYAML(string(encoded))), &document); err != nil {
		return nil, err
	}
	visit(&document, func(node *yaml.Node) {
		node.Style = 0
		if node.Tag == "!!str" && needsQuotes(node.Value) {
			node.Style = yaml.DoubleQuotedStyle
		}
	})
	return document.Content[0], nil
}

func needsQuotes(value string) bool {
	// Only double quotes allow escapes.
	if strings.ContainsFunc(value, text.IsUnsafe) {
		return true
	}
	if strings.Contains(value, "\n") {
		return !plainLines.MatchString(value)
	}
	// Kubernetes reads YAML 1.1, where a bare "no" is not a string.
	var plain any
	return kubeyaml.Unmarshal([]byte(value), &plain) != nil || plain != any(value)
}

func stringNode(value string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: value}
}

// visit calls do for node and all nodes under it. It does not follow aliases.
func visit(node *yaml.Node, do func(*yaml.Node)) {
	do(node)
	for _, child := range node.Content {
		visit(child, do)
	}
}
