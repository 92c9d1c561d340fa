package policy

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// maxWarnings keeps a generated policy from flooding a log.
const maxWarnings = 20

// Warning is about a rule that is valid, but spelled so that it matches nothing.
type Warning struct {
	// Problem begins with the rule's place, such as routes[0].keep[0].paths[0].
	Problem string
	// Fix gives the correct spelling.
	Fix string
}

func (w Warning) String() string { return w.Problem + "; " + w.Fix }

// Warnings returns the first few misspelled rules. They are not errors, since only a cluster could tell for certain.
func (p *Policy) Warnings() []Warning {
	var warnings []Warning
	add := func(w Warning, place string, indexes ...any) {
		// Through an alias, one misspelling can stand in many places.
		repeated := slices.ContainsFunc(warnings, func(other Warning) bool { return other.Fix == w.Fix })
		if w != (Warning{}) && !repeated && len(warnings) < maxWarnings {
			w.Problem = fmt.Sprintf(place, indexes...) + ": " + w.Problem
			warnings = append(warnings, w)
		}
	}
	for r, route := range p.Routes {
		for i, resource := range route.ViewResources {
			add(resourceWarning(resource), "routes[%d].viewResources[%d]", r, i)
		}
		for i, rule := range route.WriteBack {
			add(ownerWarning(rule.Owner), "routes[%d].writeBack[%d].owner", r, i)
			add(writeBackPathWarning(rule.Path), "routes[%d].writeBack[%d].path", r, i)
		}
		for i, rule := range route.Keep {
			for j, resource := range rule.Resources {
				add(resourceWarning(resource), "routes[%d].keep[%d].resources[%d]", r, i, j)
			}
			for j, path := range rule.Paths {
				add(keptPathWarning(path), "routes[%d].keep[%d].paths[%d]", r, i, j)
			}
		}
	}
	return warnings
}

func misspelled(written, reason, correct string) Warning {
	return Warning{
		fmt.Sprintf("%q matches nothing, since %s", written, reason),
		fmt.Sprintf("write %q in place of %q", correct, written),
	}
}

var (
	// stringMaps hold only strings, under keys that are often a domain, a slash and a name.
	stringMaps = []string{
		"annotations", "labels", "matchLabels", "nodeSelector", "selector", "limits", "requests", "data",
	}
	// unkeyedLists are the usual lists of a pod that have no merge key.
	unkeyedLists = []string{"args", "command", "envFrom", "tolerations"}

	number        = regexp.MustCompile(`^\d+$`)
	escapePointer = strings.NewReplacer("~", "~0", "/", "~1")
)

const unescapedSlash = "a / within a key is written ~1"

func keptPathWarning(written []string) Warning {
	var reasons []string
	correct := joinSplitKey(written)
	if len(correct) < len(written) {
		reasons = append(reasons, unescapedSlash)
	}
	keyed := withoutIndexes(correct)
	if !slices.Equal(keyed, correct) {
		correct = keyed
		reasons = append(reasons, "a list item goes by its merge key, such as its name, and never by its index")
	}
	if reasons == nil {
		return Warning{}
	}
	return misspelled(pointer(written), strings.Join(reasons, ", and "), pointer(correct))
}

func writeBackPathWarning(written []string) Warning {
	if correct := joinSplitKey(written); len(correct) < len(written) {
		return misspelled(pointer(written), unescapedSlash, pointer(correct))
	}
	if !slices.Equal(withoutIndexes(written), written) {
		return Warning{
			Problem: fmt.Sprintf("%q leads through a list, and a merge patch cannot", pointer(written)),
			Fix:     fmt.Sprintf("name a field outside any list in place of %q", pointer(written)),
		}
	}
	return Warning{}
}

// joinSplitKey puts together a key that an unescaped slash has cut in two.
func joinSplitKey(path []string) []string {
	for i := 1; i+2 < len(path); i++ {
		if slices.Contains(stringMaps, path[i]) && (path[i-1] == "metadata" || strings.Contains(path[i+1], ".")) {
			return append(slices.Clone(path[:i+1]), strings.Join(path[i+1:], "/"))
		}
	}
	return path
}

// withoutIndexes puts * for each list index, or ends the path at a list that can only be kept whole.
func withoutIndexes(path []string) []string {
	path = slices.Clone(path)
	for i := 1; i < len(path); i++ {
		parent := path[i-1]
		// A port's merge key is its number.
		isPort := parent == "ports" && len(path[i]) > 1
		if !number.MatchString(path[i]) || isPort || slices.Contains(stringMaps, parent) {
			continue
		}
		if slices.Contains(unkeyedLists, parent) {
			return path[:i]
		}
		path[i] = "*"
	}
	return path
}

func pointer(path []string) string {
	var text strings.Builder
	for _, segment := range path {
		text.WriteString("/" + escapePointer.Replace(segment))
	}
	return text.String()
}
