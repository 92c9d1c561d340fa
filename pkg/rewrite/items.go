package rewrite

import (
	"fmt"
	"slices"
	"strings"

	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"
)

func decodeItems(level container) []any {
	items := make([]any, len(level.members))
	for i, m := range level.members {
		_ = utiljson.Unmarshal(m.value, &items[i]) // an item that does not decode matches no key
	}
	return items
}

// itemIndex finds the items of one list by their merge key, without a pass over the list for each.
type itemIndex struct {
	items []any
	// byField holds the positions of the items by their value of a field. It is filled on first use of that field.
	byField map[string]map[any][]int
}

// wholeItem stands for the field by which the items of a set are found, which is the item itself.
const wholeItem = ""

// missing is the value of a field in the index for the items that lack it.
type missing struct{}

func indexItems(items []any) *itemIndex {
	return &itemIndex{items: items, byField: map[string]map[any][]int{}}
}

// find returns the position of the first item that best matches a merge key, or -1.
func (x *itemIndex) find(key fieldpath.PathElement) int {
	var fields value.FieldList
	switch {
	case key.Key != nil:
		fields = *key.Key
	case key.Value != nil:
		fields = value.FieldList{{Name: wholeItem, Value: *key.Value}}
	}
	// A match has the key's value in each field or lacks the field, so any field gives all candidates.
	var having, lacking []int
	for i, field := range fields {
		positions := x.positions(field.Name)
		have, lack := positions[mapKey(field.Value)], positions[missing{}]
		if i == 0 || len(have)+len(lack) < len(having)+len(lacking) {
			having, lacking = have, lack
		}
	}
	best, bestScore := -1, 0
	for _, candidates := range [][]int{having, lacking} {
		for _, i := range candidates {
			score := matchItem(x.items[i], key)
			if score == len(fields) {
				return i
			}
			if score > bestScore || score == bestScore && i < best {
				best, bestScore = i, score
			}
		}
	}
	return best
}

func (x *itemIndex) positions(field string) map[any][]int {
	if positions, ok := x.byField[field]; ok {
		return positions
	}
	positions := map[any][]int{}
	for i, item := range x.items {
		var key any = missing{}
		members, _ := item.(map[string]any)
		if field == wholeItem {
			key = mapKey(value.NewValueInterface(item))
		} else if member, ok := members[field]; ok {
			key = mapKey(value.NewValueInterface(member))
		}
		positions[key] = append(positions[key], i)
	}
	x.byField[field] = positions
	return positions
}

// mapKey is the same for equal values, such as 80 and 80.0. It is nil for all that are no scalar.
func mapKey(v value.Value) any {
	switch {
	case v.IsInt():
		return float64(v.AsInt())
	case v.IsFloat(), v.IsString(), v.IsBool():
		return v.Unstructured()
	}
	return nil
}

// matchItem counts the key's fields that the item has, or returns 0 if one differs.
// A write may leave out those with a default, such as a port's protocol.
func matchItem(item any, key fieldpath.PathElement) (score int) {
	if key.Value != nil && value.Equals(value.NewValueInterface(item), *key.Value) {
		return 1
	}
	members, _ := item.(map[string]any)
	if key.Key == nil {
		return 0
	}
	for _, field := range *key.Key {
		if stated, ok := members[field.Name]; ok {
			if !value.Equals(value.NewValueInterface(stated), field.Value) {
				return 0
			}
			score++
		}
	}
	return score
}

// FieldPath returns the path that leads through objects alone, by these keys.
func FieldPath(keys []string) fieldpath.Path {
	path := make(fieldpath.Path, len(keys))
	for i := range keys {
		path[i].FieldName = &keys[i]
	}
	return path
}

// Pointer writes a path as a JSON Pointer in which a merge key's value stands for its item.
func Pointer(path fieldpath.Path) string {
	var pointer strings.Builder
	for _, element := range path {
		var segment any = element
		switch {
		case element.FieldName != nil:
			segment = *element.FieldName
		case element.Key != nil && len(*element.Key) > 0:
			segment = (*element.Key)[0].Value.Unstructured()
		case element.Value != nil:
			segment = (*element.Value).Unstructured()
		}
		pointer.WriteString("/" + escapePointer.Replace(fmt.Sprint(segment)))
	}
	return pointer.String()
}

// keyLike returns the merge key of an item, given that of another item of its list.
func keyLike(other fieldpath.PathElement, item any) fieldpath.PathElement {
	if other.Key == nil {
		return fieldpath.PathElement{Value: new(value.NewValueInterface(item))}
	}
	members, _ := item.(map[string]any)
	key := slices.Clone(*other.Key)
	for i, field := range key {
		key[i].Value = value.NewValueInterface(members[field.Name])
	}
	return fieldpath.PathElement{Key: &key}
}
