package rewrite

// StatesIntent reports whether the caller built the write from what it wants, and not from an object that it read.
// That goes for an apply, and for a PUT with no resourceVersion. Of a patch it cannot be known.
func (e *Edit) StatesIntent() bool {
	if !e.write.Replaces() {
		return e.write.Declares()
	}
	version := e.Text(versionPath...)
	return version == "" || version == "0"
}
