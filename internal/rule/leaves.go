package rule

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"replicaguard.io/replicaguard/internal/asked"
	"replicaguard.io/replicaguard/internal/text"
	"replicaguard.io/replicaguard/pkg/ownership"
	"replicaguard.io/replicaguard/pkg/rewrite"
)

// leaves holds a digest for each scalar, and each list with no merge key, by its JSON Pointer. Empty values have none.
type leaves struct {
	digests map[string]string
	sorted  []string
}

func newLeaves(digests map[string]string) leaves {
	return leaves{digests, slices.Sorted(maps.Keys(digests))}
}

// under returns those at or under a pointer.
func (l leaves) under(pointer string) map[string]string {
	found := map[string]string{}
	if digest := l.digests[pointer]; digest != "" {
		found[pointer] = digest
	}
	// "0" is the character after "/".
	from, _ := slices.BinarySearch(l.sorted, pointer+"/")
	to, _ := slices.BinarySearch(l.sorted, pointer+"0")
	for _, leaf := range l.sorted[from:to] {
		found[leaf] = l.digests[leaf]
	}
	return found
}

// leavesOfBoth returns the leaves under the patterns, of the write's result and of the live object, which may be nil.
func leavesOfBoth(
	edit *rewrite.Edit, live *rewrite.Object, patterns [][]string, fields ownership.Fields,
) (asked, stored leaves, err error) {
	keys := map[string]string{}
	for _, item := range fields.Items() {
		if key := item[len(item)-1].Key; key != nil && len(*key) > 0 {
			keys[rewrite.Pointer(item[:len(item)-1])] = (*key)[0].Name
		}
	}
	flatten := func(object []byte) (leaves, error) {
		var decoded any
		if utiljson.Unmarshal(object, &decoded) != nil {
			return leaves{}, errors.New("the object holds a number that is out of range")
		}
		f := flattener{patterns, keys, map[string]string{}}
		f.walk(decoded, nil)
		return newLeaves(f.digests), nil
	}
	result, err := edit.Asked()
	if err == nil {
		asked, err = flatten(result)
	}
	if err == nil && live != nil {
		stored, err = flatten(live.Value())
	}
	return asked, stored, err
}

type flattener struct {
	patterns [][]string
	// keys names the first field of each list's merge key, as far as managedFields tells.
	keys    map[string]string
	digests map[string]string
}

// usualKeys serve for a list that no object has yet, as in a create. Any other is taken to go by name.
var usualKeys = map[string][]string{
	"ports": {"containerPort", "port"}, "volumeMounts": {"mountPath"}, "volumeDevices": {"devicePath"},
	"hostAliases": {"ip"}, "topologySpreadConstraints": {"topologyKey"},
}

// serverOwned are the fields that no caller can ask for.
var serverOwned = [][]string{
	asked.Path, {"status"}, {"metadata", "managedFields"}, {"metadata", "resourceVersion"},
	{"metadata", "generation"}, {"metadata", "uid"}, {"metadata", "creationTimestamp"},
	{"metadata", "annotations", "deployment.kubernetes.io/*"},
}

func (f flattener) walk(value any, path []string) {
	if !overlaps(f.patterns, path) || covers(serverOwned, path) {
		return
	}
	switch v := value.(type) {
	case nil:
		return
	case map[string]any:
		for key, member := range v {
			f.walk(member, append(slices.Clip(path), key))
		}
		return
	case []any:
		if f.walkItems(v, path) {
			return
		}
	case string:
		if v == "" {
			return
		}
	}
	// Two items may share the first field of their key, as ports of two protocols do.
	f.digests[pointerTo(path)] += digest(value, path)
}

// walkItems is false if no field tells the items apart.
func (f flattener) walkItems(items []any, path []string) bool {
	pointer := pointerTo(path)
	known := f.keys[pointer]
	candidates := []string{known}
	if known == "" && len(path) > 0 {
		candidates = append(slices.Clip(usualKeys[path[len(path)-1]]), "name")
	}
	i := slices.IndexFunc(candidates, func(key string) bool {
		return !slices.ContainsFunc(items, func(item any) bool {
			members, _ := item.(map[string]any)
			return members[key] == nil
		})
	})
	if i < 0 {
		return false
	}
	var order []any
	for _, item := range items {
		key := item.(map[string]any)[candidates[i]]
		order = append(order, key)
		f.walk(item, append(slices.Clip(path), fmt.Sprint(key)))
	}
	// The list may be atomic for all that is known, and then its order is part of its value.
	if known == "" && len(order) > 1 && covers(f.patterns, path) {
		f.digests[pointer] = digest(order, nil)
	}
	return true
}

// agree reports whether a pattern and a path match as far as both go.
func agree(pattern, path []string) bool {
	shared := min(len(pattern), len(path))
	return slices.EqualFunc(pattern[:shared], path[:shared], text.MatchGlob)
}

// overlaps reports whether a path is at, under or above one of the patterns.
func overlaps(patterns [][]string, path []string) bool {
	return slices.ContainsFunc(patterns, func(pattern []string) bool { return agree(pattern, path) })
}

// covers reports whether a path is at or under one of the patterns.
func covers(patterns [][]string, path []string) bool {
	return slices.ContainsFunc(patterns, func(pattern []string) bool {
		return len(pattern) <= len(path) && agree(pattern, path)
	})
}

// listDigest begins the digest of a list.
const listDigest = "*"

// digest is part of the annotation's format, so it must stay the same for the same value.
func digest(value any, path []string) string {
	encoded, _ := json.Marshal(canonical(value, path)) // it was decoded from JSON
	sum := sha256.Sum256(encoded)
	text := base64.RawURLEncoding.EncodeToString(sum[:6])
	if _, isList := value.([]any); isList {
		return listDigest + text
	}
	return text
}

var (
	quantityMaps = []string{"requests", "limits", "hard", "overhead", "minAllowed", "maxAllowed"}
	// shortQuantity keeps out the exponents that take long to work out.
	shortQuantity = regexp.MustCompile(`^[0-9.]{1,20}([A-Za-z]{0,2}|[eE][-+]?[0-9]{1,2})$`)
)

// canonical normalizes the values that encodings and the server spell differently:
// 0.3 and "300m" among resources, and an empty member and none.
func canonical(value any, path []string) any {
	switch v := value.(type) {
	case map[string]any:
		members := map[string]any{}
		for key, member := range v {
			member = canonical(member, append(slices.Clip(path), key))
			if member != nil && member != "" {
				members[key] = member
			}
		}
		if len(members) == 0 {
			return nil
		}
		return members
	case []any:
		items := make([]any, len(v))
		for i, item := range v {
			items[i] = canonical(item, path)
		}
		return items
	}
	n := len(path)
	isQuantity := n > 1 && (slices.Contains(quantityMaps, path[n-2]) || path[n-1] == "sizeLimit")
	if isQuantity && shortQuantity.MatchString(fmt.Sprint(value)) {
		if quantity, err := resource.ParseQuantity(fmt.Sprint(value)); err == nil {
			return resource.NewDecimalQuantity(*quantity.AsDec(), resource.DecimalSI).String()
		}
	}
	return value
}
