package policy

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	// maxValues bounds the work, since aliases let a small file stand for a huge one.
	maxValues = 200_000
	// bytesPerValue makes a long text count as several values.
	bytesPerValue = 32
	maxErrors     = 20
)

// RawRoutes are routes that Decode has checked, and has left as lists, maps and strings to be written out again.
type RawRoutes []any

// Decode fills the struct that into points to, and names each error with its line, its path and the allowed values.
//
// A field's json tag gives its key, which is required unless the tag has an option such as omitempty.
// Its format tag names the Format of its scalars.
func (t FileType) Decode(data []byte, into any) error {
	document, err := t.document(data)
	if err != nil {
		return err
	}
	d := decoder{formats: maps.Clone(formats), open: map[*yaml.Node]bool{}}
	maps.Copy(d.formats, t.Formats)
	d.value(document, "", reflect.ValueOf(into).Elem(), Format{})
	if d.values > maxValues {
		return fmt.Errorf("the file holds more than %d values once its aliases are expanded; use fewer aliases",
			maxValues)
	}
	return errors.Join(d.errs...)
}

type decoder struct {
	formats map[string]Format
	errs    []error
	values  int
	// open has the mappings that are being read, which a merge key must not lead back to.
	open map[*yaml.Node]bool
}

func (d *decoder) fail(node *yaml.Node, path, format string, args ...any) {
	if len(d.errs) < maxErrors {
		place := strings.TrimSuffix(fmt.Sprintf("line %d, column %d: %s", node.Line, node.Column, path), ": ")
		d.errs = append(d.errs, fmt.Errorf("%s: %w", place, fmt.Errorf(format, args...)))
	}
}

// count reports whether the node is still within maxValues.
func (d *decoder) count(node *yaml.Node) bool {
	d.values += 1 + len(node.Value)/bytesPerValue
	return d.values <= maxValues
}

// value decodes a node. It also returns the node in raw form, with aliases expanded and each scalar as it was written.
func (d *decoder) value(node *yaml.Node, path string, into reflect.Value, format Format) (raw any) {
	node = cmp.Or(node.Alias, node)
	switch {
	case !d.count(node):
	case into.Kind() == reflect.Interface: // a field that is allowed, and ignored
	case into.Type() == format.result:
		d.scalar(node, path, into, format)
	case into.Type() == reflect.TypeFor[RawRoutes]():
		if routes := d.list(node, path, reflect.ValueOf(new([]Route)).Elem(), format); len(routes) > 0 {
			into.Set(reflect.ValueOf(routes))
		}
	case into.Kind() == reflect.Slice:
		return d.list(node, path, into, format)
	default:
		return d.mapping(node, path, into)
	}
	return node.Value
}

func (d *decoder) scalar(node *yaml.Node, path string, into reflect.Value, format Format) {
	if node.Kind != yaml.ScalarNode || isNull(node) {
		d.fail(node, path, "must be a string")
	} else if parsed, err := format.parse(node.Value); err != nil {
		d.fail(node, path, "%w", err)
	} else {
		into.Set(reflect.ValueOf(parsed))
	}
}

func (d *decoder) list(node *yaml.Node, path string, into reflect.Value, format Format) []any {
	if node.Kind != yaml.SequenceNode && !isNull(node) {
		d.fail(node, path, "must be a list, such as [a, b]")
		return nil
	}
	// An empty list of patterns could mean all or none.
	if len(node.Content) == 0 && format.parse != nil {
		d.fail(node, path, "the list is empty; give at least one entry, or leave an optional field out")
	}
	raw := []any{}
	for i := 0; i < len(node.Content) && d.values <= maxValues; i++ {
		item := reflect.New(into.Type().Elem()).Elem()
		raw = append(raw, d.value(node.Content[i], fmt.Sprintf("%s[%d]", path, i), item, format))
		into.Set(reflect.Append(into, item))
	}
	return raw
}

func (d *decoder) mapping(node *yaml.Node, path string, into reflect.Value) map[string]any {
	var keys []string
	var fields []reflect.StructField
	for field := range into.Type().Fields() {
		if key, _, _ := strings.Cut(field.Tag.Get("json"), ","); key != "" {
			keys, fields = append(keys, key), append(fields, field)
		}
	}
	allowed := strings.Join(keys, ", ")
	if node.Kind != yaml.MappingNode {
		d.fail(node, path, "must be a mapping with the fields %s", allowed)
		return nil
	}
	raw := map[string]any{}
	d.members(node, path, func(key, value *yaml.Node) {
		if i := slices.Index(keys, key.Value); i < 0 {
			d.fail(key, path, "unknown field %q; allowed: %s", key.Value, allowed)
		} else if raw[key.Value] == nil {
			format := d.formats[fields[i].Tag.Get("format")]
			inner := strings.TrimPrefix(path+"."+key.Value, ".")
			raw[key.Value] = d.value(value, inner, into.FieldByIndex(fields[i].Index), format)
		}
	})
	for i, key := range keys {
		if raw[key] == nil && fields[i].Tag.Get("json") == key {
			d.fail(node, path, "the field %q is missing; add it", key)
		}
	}
	return raw
}

// members visits a mapping's own keys, and then those that its merge keys (<<) bring. So the first visit of a key wins.
func (d *decoder) members(mapping *yaml.Node, path string, visit func(key, value *yaml.Node)) {
	d.open[mapping] = true
	defer delete(d.open, mapping)
	var sources []*yaml.Node
	own := map[string]bool{}
	for pair := range slices.Chunk(mapping.Content, 2) {
		key, value := pair[0], pair[1]
		isMerge := key.ShortTag() == "!!merge"
		switch {
		case !d.count(key):
			return
		case isMerge && value.Kind == yaml.SequenceNode:
			sources = append(sources, value.Content...)
		case isMerge:
			sources = append(sources, value)
		case own[key.Value]:
			d.fail(key, path, "the field %q is given twice; keep one", key.Value)
		default:
			own[key.Value] = true
			visit(key, value)
		}
	}
	for i := 0; i < len(sources) && d.count(sources[i]); i++ {
		if source := cmp.Or(sources[i].Alias, sources[i]); source.Kind == yaml.MappingNode && !d.open[source] {
			d.members(source, path, visit)
		} else {
			d.fail(sources[i], "", "<< takes a mapping that it does not lie in, or a list of those; "+
				"write it like <<: *defaults")
		}
	}
}
