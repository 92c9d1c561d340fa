package manifest

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

const itemsKey = "items"

// item is one object of a List. Its text runs to the next item, or to the end of the document.
type item struct {
	text  string
	value json.RawMessage
}

// cutItems moves the items of a List out of d's text and value, so that an edit need not read them all.
// It leaves d whole where they cannot be read apart.
func (d *document) cutItems() {
	var values []json.RawMessage
	list, err := lookUp(d.value, Path{itemsKey})
	if err != nil || json.Unmarshal(list, &values) != nil || len(values) == 0 {
		return
	}
	var starts []int
	if json.Valid([]byte(d.text)) {
		starts = jsonItemStarts(d.text, list, values)
	} else if s, err := newSource(d.text, d.eol); err == nil {
		starts = s.itemStarts()
	}
	if len(starts) != len(values) {
		return
	}
	d.value, d.items = nil, make([]item, len(values))
	for i, start := range slices.Backward(starts) {
		d.text, d.items[i] = d.text[:start], item{d.text[start:], values[i]}
	}
}

// jsonItemStarts needs no parser, since a raw JSON value is a piece of its text.
func jsonItemStarts(text string, list json.RawMessage, values []json.RawMessage) []int {
	if strings.Count(text, string(list)) != 1 {
		return nil
	}
	var starts []int
	at := strings.Index(text, string(list))
	for _, value := range values {
		at += len(text[at:]) - len(strings.TrimLeft(text[at+1:], ", \t\r\n"))
		starts = append(starts, at)
		at += len(value)
	}
	return starts
}

func (s *source) itemStarts() []int {
	trail := s.walk(Path{itemsKey})
	// An alias may tie one item to another.
	if len(trail) == 0 || hasAlias(s.root) {
		return nil
	}
	var starts []int
	list := trail[0].value()
	if list.Style&yaml.FlowStyle != 0 {
		entries, _ := s.flowEntries(list)
		for _, e := range entries {
			starts = append(starts, e.start)
		}
		return starts
	}
	for i := range list.Content {
		starts = append(starts, s.lines[s.lineOf(s.entryStart(entry{list, i}))])
	}
	return starts
}

func hasAlias(node *yaml.Node) bool {
	return node.Kind == yaml.AliasNode || slices.ContainsFunc(node.Content, hasAlias)
}

func (d *document) wholeText() string {
	var text strings.Builder
	text.WriteString(d.text)
	for _, item := range d.items {
		text.WriteString(item.text)
	}
	return text.String()
}

// itemIndex takes the path of something in a List that was cut. Append lies past the last item.
func (d *document) itemIndex(path Path) int {
	index, err := strconv.Atoi(path[1])
	if err != nil {
		return len(d.items)
	}
	return min(index, len(d.items))
}

func (d *document) lookUp(path Path) (json.RawMessage, error) {
	if d.items == nil {
		return lookUp(d.value, path)
	}
	return lookUp(d.items[d.itemIndex(path)].value, path[2:])
}

// editExcerpt makes an edit in a List of at most three items: the one at path, the one before
// it, whose end an edit may touch, and the last, whose text closes the document.
func (d *document) editExcerpt(path Path, edit func(*document, Path) error) error {
	index := d.itemIndex(path)
	from, to := max(index-1, 0), min(index+1, len(d.items))
	rest := d.items[to:]
	closing := rest[max(len(rest)-1, 0):]

	excerpt := *d
	excerpt.items = slices.Concat(d.items[from:to], closing)
	excerpt.text, excerpt.items = excerpt.wholeText(), nil
	var err error
	excerpt.value, err = toJSON(excerpt.text)
	if err != nil {
		return err
	}
	if err := edit(&excerpt, Path{itemsKey}.At(index-from).To(path[2:]...)); err != nil {
		return err
	}

	if excerpt.cutItems(); excerpt.items != nil {
		excerpt.items = slices.Concat(d.items[:from], excerpt.items[:len(excerpt.items)-len(closing)], rest)
	} else if len(d.items) > 1 {
		return errChangesMore
	}
	*d = excerpt
	return nil
}
