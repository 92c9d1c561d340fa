package rewrite

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"

	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// Restore puts back each live value at paths that the write would drop, that is leave absent or empty.
// List items pair up by their merge key. An item that is missing from a list stays removed, unless its
// path is given and the write drops the whole list.
//
// The opaque paths are of values that have one owner as a whole, so that nothing inside them can be
// told apart. They are never restored, and it is an error if the write changes one.
//
// It returns what it restored, as JSON Pointers, even with an error for what it could not.
func (e *Edit) Restore(paths, opaque []fieldpath.Path) (restored []string, err error) {
	return e.RestoreAndHold(paths, opaque, nil)
}

// RestoreAndHold is Restore, and also makes the write leave each live value at held as it is, whatever it states.
// A held item goes back into a list that the write fills, after the item that it follows now. An apply is
// stripped of held values and items, so that its manager gets no share in them.
func (e *Edit) RestoreAndHold(paths, opaque, held []fieldpath.Path) (restored []string, err error) {
	if len(paths)+len(opaque)+len(held) == 0 {
		return nil, nil
	}
	r := restorer{Edit: e, indexes: map[*any]*itemIndex{}, dropped: map[*any]*droppedList{}}
	if r.asked, r.stored, err = e.views(); err != nil {
		return nil, err
	}
	for _, path := range opaque {
		if r.changesOpaque(path) {
			r.fail(path, errors.New("it is atomic or a list with no merge key, so its parts have no owners; keep it as a whole"))
		}
	}
	for _, path := range held {
		if last := path[len(path)-1]; last.FieldName != nil {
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

func (e *Edit) views() (asked, stored any, err error) {
	result, err := e.write.form.result(e.live)
	if err != nil {
		return nil, nil, err
	}
	if utiljson.Unmarshal(result, &asked) != nil || utiljson.Unmarshal(e.live.body, &stored) != nil {
		return nil, nil, errors.New("the object holds a number that is out of range")
	}
	return asked, stored, nil
}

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
	if r.restates = r.restates || len(dropped.held) > 0; r.write.kind == StrategicPatch && len(items) < len(stored) && !r.restates {
		r.fail(dropped.path, errors.New("a strategic patch removes the whole list, and only some items are another manager's"))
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
	r.borrows = true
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
