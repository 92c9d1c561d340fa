package policy

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"replicaguard.io/replicaguard/internal/text"
)

// FileType is a kind of file that holds one document: a policy or a recipe.
type FileType struct {
	// Subject begins the errors about a whole file. The other texts give the fix for each.
	Subject, IfTooLarge, IfEmpty, IfSeveral string
	// Formats are those that its fields name, besides the ones of a policy.
	Formats map[string]Format
}

// document returns the one document of a YAML or JSON file that is not empty, or the one item of a List.
func (t FileType) document(data []byte) (*yaml.Node, error) {
	if len(data) > maxSize {
		return nil, fmt.Errorf("%s is larger than 1 MiB; %s", t.Subject, t.IfTooLarge)
	}
	content, err := text.Decode(data)
	if err != nil {
		return nil, err
	}
	if json.Valid([]byte(content)) {
		// JSON may escape a slash, and the YAML parser knows no such escape.
		content = strings.NewReplacer(`\\`, `\\`, `\/`, `/`).Replace(content)
	}
	var found []*yaml.Node
	for decoder := yaml.NewDecoder(strings.NewReader(content)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, text.ExplainYAML(content,
				fmt.Errorf("not valid YAML or JSON (quote any value that starts with *): %w", err))
		}
		root := document.Content[0]
		if items := member(root, "items"); items.Kind != 0 && member(root, "kind").Value == "List" {
			found = append(found, items.Content...)
		} else if !isNull(root) {
			found = append(found, root)
		}
	}
	if len(found) == 0 {
		return nil, fmt.Errorf("%s is empty; %s", t.Subject, t.IfEmpty)
	}
	if len(found) > 1 {
		return nil, fmt.Errorf("line %d: a second document starts here; %s", found[1].Line, t.IfSeveral)
	}
	return found[0], nil
}

// member returns the value of a key, or an empty node.
func member(mapping *yaml.Node, key string) *yaml.Node {
	for pair := range slices.Chunk(mapping.Content, 2) {
		if mapping.Kind == yaml.MappingNode && pair[0].Value == key {
			return pair[1]
		}
	}
	return &yaml.Node{}
}

func isNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }
