package inject

import (
	"bytes"
	"fmt"
	"slices"

	"replicaguard.io/replicaguard/internal/guard"
	"replicaguard.io/replicaguard/internal/manifest"
)

// Result is the outcome of a Run.
type Result struct {
	Output []byte
	// Notes are things that the user should know, one sentence or two each.
	Notes []string
	// Injected lists the workloads whose settings began from the defaults.
	Injected []*guard.Template
}

// Run returns files as one stream, with replicaguard put in, upgraded or taken out. With an error there is no output.
// The same input and options give the same bytes.
func Run(files []manifest.File, options Options) (Result, error) {
	if err := options.validate(); err != nil {
		return Result{}, err
	}
	size := 0
	for _, file := range files {
		size += len(file.Data)
	}
	if size > MaxInput {
		return Result{}, fmt.Errorf("the input is larger than %d MiB: pass only the operator's own manifests",
			MaxInput>>20)
	}
	stream, err := manifest.Parse(files...)
	if err != nil {
		return Result{}, err
	}
	targets, err := chooseTargets(stream, options)
	if err != nil {
		return Result{}, err
	}

	var result Result
	var printed [][]byte
	for _, t := range targets {
		if !options.Reverse && (t.Settings() == nil || options.Reset) {
			result.Injected = append(result.Injected, t.Template)
		}
		output, err := t.edit()
		if err != nil {
			return Result{}, t.failure(err)
		}
		if len(output) > 0 {
			printed = append(printed, output)
		}
		for _, note := range t.Notes {
			if !slices.Contains(result.Notes, note) {
				result.Notes = append(result.Notes, note)
			}
		}
	}
	if options.Output == OutputPatch && len(targets) > 1 {
		result.Notes = append(result.Notes,
			"there is one patch for each workload, as Kustomize takes them; 'kubectl patch' reads only the first")
	}
	if options.printsApart() {
		result.Output = bytes.Join(printed, []byte("---\n"))
		return result, nil
	}

	// This moves other objects, so it comes after all edits.
	for _, t := range targets {
		if err := t.replaceObjects(stream); err != nil {
			return Result{}, t.failure(err)
		}
	}
	result.Output = stream.Bytes()
	return result, nil
}
