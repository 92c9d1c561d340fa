package guard

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// cel is source text in the Common Expression Language. Other text gets into it only through literal.
type cel string

// celf fills in a format's %s. An argument of type cel is code, and any other becomes a literal.
func celf(format string, args ...any) cel {
	code := make([]any, len(args))
	for i, arg := range args {
		code[i] = literal(arg)
	}
	return cel(fmt.Sprintf(format, code...))
}

func joinCEL(parts []cel, separator string) cel {
	var joined strings.Builder
	for i, part := range parts {
		if i > 0 {
			joined.WriteString(separator)
		}
		joined.WriteString(string(part))
	}
	return cel(joined.String())
}

// literal writes a value as CEL data, in the shape of its JSON.
func literal(value any) cel {
	if code, isCode := value.(cel); isCode {
		return code
	}
	encoded, _ := json.Marshal(value) // Texts, numbers and API types always encode.
	decoder := json.NewDecoder(bytes.NewReader(encoded))
	decoder.UseNumber()
	var decoded any
	_ = decoder.Decode(&decoded) // Marshal made it.
	return jsonLiteral(decoded)
}

func jsonLiteral(value any) cel {
	var items []cel
	switch value := value.(type) {
	case string:
		// CEL reads every escape that Go writes.
		return cel(strconv.QuoteToASCII(value))
	case []any:
		for _, item := range value {
			items = append(items, jsonLiteral(item))
		}
		return "[" + joinCEL(items, ", ") + "]"
	case map[string]any:
		// Without dyn, Kubernetes refuses a map whose values differ in type.
		for _, key := range slices.Sorted(maps.Keys(value)) {
			items = append(items, jsonLiteral(key)+": dyn("+jsonLiteral(value[key])+")")
		}
		return "{" + joinCEL(items, ", ") + "}"
	case nil:
		return "null"
	}
	return cel(fmt.Sprint(value))
}

// addPatch is a list with one JSON patch. Lists add up to a mutation.
func addPatch(path, value any) cel {
	return celf(`[JSONPatch{op: "add", path: %s, value: %s}]`, path, value)
}

func patchIf(condition, patches cel) cel { return celf("(%s ? %s : [])", condition, patches) }
