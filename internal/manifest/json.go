package manifest

import (
	"bytes"
	"encoding/json"
	"maps"
	"reflect"
	"strings"

	"go.yaml.in/yaml/v3"
)

// rawJSONTag marks a node whose Value is JSON that is not parsed yet. Only the nodes on the way to an edit are
// ever parsed, so a long List costs little, and all other values keep their spelling.
const rawJSONTag = "!json"

// rawJSON takes valid JSON.
func rawJSON(encoded []byte) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: rawJSONTag, Value: string(bytes.TrimSpace(encoded))}
}

// expand parses the first level of a raw object or array. It leaves any other node as it is.
func expand(node *yaml.Node) *yaml.Node {
	if node.Tag != rawJSONTag || node.Value[0] != '{' && node.Value[0] != '[' {
		return node
	}
	// The JSON is valid, so the decoder cannot fail.
	decoder := json.NewDecoder(strings.NewReader(node.Value))
	*node = yaml.Node{Kind: yaml.SequenceNode, Style: yaml.FlowStyle}
	if opening, _ := decoder.Token(); opening == json.Delim('{') {
		node.Kind = yaml.MappingNode
	}
	for decoder.More() {
		if node.Kind == yaml.MappingNode {
			token, _ := decoder.Token()
			key, _ := token.(string)
			node.Content = append(node.Content, stringNode(key))
		}
		var value json.RawMessage
		_ = decoder.Decode(&value)
		node.Content = append(node.Content, rawJSON(value))
	}
	return node
}

// jsonOf encodes a tree that began as rawJSON.
func jsonOf(node *yaml.Node) []byte { return appendJSON(nil, node, "", "") }

// appendJSON leaves raw values as they are. newline is what starts a line at node's depth, or "" for one line.
func appendJSON(out []byte, node *yaml.Node, newline, indent string) []byte {
	if node.Tag == rawJSONTag {
		return append(out, node.Value...)
	}
	if node.Kind == yaml.ScalarNode {
		quoted, _ := json.Marshal(node.Value) // A string always encodes.
		return append(out, quoted...)
	}
	brackets, colon := "[]", ":"
	if node.Kind == yaml.MappingNode {
		brackets = "{}"
	}
	if newline != "" {
		colon = ": "
	}
	out = append(out, brackets[0])
	inner := newline + indent
	for i, child := range node.Content {
		separator := "," + inner
		if i == 0 {
			separator = inner
		} else if node.Kind == yaml.MappingNode && i%2 == 1 {
			separator = colon
		}
		out = appendJSON(append(out, separator...), child, inner, indent)
	}
	return append(append(out, newline...), brackets[1])
}

// indentJSON lays out what json.Marshal returned, for a place at some depth. With no indent it stays on one line.
func indentJSON(encoded []byte, indent string, depth int) []byte {
	var out bytes.Buffer
	if indent == "" || json.Indent(&out, encoded, strings.Repeat(indent, depth), indent) != nil {
		return encoded
	}
	return out.Bytes()
}

// sameValue compares JSON. A field that is absent, null, [] or {} is the same, as it is for the fields edited here.
func sameValue(a, b []byte) bool {
	if bytes.Equal(a, b) {
		return true
	}
	var left, right any
	if json.Unmarshal(a, &left) != nil || json.Unmarshal(b, &right) != nil {
		return false
	}
	return reflect.DeepEqual(withoutEmpty(left), withoutEmpty(right))
}

func withoutEmpty(value any) any {
	switch value := value.(type) {
	case []any:
		for i := range value {
			value[i] = withoutEmpty(value[i])
		}
		if len(value) == 0 {
			return nil
		}
	case map[string]any:
		maps.DeleteFunc(value, func(_ string, field any) bool { return withoutEmpty(field) == nil })
		if len(value) == 0 {
			return nil
		}
	}
	return value
}
