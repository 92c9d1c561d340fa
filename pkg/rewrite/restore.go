package rewrite

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"

	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"
)

var (
	errOpaque = errors.New("it is atomic or a list with no merge key, so its parts have no owners; " +
		"keep it as a whole")
	errSomeItems = errors.New("a strategic patch removes the whole list, and only some items are another manager's")
)

// Restore puts back each live value at paths that the write would drop, that is leave absent or empty.
// List items pair up by their merge key. An item that is missing from a list stays removed, unless its
// path is given and the write drops the whole list.
//
// The opaque paths are of values that have one owner as a whole, so that nothing inside them can be
// told apart. They are never restored, and it is an error if the write changes one.
//
// The live values at held stay even where the write states others. A held item goes back into a list that
// the write fills, after the item that it follows now. An apply is stripped of held values and items,
// so that its manager does not become an owner of them.
//
// It returns what it restored, as JSON Pointers, even with an error for what it could not.
func (e *Edit) Restore(paths, opaque, held []fieldpath.Path) (restored []string, err error) {
	if len(paths)+len(opaque)+len(held) == 0 {
		return nil, nil
	}
	r := restorer{Edit: e, indexes: map[*any]*itemIndex{}, dropped: map[*any]*droppedList{}}
	result, err := e.Asked()
	if err != nil {
		return nil, err
	}
	if utiljson.Unmarshal(result, &r.asked) != nil || utiljson.Unmarshal(e.live.body, &r.stored) != nil {
		return nil, errors.New("the object holds a number that is out of range")
	}
	for _, path := range opaque {
		if r.changesOpaque(path) {
			r.fail(path, errOpaque)
		}
	}
	for _, path := range held {
		if path[len(path)-1].FieldName != nil {
			r.holdValue(path)
		} else {
			r.holdItem(path)
		}
	}
	for _, path := range paths {
		if last := path[len(path)-1]; last.FieldName != nil {
			r.restoreValue(path)
		} else {
			r.collectItem(path[:len(path)-1], last, false)
		}
	}
	for _, dropped := range r.lists {
		if isEmpty(dropped.asked) {
			r.restoreList(dropped)
		} else {
			r.insertItems(dropped)
		}
	}
	return r.restored, errors.Join(r.failures...)
}

// restorer compares the decoded result of the write with the decoded live object.
type restorer struct {
	*Edit
	asked, stored any
	lists         []*droppedList
	restored      []string
	failures      []error
	// Both maps know a list by the address of its first item. dropped holds the same as lists.
	indexes map[*any]*itemIndex
	dropped map[*any]*droppedList
}

// findItem returns the position of the item with this merge key, or -1.
func (r *restorer) findItem(items []any, key fieldpath.PathElement) int {
	if len(items) == 0 {
		return -1
	}
	if r.indexes[&items[0]] == nil {
		r.indexes[&items[0]] = indexItems(items)
	}
	return r.indexes[&items[0]].find(key)
}

// place is one path in both the write's result and the live object.
type place struct {
	steps         []step
	asked, stored any
	stated        bool // the result has the key, if only with an empty value
}

// droppedList is a list that the write leaves empty or short, with the live items to put back.
type droppedList struct {
	place
	path    fieldpath.Path
	indexes []int
	held    []fieldpath.Path
}

// follow is false if the live object lacks the path, or the write removes a list item on the way.
func (r *restorer) follow(path fieldpath.Path) (place, bool) {
	at := place{asked: r.asked, stored: r.stored}
	for i, element := range path {
		if element.FieldName != nil {
			asked, isObject := at.asked.(map[string]any)
			stored, _ := at.stored.(map[string]any)
			if !isObject && at.asked != nil {
				return at, false
			}
			at.steps = append(at.steps, step{key: *element.FieldName})
			at.asked, at.stated = asked[*element.FieldName]
			at.stored = stored[*element.FieldName]
			continue
		}
		asked, _ := at.asked.([]any)
		stored, _ := at.stored.([]any)
		inAsked, inStored := r.findItem(asked, element), r.findItem(stored, element)
		if inAsked < 0 || inStored < 0 {
			return at, false
		}
		at.steps = append(at.steps, step{index: inAsked, item: &path[i]})
		at.asked, at.stored = asked[inAsked], stored[inStored]
	}
	return at, at.stored != nil
}

// changesOpaque reports whether the write changes or drops a map or a list. A scalar has no parts to name.
func (r *restorer) changesOpaque(path fieldpath.Path) bool {
	at, ok := r.follow(path)
	// An apply that leaves out another manager's value leaves it alone.
	if !ok || r.write.kind == Apply && !at.stated {
		return false
	}
	switch at.stored.(type) {
	case map[string]any, []any:
		return !isEmpty(at.stored) && !reflect.DeepEqual(at.asked, at.stored)
	}
	return false
}

func (r *restorer) restoreValue(path fieldpath.Path) {
	at, ok := r.follow(path)
	switch {
	case !ok || !isEmpty(at.asked) || isEmpty(at.stored) && (at.stated || at.stored != ""):
	case r.write.kind != Apply:
		r.put(path, at.steps, at.stored)
	case at.stated:
		// An apply drops another manager's value only by stating an empty one.
		r.changes.at(at.steps...).remove = true
		r.restored = append(r.restored, Pointer(path))
	}
}

func (r *restorer) collectItem(list fieldpath.Path, key fieldpath.PathElement, held bool) {
	at, ok := r.follow(list)
	stored, _ := at.stored.([]any)
	index := r.findItem(stored, key)
	if !ok || !held && !isEmpty(at.asked) || index < 0 || r.write.kind == Apply {
		return
	}
	dropped := r.dropped[&stored[0]]
	if dropped == nil {
		dropped = &droppedList{place: at, path: list}
		r.dropped[&stored[0]] = dropped
		r.lists = append(r.lists, dropped)
	}
	dropped.indexes = append(dropped.indexes, index)
	if held {
		dropped.held = append(dropped.held, append(list.Copy(), key))
	}
}

func (r *restorer) restoreList(dropped *droppedList) {
	stored := dropped.stored.([]any)
	slices.Sort(dropped.indexes)
	var items []any
	for _, index := range slices.Compact(dropped.indexes) {
		items = append(items, stored[index])
	}
	r.restates = r.restates || len(dropped.held) > 0
	if r.write.kind == StrategicPatch && len(items) < len(stored) && !r.restates {
		r.fail(dropped.path, errSomeItems)
		return
	}
	r.put(dropped.path, dropped.steps, items)
}

func (r *restorer) put(path fieldpath.Path, to []step, stored any) {
	value, err := r.encodable(to, stored)
	if err != nil {
		r.fail(path, err)
		return
	}
	r.changes.at(to...).set(value)
	r.needsPin = true
	r.restored = append(r.restored, Pointer(path))
}

// encodable returns a live value as JSON, if the write's encoding can carry it to a place.
func (r *restorer) encodable(to []step, stored any) (json.RawMessage, error) {
	value, err := json.Marshal(stored)
	if err != nil {
		return nil, err
	}
	var trial change
	trial.at(to...).set(value)
	return value, r.write.form.admits(&trial)
}

func (r *restorer) fail(path fieldpath.Path, err error) {
	r.failures = append(r.failures, fmt.Errorf("%s: %w", Pointer(path), err))
}

func isEmpty(value any) bool {
	switch v := value.(type) {
	case map[string]any:
		return len(v) == 0
	case []any:
		return len(v) == 0
	}
	return value == nil || value == ""
}

func (r *restorer) holdValue(path fieldpath.Path) {
	at, ok := r.follow(path)
	if !ok || isMergeKey(path) {
		return
	}
	differs := !reflect.DeepEqual(at.asked, at.stored) && (!isEmpty(at.asked) || !isEmpty(at.stored))
	switch {
	case r.write.kind == Apply && at.stated:
		r.changes.at(at.steps...).remove = true
		if differs {
			r.restored = append(r.restored, Pointer(path))
		}
	case r.write.kind != Apply && differs:
		r.put(path, at.steps, at.stored)
	}
	r.holdAgainstStringData(path, at.stored)
}

// holdAgainstStringData closes a Secret's second way to set an entry of its data.
func (r *restorer) holdAgainstStringData(path fieldpath.Path, stored any) {
	asked, _ := r.asked.(map[string]any)
	stringData, _ := asked["stringData"].(map[string]any)
	if len(path) != 2 || *path[0].FieldName != "data" || r.live.Text("kind") != "Secret" {
		return
	}
	key, pointer := *path[1].FieldName, Pointer(path)
	text, stated := stringData[key].(string)
	if !stated {
		return
	}
	r.changes.atKeys("stringData", key).remove = true
	// A write that leaves the entry out of data may have been counted for that.
	r.restored = slices.DeleteFunc(r.restored, func(restored string) bool { return restored == pointer })
	if base64.StdEncoding.EncodeToString([]byte(text)) != stored {
		r.restored = append(r.restored, pointer)
	}
}

// isMergeKey reports whether a path leads to a field by which its list item is found.
func isMergeKey(path fieldpath.Path) bool {
	if len(path) < 2 || path[len(path)-2].Key == nil {
		return false
	}
	name := *path[len(path)-1].FieldName
	return slices.ContainsFunc(*path[len(path)-2].Key, func(field value.Field) bool { return field.Name == name })
}

func (r *restorer) holdItem(path fieldpath.Path) {
	if at, stated := r.follow(path); !stated {
		r.collectItem(path[:len(path)-1], path[len(path)-1], true)
	} else if r.write.kind == Apply {
		r.changes.at(at.steps...).remove = true
	}
}

// insertItems keeps the live order, since a new order of variables or containers would start a rollout.
func (r *restorer) insertItems(short *droppedList) {
	asked, isList := short.asked.([]any)
	if !isList {
		return
	}
	stored := short.stored.([]any)
	key := short.held[0][len(short.path)]
	held := map[int]fieldpath.Path{}
	for _, path := range short.held {
		held[r.findItem(stored, path[len(short.path)])] = path
	}
	var inserts []insertion
	before := 0
	for i, item := range stored {
		if held[i] == nil {
			before = max(before, r.findItem(asked, keyLike(key, item))+1)
			continue
		}
		if _, err := r.encodable(short.steps, []any{item}); err != nil {
			r.fail(held[i], err)
			continue
		}
		value, _ := json.Marshal(item) // it was just marshalled
		inserts = append(inserts, insertion{before, value})
		r.restored = append(r.restored, Pointer(held[i]))
	}
	if len(inserts) > 0 {
		r.changes.at(short.steps...).inserts, r.needsPin, r.restates = inserts, true, true
	}
}
