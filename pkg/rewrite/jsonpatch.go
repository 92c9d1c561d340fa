package rewrite

import (
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"strings"

	// The server's own major version. The next one refuses patches that the server takes,
	// such as a replace of a missing member.
	jsonpatch "gopkg.in/evanphx/json-patch.v4"
)

// Both limits are the server's. Without the second, a few copy operations double a document out of memory.
const (
	maxOperations = 10_000
	maxCopyBytes  = 3 << 20
)

// This version has no limit for one call. The API server sets the same global to the same value.
func init() { jsonpatch.AccumulatedCopySizeLimit = maxCopyBytes }

var (
	escapePointer   = strings.NewReplacer("~", "~0", "/", "~1")
	unescapePointer = strings.NewReplacer("~1", "/", "~0", "~")
)

// jsonPatch is a list of operations (RFC 6902). The caller's stay as they are,
// so that test and copy mean the same, and changes are appended.
type jsonPatch struct {
	list       container
	operations jsonpatch.Patch
	targets    [][]string // every path that an operation may change
	sources    [][]string // every path whose value an operation depends on
}

func parseJSONPatch(body []byte) (p jsonPatch, err error) {
	if _, err := parseJSON(body); err != nil {
		return p, err
	}
	p.list, err = jsonSyntax{}.split(body)
	if err != nil {
		return p, err
	}
	if len(p.list.members) > maxOperations {
		return p, errors.New("the patch has too many operations")
	}
	p.operations, err = jsonpatch.DecodePatch(body)
	if err != nil {
		return p, errors.New("the body is not a JSON patch")
	}
	for _, operation := range p.operations {
		to, _ := operation.Path()
		from, _ := operation.From()
		if max(strings.Count(to, "/"), strings.Count(from, "/")) > maxPatchDepth {
			return p, errTooDeep
		}
		switch operation.Kind() {
		case "test":
			p.sources = append(p.sources, splitPointer(to))
			continue
		case "copy":
			p.sources = append(p.sources, splitPointer(from))
		case "move":
			p.sources, p.targets = append(p.sources, splitPointer(from)), append(p.targets, splitPointer(from))
		}
		p.targets = append(p.targets, splitPointer(to))
	}
	return p, checkPatchDepth(body)
}

// splitPointer ignores what comes before the first slash, as the server does.
func splitPointer(pointer string) []string {
	path := strings.Split(pointer, "/")[1:]
	for i, key := range path {
		path[i] = unescapePointer.Replace(key)
	}
	return path
}

func (p jsonPatch) reaches(path []string) bool { return overlapsAny(p.targets, path) }

func overlapsAny(targets [][]string, path []string) bool {
	return slices.ContainsFunc(targets, func(target []string) bool {
		shared := min(len(target), len(path))
		return slices.Equal(target[:shared], path[:shared])
	})
}

func (p jsonPatch) effect(live *Object, path []string) (effect, error) {
	if !p.reaches(path) {
		return effect{Effect: Untouched}, nil
	}
	result, err := p.result(live)
	if err != nil {
		// It may apply to the next version, so it still needs its precondition.
		return effect{Effect: Unknown}, nil //nolint:nilerr // see above
	}
	return effectIn(jsonTree(result), path)
}

func (p jsonPatch) result(live *Object) (json.RawMessage, error) {
	return evaluate(func() ([]byte, error) { return p.operations.Apply(live.body) })
}

func (jsonPatch) admits(*change) error { return nil }

func (p jsonPatch) encode(live *Object, c *change) ([]byte, error) {
	result, err := p.result(live)
	if err != nil {
		result = live.body
	}
	p.list.members = appendOperations(slices.Clone(p.list.members), "", c, result)
	if p.list.shape != list {
		p.list.open, p.list.tail = []byte("["), []byte("]")
	}
	return jsonSyntax{}.join(p.list), nil
}

// appendOperations adds each value at the deepest parent that the caller's operations leave.
// An add also replaces, and unlike a failed test, a stale resourceVersion gives a conflict that can be retried.
func appendOperations(operations []member, pointer string, c *change, result []byte) []member {
	level := splitOrEmpty(result)
	for _, sub := range c.below {
		to := pointer + "/" + escapePointer.Replace(sub.key)
		existing, _ := level.last(sub.key)
		if sub.item != nil && sub.index < len(level.members) {
			to, existing = pointer+"/"+strconv.Itoa(sub.index), level.members[sub.index].value
		}
		switch {
		case sub.remove && existing == nil:
		case sub.remove:
			operations = append(operations, operation(to, nil))
		case sub.value == nil && existing != nil && !isNull(existing):
			operations = appendOperations(operations, to, sub, existing)
		default:
			operations = append(operations, operation(to, sub.whole()))
		}
	}
	for _, insert := range slices.Backward(c.inserts) {
		operations = append(operations, operation(pointer+"/"+strconv.Itoa(insert.before), insert.value))
	}
	return operations
}

// operation adds a value, or with none removes one.
func operation(pointer string, value json.RawMessage) member {
	members := []member{jsonMember("op", jsonString("remove")), jsonMember("path", jsonString(pointer))}
	if value != nil {
		members = []member{jsonMember("op", jsonString("add")), members[1], jsonMember("value", value)}
	}
	return member{value: jsonSyntax{}.join(container{members: members})}
}

// assuming puts an operation in front of the patch for each member that it reads. It returns nil if there is none.
func (p jsonPatch) assuming(members []Member) []byte {
	var front []member
	for _, m := range members {
		if m.inItem == nil && overlapsAny(p.sources, m.Path) {
			front = append(front, operation(Pointer(FieldPath(m.Path)), m.Value))
		}
	}
	if front == nil {
		return nil
	}
	p.list.members = append(front, p.list.members...)
	return jsonSyntax{}.join(p.list)
}
