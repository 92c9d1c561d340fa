package rewrite

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	yamlv3 "go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"
)

const (
	// A parsed YAML value takes a few hundred bytes, however short its text.
	maxYAMLValues = 100_000
	// maxYAMLExpansion leaves room above the server's limit for a body, which is 3 MiB.
	maxYAMLExpansion = 4 << 20
	// Aliases may also make a body only so many times larger, plus a little for short ones.
	maxYAMLGrowth, yamlSlack = 8, 16 << 10
)

var errBadYAML = errors.New("the body is not valid YAML")

// NeedsConversion reports whether Parse would take the body for YAML, which may use 64 times its size in memory.
func NeedsConversion(contentType string, body []byte) bool {
	contentType = strings.ToLower(contentType)
	if strings.HasPrefix(contentType, string(types.ApplyYAMLPatchType)) {
		return !json.Valid(body)
	}
	return strings.Contains(contentType, "yaml")
}

// parseYAML converts as the server does. That loses a repeated key, for which strict validation
// would have refused the write, so lossy tells of one.
func parseYAML(body []byte) (converted tree, lossy bool, err error) {
	if err := checkYAMLSize(body); err != nil {
		return tree{}, false, err
	}
	data, err := yaml.YAMLToJSONStrict(body)
	if err != nil {
		lossy = true
		data, err = yaml.YAMLToJSON(body)
	}
	if err != nil {
		// The library's own message quotes the body, which must stay out of logs.
		return tree{}, false, errBadYAML
	}
	if len(data) > maxYAMLExpansion {
		return tree{}, false, fmt.Errorf("%w: as JSON it has more than %d MiB", ErrTooComplex, maxYAMLExpansion>>20)
	}
	converted, err = parseJSON(escapeForYAML(data))
	return converted, lossy, err
}

func checkYAMLSize(body []byte) error {
	marks := 0
	for _, c := range body {
		if strings.IndexByte(",:-?[{", c) >= 0 {
			marks++
		}
	}
	if marks > maxYAMLValues {
		return fmt.Errorf("%w: it is YAML with more than %d separators; send it as JSON", ErrTooComplex, maxYAMLValues)
	}
	if bytes.IndexByte(body, '&') < 0 || bytes.IndexByte(body, '*') < 0 {
		return nil
	}
	var root yamlv3.Node
	if yamlv3.Unmarshal(body, &root) != nil {
		return errBadYAML
	}
	if expandedSize(&root, map[*yamlv3.Node]int{}) > min(maxYAMLGrowth*len(body)+yamlSlack, maxYAMLExpansion) {
		return fmt.Errorf("%w: its YAML aliases make it too large; send it as JSON", ErrTooComplex)
	}
	return nil
}

// expandedSize weighs a node with its aliases written out, without writing them out.
func expandedSize(node *yamlv3.Node, anchors map[*yamlv3.Node]int) int {
	if node.Kind == yamlv3.AliasNode {
		return anchors[node.Alias]
	}
	size := len(node.Value) + maxYAMLExpansion/(4*maxYAMLValues)
	for _, child := range node.Content {
		size = min(size+expandedSize(child, anchors), maxYAMLExpansion+1)
	}
	if node.Anchor != "" {
		anchors[node] = size
	}
	return size
}

// escapeForYAML escapes the few characters that JSON allows in a string and YAML does not,
// so that a JSON value means the same to both parsers.
func escapeForYAML(value json.RawMessage) json.RawMessage {
	special := func(r rune) bool { return r >= 0x7f && r <= 0x9f || r == 0xfeff || r == 0xfffe || r == 0xffff }
	var escaped []byte
	for {
		at := bytes.IndexFunc(value, special)
		if at < 0 && escaped == nil {
			return value
		} else if at < 0 {
			return append(escaped, value...)
		}
		r, size := utf8.DecodeRune(value[at:])
		escaped = fmt.Appendf(append(escaped, value[:at]...), `\u%04x`, r)
		value = value[at+size:]
	}
}
