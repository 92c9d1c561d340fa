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

// A value is protected if a manager that a keep rule names owns it. It stays even where the caller states another,
// until the caller asks for something new there. To tell old from new, the annotation stores a digest of each value
// that the caller last asked for.

// protection is what becomes of the protected values. The keys of its maps are JSON Pointers.
type protection struct {
	// paths are those that stay.
	paths []fieldpath.Path
	// decided holds all protected values. For unchanged ones the write states the live value, if perhaps in another
	// spelling. For overridden ones it asks for something new.
	decided, unchanged, overridden map[string]bool
}

// comparison holds three versions of the values under the rules that name managers.
type comparison struct {
	// earlier is what the caller last asked for.
	asked, live, earlier leaves
	// statesAll is false for a patch, whose result also shows the values that it leaves alone.
	statesAll bool
	// statesIntent says that even a live value in the write is the caller's desired one, and not one that it has read.
	statesIntent bool
	// stays has a key for each leaf of a protected value, and says whether the live one stays.
	stays map[string]bool
	// desired are the digests to store. An empty one removes the stored one.
	desired map[string]string
}

// compareProtected decides which protected values stay, and stores what the write asks for. live may be nil.
func compareProtected(w *Write, live *rewrite.Object, fields ownership.Fields, d *draft) (h protection, err error) {
	var patterns [][]string
	var values, opaque []fieldpath.Path
	for _, rule := range w.keeps() {
		if len(rule.Managers) > 0 {
			whole, parts := protectedBy(rule, w, fields)
			patterns = append(patterns, rule.Paths...)
			values, opaque = append(values, whole...), append(opaque, parts...)
		}
	}
	if len(patterns) == 0 {
		return h, nil
	}
	c := comparison{
		earlier: newLeaves(d.entry.Values), statesAll: w.StatesAll(), statesIntent: d.edit.StatesIntent(),
		stays: map[string]bool{}, desired: map[string]string{},
	}
	c.asked, c.live, err = leavesOfBoth(d.edit, live, patterns, fields)
	if err != nil {
		return h, err
	}
	h = protection{decided: map[string]bool{}, unchanged: map[string]bool{}, overridden: map[string]bool{}}
	// A part of an atomic value cannot be held, and keepFields reports a write that changes it.
	for _, path := range opaque {
		for leaf := range c.asked.under(rewrite.Pointer(path)) {
			c.stays[leaf] = false
		}
	}
	var items []fieldpath.Path
	for _, path := range values {
		pointer, isValue := rewrite.Pointer(path), path[len(path)-1].FieldName != nil
		switch {
		case isValue && len(c.live.under(pointer)) == 0:
			// The manager has taken its value out, and holds only the empty one that the server put in its place.
		case isValue:
			h.decided[pointer] = true
			h.unchanged[pointer], h.overridden[pointer] = c.compare(pointer)
			if !h.overridden[pointer] {
				h.paths = append(h.paths, path)
			}
		// The caller may still remove an item of which it is also an owner.
		case !slices.Contains(fields.Managers(path), w.Manager):
			h.decided[pointer], items = true, append(items, path)
		}
	}
	// An item in which the write states something of its own cannot be taken out of an apply.
	h.paths = append(h.paths, slices.DeleteFunc(items, c.addsTo)...)
	if w.storesDigests() {
		undone := c.recordUnprotected(pointerTo(w.ReplicasPath))
		// A named manager that goes through the proxy too is meant to undo others' changes.
		if protects(w.keeps(), w.Manager) {
			undone = nil
		}
		d.warning = errors.Join(d.warning, undone, d.storeDigests(c.desired, c.isGone))
	}
	return h, nil
}

// compare tells whether the write states the live value for a protected one, or asks for something new there.
func (c comparison) compare(pointer string) (unchanged, overrides bool) {
	asked, live, earlier := c.asked.under(pointer), c.live.under(pointer), c.earlier.under(pointer)
	unchanged = len(asked) > 0 && maps.Equal(asked, live)
	if len(asked) > 0 && (!unchanged || c.statesIntent) {
		for leaf, wanted := range asked {
			differs := wanted != live[leaf]
			if differs || c.statesIntent || c.statesAll && len(earlier) == 0 {
				c.desired[leaf] = wanted
			}
			// With no digest stored yet, the first request counts as the old one.
			overrides = overrides || differs && len(earlier) > 0 && wanted != earlier[leaf]
		}
		for leaf := range earlier {
			if asked[leaf] == "" && (live[leaf] != "" || c.statesIntent) {
				c.desired[leaf] = ""
				overrides = overrides || live[leaf] != ""
			}
		}
	}
	for leaf := range asked {
		c.stays[leaf] = !overrides
	}
	return unchanged, overrides
}

func (c comparison) addsTo(item fieldpath.Path) bool {
	for leaf := range c.asked.under(rewrite.Pointer(item)) {
		if !c.stays[leaf] {
			return true
		}
	}
	return false
}

func (c comparison) isGone(leaf string) bool {
	return c.asked.digests[leaf] == "" && c.live.digests[leaf] == ""
}

// recordUnprotected adds the desired values that are not protected. It returns an error if the write undoes
// a change there, since a named manager may have made it and lost its ownership.
func (c comparison) recordUnprotected(count string) (err error) {
	for _, leaf := range c.asked.sorted {
		wanted, live, earlier := c.asked.digests[leaf], c.live.digests[leaf], c.earlier.digests[leaf]
		_, isProtected := c.stays[leaf]
		isDesired := wanted != live || leaf != count && (c.statesIntent || c.statesAll && earlier == "")
		if isProtected || !isDesired {
			continue
		}
		c.desired[leaf] = wanted
		// The server's defaults make a list differ from what was asked, but not a scalar.
		undoes := wanted == earlier && wanted != live && live != "" && !strings.HasPrefix(wanted, listDigest)
		if undoes && leaf != count && err == nil {
			err = fmt.Errorf("%s: the write undid a change, which managedFields gives to no manager that the rule "+
				"names; add that manager, or stop the tool that reassigns the entries", leaf)
		}
	}
	return err
}

// protectedBy returns the values and items that managedFields gives to a manager that the rule names.
// opaque holds such a manager's atomic values, of which the rule names only a part.
func protectedBy(rule policy.Keep, w *Write, fields ownership.Fields) (values, opaque []fieldpath.Path) {
	isNamed := func(name string) bool { return name != w.Manager && rule.Protects(name) }
	unnamed := func(path fieldpath.Path) bool { return !slices.ContainsFunc(fields.Managers(path), isNamed) }
	values, opaque = ownedByOthers(w, fields, rule.Paths)
	return slices.DeleteFunc(values, unnamed), slices.DeleteFunc(opaque, unnamed)
}

// storeDigests puts digests in the entry, where an empty one removes the stored one.
// If that changes anything, it also drops those that are obsolete.
func (d *draft) storeDigests(desired map[string]string, obsolete func(leaf string) bool) error {
	values := map[string]string{}
	maps.Copy(values, d.entry.Values)
	maps.Copy(values, desired)
	if maps.Equal(values, d.entry.Values) {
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
