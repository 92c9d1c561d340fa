package manifest

import (
	"fmt"

	"go.yaml.in/yaml/v3"
)

// maxAliased bounds what aliases add to the input. The parser counts only their values, not how long those are.
const maxAliased = 64 << 20

var errTooAliased = fmt.Errorf("its YAML aliases stand for more than %d MiB: use fewer aliases", maxAliased>>20)

// aliasSizes adds up how many bytes the aliases of a document stand for.
type aliasSizes struct {
	anchored map[*yaml.Node]int
	total    int
}

// measure returns the size of node with its aliases expanded.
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

func checkAliases(document *yaml.Node) error {
	sizes := aliasSizes{anchored: map[*yaml.Node]int{}}
	sizes.measure(document)
	if sizes.total > maxAliased {
		return errTooAliased
	}
	return nil
}
