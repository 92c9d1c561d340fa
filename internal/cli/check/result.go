package check

import (
	"fmt"
	"slices"

	"replicaguard.io/replicaguard/internal/cli/output"
	"replicaguard.io/replicaguard/internal/text"
)

// Level says how one check went.
type Level string

// The levels.
const (
	Passed  Level = "ok"
	Warning Level = "warning"
	Failed  Level = "failed"
	// Unknown means that the check could not be made.
	Unknown Level = "unknown"
	// Skipped means that the check was not asked for.
	Skipped Level = "skipped"
)

// Finding is the outcome of one check.
type Finding struct {
	Level Level `json:"level"`
	// Guard names the sidecar or gateway in the cluster that the finding is about, if it is about one.
	Guard   string `json:"guard,omitempty"`
	Check   string `json:"check"`
	Message string `json:"message"`
	// Fix says what to do. Commands, if there are any, do it.
	Fix      string   `json:"cure,omitempty"`
	Commands []string `json:"commands,omitempty"`
}

// Result is the outcome of all checks.
type Result struct {
	Findings []Finding `json:"findings"`
}

// Count is the number of findings at a level.
func (r *Result) Count(level Level) (n int) {
	for _, finding := range r.Findings {
		if finding.Level == level {
			n++
		}
	}
	return n
}

var levelColors = map[Level]output.Color{
	Passed: output.Good, Warning: output.Warning, Failed: output.Bad, Unknown: output.Bad,
}

// Print shows a table for each guard, and then the fixes.
func (r *Result) Print(p *output.Printer) {
	for rest := r.Findings; len(rest) > 0; {
		g, rows := rest[0].Guard, [][]output.Cell(nil)
		for ; len(rest) > 0 && rest[0].Guard == g; rest = rest[1:] {
			f := rest[0]
			rows = append(rows, []output.Cell{
				{Text: f.Check}, {Text: string(f.Level), Color: levelColors[f.Level]}, {Text: f.Message},
			})
		}
		if g != "" {
			p.Line("%s:", g)
		}
		p.Table([]string{"CHECK", "RESULT", "DETAIL"}, rows)
		p.Line("")
	}
	var printed []string
	for _, f := range r.Findings {
		fix := fmt.Sprint(f.Check, f.Fix, f.Commands)
		if f.Fix == "" || slices.Contains(printed, fix) {
			continue
		}
		printed = append(printed, fix)
		p.Line("To fix %q: %s", f.Check, f.Fix)
		for _, command := range f.Commands {
			p.Line("  %s", command)
		}
		p.Line("")
	}
	counts := fmt.Sprintf("%d ok, %s, %d failed",
		r.Count(Passed), text.Count(r.Count(Warning), "warning"), r.Count(Failed))
	if n := r.Count(Unknown); n > 0 {
		counts += fmt.Sprintf(", %d could not be checked", n)
	}
	p.Line("%s.", counts)
}
