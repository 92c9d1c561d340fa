package rule

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"replicaguard.io/replicaguard/internal/policy"
	"replicaguard.io/replicaguard/pkg/ownership"
	"replicaguard.io/replicaguard/pkg/rewrite"
)

// maxDigestBytes keeps the annotation far below the 256 KiB that an object's annotations may have.
const maxDigestBytes = 32 << 10

// protectedPaths returns the paths of the rules that name managers.
func protectedPaths(rules []policy.Keep) (patterns [][]string) {
	for _, rule := range rules {
		if len(rule.Managers) > 0 {
			patterns = append(patterns, rule.Paths...)
		}
	}
	return patterns
}

// holding is what becomes of the values of the named managers. Its maps go by JSON Pointer.
type holding struct {
	// paths are those that stay.
	paths []fieldpath.Path
	// settles holds all that was decided on. Of that, the write states the live value for
	// echoed, if perhaps in other words, and asks for something new for overtaken.
	settles, echoed, overtaken map[string]bool
}

// contestant is a write, as far as it bears on the paths of the rules that name managers.
type contestant struct {
	asked, live, earlier leaves
	// whole says that it states all that it wants. The result of a patch also shows what that leaves alone.
	whole bool
	// intends says that even a live value in it is the caller's own request, and not one that it has read.
	intends bool
	// theirs holds the leaves of the named managers' values, and whether each stays.
	theirs map[string]bool
	// requests are the digests to store. An empty one removes the stored one.
	requests map[string]string
}

// contest decides which of the named managers' values stay, and stores what the write asks for. live may be nil.
func contest(w *Write, live *rewrite.Object, fields ownership.Fields, d *draft) (h holding, err error) {
	patterns := protectedPaths(w.keeps())
	if len(patterns) == 0 {
		return h, nil
	}
	c := contestant{earlier: newLeaves(d.entry.Values), whole: w.StatesAll(), theirs: map[string]bool{}, requests: map[string]string{}}
	c.intends = d.edit.StatesIntent()
	if c.asked, c.live, err = leavesOfBoth(d.edit, live, patterns, fields); err != nil {
		return h, err
	}
	h = holding{settles: map[string]bool{}, echoed: map[string]bool{}, overtaken: map[string]bool{}}
	values, opaque := protected(w, fields)
	// A part of an atomic value cannot be held, and keep reports a write that changes it.
	for _, path := range opaque {
		for leaf := range c.asked.under(rewrite.Pointer(path)) {
			c.theirs[leaf] = false
		}
	}
	var items []fieldpath.Path
	for _, path := range values {
		pointer := rewrite.Pointer(path)
		switch isValue := path[len(path)-1].FieldName != nil; {
		case isValue && len(c.live.under(pointer)) == 0:
			// The manager has taken its value out, and holds only the empty one that the server put in its place.
		case isValue:
			h.settles[pointer] = true
			if h.echoed[pointer], h.overtaken[pointer] = c.weigh(pointer); !h.overtaken[pointer] {
				h.paths = append(h.paths, path)
			}
		// The caller may still remove an item in which it has a share.
		case !slices.Contains(fields.Managers(path), w.Manager):
			h.settles[pointer], items = true, append(items, path)
		}
	}
	// An item in which the write states something of its own cannot be taken out of an apply.
	h.paths = append(h.paths, slices.DeleteFunc(items, func(item fieldpath.Path) bool { return c.addsTo(rewrite.Pointer(item)) })...)
	if w.storesDigests() {
		undone := c.requestTheRest(rewrite.Pointer(pathOf(w.Path)))
		// A named manager that goes through the proxy too is meant to undo others' changes.
		if protects(w.keeps(), w.Manager) {
			undone = nil
		}
		d.shortfall = errors.Join(d.shortfall, undone, d.storeDigests(c.requests, c.isGone))
	}
	return h, nil
}

// weigh tells whether the write states the live value for a named manager's, or asks for something new there.
func (c contestant) weigh(pointer string) (echoes, overtakes bool) {
	asked, live, earlier := c.asked.under(pointer), c.live.under(pointer), c.earlier.under(pointer)
	echoes = len(asked) > 0 && maps.Equal(asked, live)
	if len(asked) > 0 && (!echoes || c.intends) {
		for leaf, wanted := range asked {
			differs := wanted != live[leaf]
			if differs || c.intends || c.whole && len(earlier) == 0 {
				c.requests[leaf] = wanted
			}
			// With no digest stored yet, the first request counts as the old one.
			overtakes = overtakes || differs && len(earlier) > 0 && wanted != earlier[leaf]
		}
		for leaf := range earlier {
			if asked[leaf] == "" && (live[leaf] != "" || c.intends) {
				c.requests[leaf] = ""
				overtakes = overtakes || live[leaf] != ""
			}
		}
	}
	for leaf := range asked {
		c.theirs[leaf] = !overtakes
	}
	return echoes, overtakes
}

func (c contestant) addsTo(pointer string) bool {
	for leaf := range c.asked.under(pointer) {
		if !c.theirs[leaf] {
			return true
		}
	}
	return false
}

func (c contestant) isGone(leaf string) bool {
	return c.asked.digests[leaf] == "" && c.live.digests[leaf] == ""
}

// requestTheRest adds what the write asks for where no named manager has the value. Its error
// is about a change that the write undoes, and that a named manager may have made.
func (c contestant) requestTheRest(count string) (err error) {
	for _, leaf := range c.asked.sorted {
		wanted, live, earlier := c.asked.digests[leaf], c.live.digests[leaf], c.earlier.digests[leaf]
		_, isTheirs := c.theirs[leaf]
		isRequest := wanted != live || leaf != count && (c.intends || c.whole && earlier == "")
		if isTheirs || !isRequest {
			continue
		}
		c.requests[leaf] = wanted
		// The server's defaults make a list differ from what was asked, but not a scalar.
		undoes := wanted == earlier && wanted != live && live != "" && !strings.HasPrefix(wanted, listDigest)
		if undoes && leaf != count && err == nil {
			err = fmt.Errorf("%s: the write undid a change, which managedFields gives to no manager that the rule names; "+
				"add that manager, or stop the tool that reassigns the entries", leaf)
		}
	}
	return err
}

// protected returns the values and items that managedFields gives to a manager that a rule names for them.
// opaque holds such a manager's atomic values, of which a rule names only a part.
func protected(w *Write, fields ownership.Fields) (values, opaque []fieldpath.Path) {
	for _, rule := range w.keeps() {
		if len(rule.Managers) == 0 {
			continue
		}
		isNamed := func(name string) bool { return name != w.Manager && rule.Protects(name) }
		unnamed := func(path fieldpath.Path) bool { return !slices.ContainsFunc(fields.Managers(path), isNamed) }
		whole, parts := foreign(w, fields, rule.Paths)
		values = append(values, slices.DeleteFunc(whole, unnamed)...)
		opaque = append(opaque, slices.DeleteFunc(parts, unnamed)...)
	}
	return values, opaque
}

// storeDigests puts requests in the entry, where an empty one removes the stored one.
// If that changes anything, it also drops those that are obsolete.
func (d *draft) storeDigests(requests map[string]string, obsolete func(leaf string) bool) error {
	values := map[string]string{}
	maps.Copy(values, d.entry.Values)
	if maps.Copy(values, requests); maps.Equal(values, d.entry.Values) {
		return nil
	}
	size := 0
	for leaf, wanted := range values {
		if wanted == "" || obsolete != nil && obsolete(leaf) {
			delete(values, leaf)
		} else {
			size += len(leaf) + len(wanted)
		}
	}
	if size > maxDigestBytes {
		return fmt.Errorf("the rule's paths cover more values than the annotation can hold (%d KiB), "+
			"so what the caller asks for is not stored; narrow them", maxDigestBytes>>10)
	}
	d.entry.Values = values
	return nil
}
