package output

import (
	"errors"
	"strings"

	"go.yaml.in/yaml/v3"

	"replicaguard.io/replicaguard/internal/text"
)

// SafeYAML encodes node with escapes for what a terminal would act on. It may change the style of its scalars.
func SafeYAML(node *yaml.Node, compactLists bool) (string, error) {
	quoteUnsafe(node)
	var out strings.Builder
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	if compactLists {
		encoder.CompactSeqIndent()
	}
	err := errors.Join(encoder.Encode(node), encoder.Close())
	return text.SafeFlowYAML(out.String()), err
}

// quoteUnsafe picks double quotes, the only style of scalar that has escapes.
func quoteUnsafe(node *yaml.Node) {
	if strings.ContainsFunc(node.Value, text.IsUnsafe) {
		node.Style = yaml.DoubleQuotedStyle
	}
	for _, child := range node.Content {
		quoteUnsafe(child)
	}
}
