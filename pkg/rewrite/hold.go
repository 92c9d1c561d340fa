package rewrite

import (
	"encoding/base64"
	"encoding/json"
	"reflect"
	"slices"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

func (r *restorer) holdValue(path fieldpath.Path) {
	at, ok := r.follow(path)
	if !ok || isMergeKey(path) {
		return
	}
	differs := !reflect.DeepEqual(at.asked, at.stored) && (!isEmpty(at.asked) || !isEmpty(at.stored))
	switch {
	case r.write.kind == Apply && at.stated:
		if r.changes.at(at.steps...).remove = true; differs {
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
	r.changes.at(steps([]string{"stringData", key})...).remove = true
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
	for _, field := range *path[len(path)-2].Key {
		if field.Name == *path[len(path)-1].FieldName {
			return true
		}
	}
	return false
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
		r.changes.at(short.steps...).inserts, r.borrows, r.restates = inserts, true, true
	}
}
