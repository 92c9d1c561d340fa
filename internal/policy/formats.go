package policy

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Format checks and converts the text of one scalar.
type Format struct {
	result reflect.Type
	parse  func(string) (any, error)
}

// NewFormat makes a Format for fields of type T, or lists of T. An error of parse should name the allowed values.
func NewFormat[T any](parse func(string) (T, error)) Format {
	return Format{reflect.TypeFor[T](), func(text string) (any, error) { return parse(text) }}
}

// Pattern is the Format of strings that match a regular expression. wanted describes one that does.
func Pattern(pattern, wanted string) Format { return NewFormat(matching(pattern, wanted)) }

// formats are those of a policy. The JSON Schema repeats their patterns, and a test holds the two together.
var formats = map[string]Format{
	"apiVersion":     NewFormat(OneOf(APIVersion)),
	"kind":           NewFormat(OneOf(Kind)),
	"mode":           NewFormat(ParseMode),
	"view":           NewFormat(ParseView),
	"zero":           NewFormat(OneOf(ZeroAuto, ZeroOperator, ZeroAutoscaler)),
	"serviceAccount": NewFormat(ParseServiceAccount),
	"owner":          NewFormat(parseOwner),
	"path":           NewFormat(parsePath),
	"pathPattern":    NewFormat(parsePathPattern),

	"namespace": Pattern(`^[a-z0-9*-]+$`, `a namespace in lower case, such as prod or "prod-*"`),
	"name":      Pattern(`^[^/\s]+$`, `an object's name, such as web or "*-worker"`),
	"resource": Pattern(`^[a-z0-9*.-]+$`,
		"a plural resource and its group in lower case, such as deployments.apps or services"),
	"suffix":   Pattern(`^[a-z0-9.-]+$`, "the end of an HPA's name, such as -primary"),
	"key":      Pattern(`^\S+$`, `an annotation key, such as "metric-config.*"`),
	"manager":  Pattern(`^[^\n]{1,128}$`, `a field manager as in managedFields, such as pod_nanny or "vpa-*"`),
	"retarget": Pattern(`\{target\}`, `text that holds {target}, such as 'workload="{target}"'`),
}

var (
	// ParseMode checks the name of a Mode.
	ParseMode = OneOf(Modes...)
	// ParseView checks the name of a View.
	ParseView = OneOf(ViewAuto, ViewLive, ViewAsked)
	// ParseServiceAccount checks a NAMESPACE/NAME pattern.
	ParseServiceAccount = matching(`^[a-z0-9*-]+/[a-z0-9*.-]+$`,
		`NAMESPACE/NAME in lower case, such as ops/my-operator or "team-*/legacy"`)

	checkOwner   = matching(`^[A-Z][A-Za-z0-9]*(\.[a-z0-9-]+)*$`, "Kind.group, such as Database.example.com")
	checkPointer = matching(`^(/([^/~]|~[01])+)+$`,
		"a JSON Pointer, such as /spec/replicas; within a key, write / as ~1 and ~ as ~0")
	unescapePointer = strings.NewReplacer("~1", "/", "~0", "~")
)

func parseOwner(text string) (schema.GroupKind, error) {
	text, err := checkOwner(text)
	return schema.ParseGroupKind(text), err
}

func parsePathPattern(text string) ([]string, error) {
	text, err := checkPointer(text)
	segments := strings.Split(text, "/")[1:]
	for i, segment := range segments {
		segments[i] = unescapePointer.Replace(segment)
	}
	return segments, err
}

func parsePath(text string) ([]string, error) {
	if strings.Contains(text, "*") {
		return nil, errors.New("the path names one field, so it cannot hold *")
	}
	return parsePathPattern(text)
}

func matching(pattern, wanted string) func(string) (string, error) {
	valid := regexp.MustCompile(pattern)
	return func(text string) (string, error) {
		if !valid.MatchString(text) {
			return "", fmt.Errorf("%q is not valid; write %s", text, wanted)
		}
		return text, nil
	}
}

// OneOf returns a parser that accepts only the allowed values.
func OneOf[T ~string](allowed ...T) func(string) (T, error) {
	return func(text string) (T, error) {
		if slices.Contains(allowed, T(text)) {
			return T(text), nil
		}
		names := strings.ReplaceAll(strings.Trim(fmt.Sprint(allowed), "[]"), " ", ", ")
		return "", fmt.Errorf("%q is not valid; allowed: %s", text, names)
	}
}
