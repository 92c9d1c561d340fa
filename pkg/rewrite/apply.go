package rewrite

import (
	"encoding/json"

	"k8s.io/apimachinery/pkg/types"
)

// apply is a server-side apply. Like a put it is a whole document, but what becomes of a value that it
// leaves out depends on managedFields.
type apply struct{ put }

func parseApply(patchType types.PatchType, body []byte) (_ apply, lossy bool, err error) {
	var t tree
	switch {
	case patchType == types.ApplyCBORPatchType:
		t, err = parseCBOR(body)
	// Nearly every client sends JSON under the content type for YAML.
	case json.Valid(body):
		t = jsonTree(body)
	default:
		t, lossy, err = parseYAML(body)
	}
	return apply{put{t}}, lossy, err
}

func (a apply) effect(_ *Object, path []string) (effect, error) {
	t := a.document.(tree)
	raw, repeated, err := t.find(t.raw, path)
	if raw == nil || err != nil {
		return effect{Effect: Unstated}, err
	}
	found, err := effectIn(t, path)
	if !repeated {
		found.strip = outermostSoleParent(t, path)
	}
	return found, err
}

// outermostSoleParent shortens path by the objects that hold nothing else.
// Left in as {}, they would be claimed by the manager.
func outermostSoleParent(t tree, path []string) []string {
	for len(path) > 1 {
		raw, _, _ := t.find(t.raw, path[:len(path)-1])
		if parent, err := t.syntax.split(raw); err != nil || len(parent.members) > 1 {
			break
		}
		path = path[:len(path)-1]
	}
	return path
}
