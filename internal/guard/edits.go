package guard

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"replicaguard.io/replicaguard/internal/manifest"
)

// fields is a JSON object in a pod. Someone may have edited any field, so it has no fixed shape.
type fields = map[string]any

// serverDefaults are what the API server fills in.
var serverDefaults = fields{
	"terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File",
	"imagePullPolicy": "IfNotPresent", "successThreshold": 1.0, "defaultMode": float64(0o644),
}

// ignoredFields are carried over as settings, or are not the user's to choose.
var ignoredFields = []string{"image", "args", "env", "requests", "limits", "medium"}

// checkNoEditIsLost refuses to render a sidecar again if someone has changed it in a way that no setting holds.
func (t *Template) checkNoEditIsLost() error {
	sidecar := t.sidecar()
	if sidecar.Name == "" {
		return nil
	}
	settings := *t.Settings()
	settings.Requests, settings.Limits = nil, nil
	traits := podTraits{tokenVolume: tokenVolume, seccomp: true, runsAsRoot: true}
	if own := sidecar.tokenMount(); own >= 0 {
		traits.tokenVolume = sidecar.VolumeMounts[own].Name
	}
	rendered, err := settings.sidecarFor(traits)
	if err != nil {
		return err
	}

	var edits []string
	for at, c := range t.allContainers() {
		want := rendered.server
		if c.Name == initContainerName {
			want = rendered.initContainer
		}
		if c.isInjected() {
			edits = append(edits, t.editsAt(at, "container "+c.Name, want)...)
		}
	}
	for _, want := range rendered.volumes {
		if at, _ := t.volume(want.Name); at != nil {
			edits = append(edits, t.editsAt(at, "volume "+want.Name, want)...)
		}
	}
	if len(edits) == 0 {
		return nil
	}
	return fmt.Errorf("these edits to the sidecar would be lost: %s; undo them, or give --reset, "+
		"which also returns the settings that you do not name to their defaults", strings.Join(edits, "; "))
}

// editsAt names the fields at a path that rendered lacks, or has another value for.
func (t *Template) editsAt(at manifest.Path, title string, rendered any) []string {
	var have, want fields
	encoded, _ := json.Marshal(rendered) // A container or a volume always encodes.
	if t.Decode(at, &have) != nil || json.Unmarshal(encoded, &want) != nil {
		return []string{title}
	}
	image, _ := have["image"].(string)
	if have["imagePullPolicy"] == "Always" && pullsAlways(image) {
		delete(have, "imagePullPolicy")
	}
	for _, name := range []string{"startupProbe", "livenessProbe"} {
		// Only a command works in a service mesh, so any other kind of probe is replaced.
		probe, _ := have[name].(fields)
		if probe["exec"] == nil {
			delete(have, name)
		}
	}
	differing := differences("", have, want)
	if len(differing) == 0 {
		return nil
	}
	return []string{strings.Join(differing, ", ") + " of " + title}
}

// pullsAlways reports whether the server's default pull policy for an image is Always.
func pullsAlways(image string) bool {
	_, tag, tagged := strings.Cut(image[strings.LastIndex(image, "/")+1:], ":")
	return !tagged || tag == "latest"
}

// differences names the fields that have states and want does not, apart from the server's defaults.
func differences(prefix string, have, want fields) []string {
	var found []string
	for _, key := range slices.Sorted(maps.Keys(have)) {
		value := have[key]
		nested, isObject := value.(fields)
		wanted, wantsObject := want[key].(fields)
		switch {
		case value == nil || slices.Contains(ignoredFields, key) || reflect.DeepEqual(value, serverDefaults[key]):
		case isObject && wantsObject:
			found = append(found, differences(prefix+key+".", nested, wanted)...)
		case key == "volumeMounts":
			found = append(found, addedMounts(value, want[key])...)
		case !reflect.DeepEqual(value, want[key]):
			found = append(found, prefix+key)
		}
	}
	return found
}

// addedMounts ignores the order, which a patch may have changed.
func addedMounts(have, want any) []string {
	mounts, _ := have.([]any)
	wanted, _ := want.([]any)
	var found []string
	for _, mount := range mounts {
		if !slices.ContainsFunc(wanted, func(other any) bool { return reflect.DeepEqual(mount, other) }) {
			stated, _ := mount.(fields)
			found = append(found, fmt.Sprintf("volumeMounts[%v]", stated["mountPath"]))
		}
	}
	return found
}
