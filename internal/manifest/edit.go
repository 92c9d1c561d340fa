package manifest

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// emptyMark begins a comment that records the empty value that an edit replaced, such as "env: []".
// If a tool drops the comment, a removal leaves the key out, which means the same.
const emptyMark = "# before replicaguard: "

var errShared = errors.New("cannot be edited without changing something else, as when a YAML anchor or merge key " +
	"shares it: write that part out in full, or pass the input through 'kustomize build' first")

// entry is a field of a mapping, or an item of a sequence. Its value is parent.Content[index].
type entry struct {
	parent *yaml.Node
	index  int
}

func (e entry) value() *yaml.Node { return e.parent.Content[e.index] }

// start is the index of the field's key, or of the item itself.
func (e entry) start() int {
	if e.parent.Kind == yaml.MappingNode {
		return e.index - 1
	}
	return e.index
}

func (e entry) key() *yaml.Node { return e.parent.Content[e.start()] }

func (e entry) isBlockField() bool {
	return e.parent.Kind == yaml.MappingNode && e.parent.Style&yaml.FlowStyle == 0
}

// walk follows path as far as it exists, and returns the entries on the way and the last node.
// It does not follow aliases or merge keys.
func walk(node *yaml.Node, path Path) ([]entry, *yaml.Node) {
	var trail []entry
	for _, step := range path {
		index := find(expand(node), step)
		if index < 0 {
			break
		}
		trail = append(trail, entry{node, index})
		node = node.Content[index]
	}
	return trail, node
}

func find(node *yaml.Node, step string) int {
	if node.Kind == yaml.MappingNode {
		// Of two equal keys the last one counts.
		for i := len(node.Content) - 1; i > 0; i -= 2 {
			if node.Content[i-1].Value == step {
				return i
			}
		}
	} else if index, err := strconv.Atoi(step); err == nil && index < len(node.Content) {
		return index
	}
	return -1
}

func isNull(node *yaml.Node) bool {
	return node.Tag == "!!null" || node.Tag == rawJSONTag && node.Value == "null"
}

// add puts value at path, and makes the parents that are missing. It never overwrites a value that is not empty.
func add(root *yaml.Node, path Path, value *yaml.Node) error {
	trail, parent := walk(root, path[:len(path)-1])
	missing := path[len(trail):]
	for _, step := range slices.Backward(missing) {
		if isIndex(step) {
			value = &yaml.Node{Kind: yaml.SequenceNode, Content: []*yaml.Node{value}}
		} else {
			value = &yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{stringNode(step), value}}
		}
	}

	index := find(expand(parent), missing[0])
	isEmpty := isNull(parent) || parent.Kind == value.Kind && len(parent.Content) == 0
	switch {
	case isEmpty && len(trail) > 0:
		replaceEmpty(trail[len(trail)-1], value)
	case parent.Kind == value.Kind && index < 0:
		parent.Content = append(parent.Content, value.Content...)
	case parent.Kind == yaml.SequenceNode && value.Kind == yaml.SequenceNode:
		parent.Content = slices.Insert(parent.Content, index, value.Content...)
	default:
		return errShared
	}
	return nil
}

func replaceEmpty(e entry, value *yaml.Node) {
	key, empty := e.key(), e.value()
	if e.isBlockField() {
		spelling := map[yaml.Kind]string{yaml.SequenceNode: "[]", yaml.MappingNode: "{}", yaml.ScalarNode: empty.Value}
		original := strings.TrimSpace(key.Value + ": " + spelling[empty.Kind])
		comments := key.LineComment + empty.LineComment
		key.LineComment = strings.TrimSpace(emptyMark + strconv.Quote(original) + " " + comments)
	}
	e.parent.Content[e.index] = value
}

// restoreEmpty undoes replaceEmpty, and reports whether e had its comment.
func restoreEmpty(e entry) bool {
	_, comment, _ := strings.Cut(e.key().LineComment, emptyMark)
	quoted, err := strconv.QuotedPrefix(comment)
	if err != nil || !e.isBlockField() {
		return false
	}
	original, _ := strconv.Unquote(quoted) // QuotedPrefix has checked it.
	_, spelling, _ := strings.Cut(original, ":")
	empty := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null", Value: strings.TrimSpace(spelling)}
	switch empty.Value {
	case "[]":
		empty = &yaml.Node{Kind: yaml.SequenceNode, Style: yaml.FlowStyle}
	case "{}":
		empty = &yaml.Node{Kind: yaml.MappingNode, Style: yaml.FlowStyle}
	}
	e.key().LineComment, empty.LineComment = "", strings.TrimSpace(comment[len(quoted):])
	e.parent.Content[e.index] = empty
	return true
}

// remove takes out the value at path, if there is one, and the parents that this leaves empty.
func remove(root *yaml.Node, path Path) {
	trail, _ := walk(root, path)
	if len(trail) < len(path) {
		return
	}
	var comments []string
	for depth, e := range slices.Backward(trail) {
		if depth < len(trail)-1 && restoreEmpty(e) {
			e.key().FootComment = joinComments(append(comments, e.key().FootComment)...)
			return
		}
		comments = append(comments, commentsAround(e)...)
		e.parent.Content = slices.Delete(e.parent.Content, e.start(), e.index+1)
		if e.start() < len(e.parent.Content) {
			next := e.key()
			next.HeadComment = joinComments(append(comments, next.HeadComment)...)
			return
		}
		if len(e.parent.Content) > 0 {
			previous := entry{e.parent, e.start() - 1}.key()
			previous.FootComment = joinComments(previous.FootComment, joinComments(comments...))
			return
		}
	}
}

// commentsAround returns the comments above and below an entry. The parser attaches
// them to it, but they may well be about its neighbours, so a removal keeps them.
func commentsAround(e entry) []string {
	comments := []string{e.key().HeadComment}
	if e.key() != e.value() {
		comments = append(comments, e.key().FootComment)
	}
	visit(e.value(), func(node *yaml.Node) { comments = append(comments, node.FootComment) })
	return comments
}

func joinComments(comments ...string) string {
	return strings.Join(slices.DeleteFunc(comments, func(comment string) bool { return comment == "" }), "\n")
}
