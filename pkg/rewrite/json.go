package rewrite

import (
	"bytes"
	"encoding/json"
	"errors"
)

const jsonSpace = " \t\r\n"

var jsonNull = json.RawMessage("null")

func parseJSON(body []byte) (tree, error) {
	if !json.Valid(body) {
		return tree{}, errors.New("the body is not valid JSON")
	}
	return jsonTree(body), nil
}

func jsonTree(valid []byte) tree { return tree{syntax: jsonSyntax{}, raw: valid} }

type jsonSyntax struct{}

func (jsonSyntax) split(value []byte) (container, error) {
	start := skipSpace(value, 0)
	level := container{open: value[:start+1]}
	switch value[start] {
	case '{':
		level.shape = object
	case '[':
		level.shape = list
	case 'n':
		return container{shape: null}, nil
	default:
		return container{shape: scalar}, nil
	}
	level.members = make([]member, 0, 8)
	for from := start + 1; ; {
		at := skipSpace(value, from)
		if value[at] == '}' || value[at] == ']' {
			level.tail = value[from:]
			return level, nil
		}
		if value[at] == ',' {
			level.members[len(level.members)-1].space, from = value[from:at], at+1
			at = skipSpace(value, from)
		}
		var m member
		if level.shape == object {
			end := skipString(value, at)
			m.key = jsonText(value[at:end])
			at = skipSpace(value, skipSpace(value, end)+1)
		}
		end, _ := skipValue(value, at)
		m.head, m.value = value[from:at], value[at:end]
		level.members = append(level.members, m)
		if len(level.members) > maxMembers {
			return container{}, errTooWide
		}
		from = end
	}
}

func (jsonSyntax) join(level container) []byte {
	if level.open == nil {
		level.open, level.tail = []byte("{"), []byte("}")
	}
	pieces := append(make([][]byte, 0, 4*len(level.members)+2), level.open)
	comma := []byte(",")
	for i, m := range level.members {
		if i > 0 {
			pieces = append(pieces, comma)
		}
		pieces = append(pieces, m.head, m.value, m.space)
	}
	return bytes.Join(append(pieces, level.tail), nil)
}

func (jsonSyntax) toJSON(value []byte) (json.RawMessage, error) { return value, nil }

func (jsonSyntax) newMember(key string, value json.RawMessage) (member, error) {
	return jsonMember(key, value), nil
}

func jsonMember(key string, value json.RawMessage) member {
	return member{key: key, head: append(jsonString(key), ':'), value: escapeForYAML(value)}
}

func jsonString(text string) json.RawMessage {
	quoted, _ := json.Marshal(text) // a string always marshals
	return escapeForYAML(quoted)
}

func jsonList(items ...json.RawMessage) json.RawMessage {
	level := container{shape: list, open: []byte("["), tail: []byte("]")}
	for _, item := range items {
		level.members = append(level.members, member{value: item})
	}
	return jsonSyntax{}.join(level)
}

// jsonText returns the text of a JSON string, and "" for any other value.
func jsonText(value []byte) (text string) {
	if len(value) >= 2 && value[0] == '"' && bytes.IndexByte(value, '\\') < 0 {
		return string(value[1 : len(value)-1])
	}
	_ = json.Unmarshal(value, &text)
	return text
}

func isNull(value []byte) bool { return bytes.Equal(value, jsonNull) }

func skipSpace(data []byte, at int) int {
	for at < len(data) && data[at] <= ' ' {
		at++
	}
	return at
}

func skipString(data []byte, at int) int {
	for {
		at += 1 + bytes.IndexByte(data[at+1:], '"')
		backslashes := 0
		for data[at-1-backslashes] == '\\' {
			backslashes++
		}
		if backslashes%2 == 0 {
			return at + 1
		}
	}
}

// skipValue returns where the value that starts at this offset ends, and how deeply it nests.
func skipValue(data []byte, at int) (end, deepest int) {
	if c := data[at]; c != '"' && c != '{' && c != '[' {
		if length := bytes.IndexAny(data[at:], ",]}"+jsonSpace); length >= 0 {
			return at + length, 0
		}
		return len(data), 0
	}
	for depth := 0; ; {
		switch data[at] {
		case '"':
			at = skipString(data, at) - 1
		case '{', '[':
			depth++
			deepest = max(deepest, depth)
		case '}', ']':
			depth--
		}
		at++
		if depth == 0 {
			return at, deepest
		}
	}
}
