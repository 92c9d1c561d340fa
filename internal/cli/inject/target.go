package inject

import (
	"errors"
	"fmt"
	"slices"

	"replicaguard.io/replicaguard/internal/guard"
	"replicaguard.io/replicaguard/internal/manifest"
	"replicaguard.io/replicaguard/internal/text"
)

// target is one workload of a Run.
type target struct {
	*guard.Template
	options Options
	// input has all objects of the input, as they were before any edit.
	input []*manifest.Object
	// settings are the guard's after the edit.
	settings guard.Settings
	// objects go with the workload. With Reverse, they are the ones to delete.
	objects guard.Objects
}

func (t *target) failure(err error) error {
	return t.InFile(fmt.Errorf("%s (line %d): %w", t, t.Line(), err))
}

// edit changes the workload, and returns what is to be printed for it apart from the manifests.
func (t *target) edit() ([]byte, error) {
	before, err := t.JSON()
	if err != nil {
		return nil, err
	}
	stated, given := t.Metadata.Namespace, t.options.Namespace
	switch {
	case t.options.Reverse:
		err = t.reverse()
	case stated != "" && given != "" && stated != given:
		err = fmt.Errorf("it states another namespace than --namespace %s: "+
			"drop the flag, or use --watch-namespace to limit what is guarded", given)
	default:
		t.settings, t.objects, err = t.Inject(t.options.Overrides)
	}
	if err != nil {
		return nil, err
	}

	switch t.options.Output {
	case OutputResources:
		return t.printObjects()
	case OutputPatch:
		if len(t.objects) > 0 {
			t.Note("a patch covers only the workload; " +
				"'-o resources' prints the RBAC objects and ConfigMaps that go with it")
		}
		return t.PatchFrom(before)
	}
	return nil, nil
}

func (t *target) reverse() error {
	current := t.Settings()
	if current == nil && !t.IsInjected() {
		if t.options.printsApart() {
			return errors.New("replicaguard is not in it, so there is nothing to undo: " +
				"pass the injected workload, as 'kubectl get -o yaml' prints it")
		}
		t.Note("replicaguard is not in %s; it is unchanged", t)
		return nil
	}
	if current != nil && t.options.printsApart() {
		// The input may be the live workload alone, so only its settings tell which objects there are.
		var err error
		t.objects, err = t.ObjectsToDelete(*current)
		if err != nil {
			return err
		}
	}
	// The sidecar creates the record, so that is not in the manifests.
	record := t.Workload.Record()
	hasRecord := current != nil && !current.UsesGateway() && t.Workload.HasRecord()
	if hasRecord && record.Namespace != "" && t.options.Output != OutputResources {
		t.Note("delete the guard's record too, or it is reported as lost: %s",
			text.Command("kubectl", "delete", "configmap", record.Name, "-n", record.Namespace, "--ignore-not-found"))
	}
	return t.Strip(current)
}

// isKept reports whether an object is the ConfigMap that the pod goes on mounting as it is.
func (t *target) isKept(object *manifest.Object) bool {
	isMounted := object.Kind == "ConfigMap" && object.Metadata.Name == t.settings.ConfigMap()
	return isMounted && t.Owns(object) && !t.options.HasFile()
}

func (t *target) printObjects() ([]byte, error) {
	if t.MountsOwnConfigMap(t.settings) && !t.options.HasFile() {
		name := t.settings.ConfigMap()
		if i := slices.IndexFunc(t.input, t.isKept); i < 0 {
			t.Note("the ConfigMap %s is not printed, since the input lacks it; keep the one that you have", name)
		} else {
			kept := t.ConfigMap(name, nil)
			if err := t.input[i].Decode(manifest.Path{"data"}, &kept.Data); err != nil {
				return nil, err
			}
			t.objects = append(t.objects, kept)
		}
	}
	// Apart from the workload, a ConfigMap has to state the namespace.
	for _, object := range t.objects {
		if object.Kind == "ConfigMap" {
			object.Namespace = t.Workload.Namespace
		}
	}
	return manifest.Marshal(t.objects.Documents()...)
}

// replaceObjects swaps the objects of an earlier injection for this one's.
func (t *target) replaceObjects(stream *manifest.Stream) error {
	objects, err := stream.Objects()
	if err != nil {
		return err
	}
	old := slices.DeleteFunc(slices.Clone(objects), func(o *manifest.Object) bool { return !t.Owns(o) || t.isKept(o) })
	return stream.Replace(old, t.objects.Documents(), t.Object)
}
