package inject

import (
	"bytes"
	"fmt"
	"slices"

	"replicaguard.io/replicaguard/internal/cli/manifest"
	"replicaguard.io/replicaguard/internal/policy"
)

// Result is the outcome of a Run.
type Result struct {
	Output []byte
	// Notes are things that the user should know, one sentence or two each.
	Notes []string
	// Injected lists the workloads whose settings began from the defaults.
	Injected []Target
}

// Target is a workload that was injected.
type Target struct{ workload *workload }

// Matches reports whether pattern, as --workload takes it, names t.
func (t Target) Matches(pattern string) bool { return t.workload.matches(pattern) }

func (t Target) String() string { return t.workload.String() }

// Run returns input with replicaguard put in, upgraded or taken out. With an
// error there is no output. The same input and options give the same bytes.
func Run(input []byte, options Options) (Result, error) {
	return RunFiles([]manifest.File{{Data: input}}, options)
}

// RunFiles is Run on several files, which come out as one stream.
func RunFiles(files []manifest.File, options Options) (Result, error) {
	if err := options.Validate(); err != nil {
		return Result{}, err
	}
	stream, err := parse(files)
	if err != nil {
		return Result{}, err
	}
	jobs, err := planJobs(stream, options)
	if err != nil {
		return Result{}, err
	}

	var result Result
	var printed [][]byte
	for _, j := range jobs {
		text, err := j.run()
		if err != nil {
			return Result{}, j.failure(err)
		}
		if len(text) > 0 {
			printed = append(printed, text)
		}
		if !options.Reverse && (j.current == nil || options.Reset) {
			result.Injected = append(result.Injected, Target{j.workload})
		}
		result.note(j.notes...)
	}
	if !options.Reverse {
		result.note(PolicyNotes(options.Policy)...)
	}
	if options.Output == OutputPatch && len(jobs) > 1 {
		result.note("there is one patch for each workload, as Kustomize takes them; 'kubectl patch' reads only the first")
	}
	if options.Output == OutputPatch || options.Output == OutputResources {
		result.Output = bytes.Join(printed, []byte("---\n"))
		return result, nil
	}

	for _, j := range jobs {
		if err := j.placeResources(); err != nil {
			return Result{}, j.failure(err)
		}
	}
	result.Output = stream.Bytes()
	return result, nil
}

func parse(files []manifest.File) (*manifest.Stream, error) {
	size := 0
	for _, file := range files {
		size += len(file.Data)
	}
	if size > MaxInput {
		return nil, fmt.Errorf("the input is larger than %d MiB: pass only the operator's own manifests", MaxInput>>20)
	}
	return manifest.Parse(files...)
}

// planJobs chooses every workload before any is edited, since an injection sways the choice.
func planJobs(stream *manifest.Stream, options Options) ([]*job, error) {
	objects, err := stream.Objects()
	if err != nil {
		return nil, err
	}
	var jobs []*job
	for _, pattern := range options.workloads() {
		j := &job{options: options, stream: stream, objects: objects}
		j.options.Workload = pattern
		if j.workload, err = chooseWorkload(objects, j.options); err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(jobs, func(other *job) bool { return other.workload.Object == j.workload.Object }) {
			jobs = append(jobs, j)
		}
	}
	return jobs, nil
}

// note leaves out what was already said for another workload.
func (r *Result) note(notes ...string) {
	for _, note := range notes {
		if !slices.Contains(r.Notes, note) {
			r.Notes = append(r.Notes, note)
		}
	}
}

// PolicyNotes names the rules that match nothing in a policy file. An invalid file, or none, gets no note.
func PolicyNotes(file []byte) (notes []string) {
	if parsed, err := policy.Parse(file); err == nil {
		for _, warning := range parsed.Warnings() {
			notes = append(notes, "in the policy, "+warning.String())
		}
	}
	return notes
}
