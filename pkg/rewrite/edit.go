package rewrite

import (
	"encoding/json"
	"math"
	"strconv"
)

// Edit collects changes to one Write, given one version of the live object.
// What it tells of the write is of the write as it came. It is not safe for concurrent use.
type Edit struct {
	write   *Write
	live    *Object
	changes change
	// needsPin says that the changes are right only for this version of the live object.
	needsPin bool
	// restates says that the changes cannot be spelled in a strategic patch that merges.
	restates bool
	doubtful bool
}

// Fork returns a copy that can be changed, and thrown away, without affecting e.
func (e *Edit) Fork() *Edit {
	fork := *e
	fork.changes = *e.changes.clone()
	return &fork
}

// Pin says that the edit, or the lack of one, is right only for this version of the live object.
// Finish then adds a resourceVersion precondition.
func (e *Edit) Pin() { e.needsPin = e.live != nil }

// Count tells what the write does to the count at path. The count is -1 unless a valid one is Stated.
func (e *Edit) Count(path []string) (Effect, int64, error) {
	found, err := e.write.form.effect(e.live, path)
	if err != nil || found.Effect != Stated {
		return found.Effect, -1, err
	}
	if count, err := strconv.ParseInt(string(found.value), 10, 32); err == nil && count >= 0 {
		return Stated, count, nil
	}
	// Whether 3.0 will do depends on the verb and the kind, so only the server can say.
	e.doubtful = true
	count, err := strconv.ParseFloat(string(found.value), 64)
	if err == nil && count >= 0 && count <= math.MaxInt32 && count == math.Trunc(count) {
		return Stated, int64(count), nil
	}
	return Stated, -1, nil
}

// States reports whether the write gives a value at path.
func (e *Edit) States(path []string) bool {
	found, _ := e.write.form.effect(e.live, path)
	return found.Effect == Stated
}

// Text returns the string that the write leaves at path, or "" if there is none.
func (e *Edit) Text(path ...string) string {
	found, err := e.write.form.effect(e.live, path)
	if err == nil && (found.Effect == Untouched || found.Effect == Unstated) {
		return e.live.Text(path...)
	}
	return jsonText(found.value)
}

// StatesIntent reports whether the caller built the write from its desired state, and not from an object that it read.
// That goes for an apply, and for a PUT with no resourceVersion. Of a patch it cannot be known.
func (e *Edit) StatesIntent() bool {
	if e.write.kind != Put {
		return e.write.kind == Apply
	}
	version := e.Text(versionPath...)
	return version == "" || version == "0"
}

// Asked returns, as JSON, the object that the write would store, before the server's defaults.
// Of an apply it returns what that states.
func (e *Edit) Asked() (json.RawMessage, error) { return e.write.form.result(e.live) }

// SetText makes the write store a string at path.
func (e *Edit) SetText(text string, path ...string) {
	e.changes.atKeys(path...).set(jsonString(text))
	// How a patch must spell a new value depends on what it patches.
	e.needsPin = e.needsPin || e.write.kind != Put && e.write.kind != Apply && e.live != nil
}

// EnsureText is SetText where the write would leave anything else at path. It reports whether that was so.
func (e *Edit) EnsureText(text string, path ...string) bool {
	// An apply that leaves out what it set before removes it.
	if e.Text(path...) == text && (e.write.kind != Apply || e.States(path)) {
		return false
	}
	e.SetText(text, path...)
	return true
}

// Strip takes the value at path out of the write, if that leaves the live value alone, and reports whether it did.
// For an apply the caller must know that the manager does not hold the field, or an atomic ancestor.
func (e *Edit) Strip(path []string) bool {
	found, err := e.write.form.effect(e.live, path)
	if err != nil || found.strip == nil {
		return false
	}
	e.changes.atKeys(found.strip...).remove = true
	return true
}

// Preserve makes the write store count at path. If there is a live object, the count is taken to be read from it.
func (e *Edit) Preserve(path []string, count int64) {
	e.Pin()
	value := Integer(path, count).Value
	if found, err := e.write.form.effect(e.live, path); err != nil || string(found.value) != string(value) {
		e.changes.atKeys(path...).set(value)
	}
}

// Result is an edited write.
type Result struct {
	// Body is nil if the write needs no change.
	Body []byte
	// Pinned says that Body was made conditional on the version of the live object.
	// A conflict then calls for a new read, and is not the caller's.
	Pinned bool
	// Conditional says that the changes took something from the live object, and that the server
	// takes the write only for that version: it is Pinned, or the caller stated the same one.
	Conditional bool
	// Doubtful says that the edit may have covered up a fault for which the server would refuse the write.
	Doubtful bool
}

// Finish encodes the changes. If they took anything from the live object and the caller
// stated no resourceVersion, it adds the live one.
func (e *Edit) Finish() (result Result, err error) {
	// Encoding a patch adds to the changes.
	e = e.Fork()
	if e.needsPin {
		result.Pinned, err = e.unconditional()
		if err != nil {
			return Result{}, err
		}
		result.Conditional = result.Pinned || e.Text(versionPath...) == e.live.Version()
	}
	if result.Pinned {
		e.changes.atKeys(versionPath...).set(jsonString(e.live.Version()))
	}
	if len(e.changes.below) == 0 {
		return result, nil
	}
	result.Doubtful = e.doubtful
	if patch, is := e.write.form.(mergePatch); is && e.restates && patch.schema != nil {
		result.Body, err = patch.restated(e.live, &e.changes)
	} else {
		result.Body, err = e.write.form.encode(e.live, &e.changes)
	}
	return result, err
}

// unconditional reports whether the server would take the write whatever version is stored.
func (e *Edit) unconditional() (bool, error) {
	found, err := e.write.form.effect(e.live, versionPath)
	if err != nil || found.Effect != Stated {
		return true, err
	}
	version := jsonText(found.value)
	if e.write.kind == JSONPatch && version == e.live.Version() {
		// The patch may have copied it from the object.
		return true, nil
	}
	number, err := strconv.ParseUint(version, 10, 64)
	return string(found.value) == `""` || err == nil && number == 0, nil
}
