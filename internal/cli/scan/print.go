package scan

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"replicaguard.io/replicaguard/internal/cli/guards"
	"replicaguard.io/replicaguard/internal/cli/output"
)

var stateColors = map[State]output.Color{Fight: output.Bad, Suspect: output.Warning, Calm: output.Good}

func (o Operator) String() string {
	if o.DeployedBy == nil {
		return fmt.Sprintf("%s in %s", o.id(), o.Namespace)
	}
	return fmt.Sprintf("%s in %s, managed by %s", o.id(), o.Namespace, o.DeployedBy)
}

func guardCell(g *guards.Row) string {
	if g == nil {
		return ""
	}
	name := g.Guard
	if g.Kind == guards.KindSidecar {
		name = g.Namespace + "/" + g.Name
	}
	if g.State != guards.Guarded {
		name += " (" + string(g.State) + ")"
	}
	return name
}

func (a Autoscaler) title() string {
	kind := "hpa"
	if a.Kind != "HorizontalPodAutoscaler" {
		kind = strings.ToLower(a.Kind)
	}
	return fmt.Sprintf("%s/%s (%d-%d)", kind, a.Name, a.MinReplicas, a.MaxReplicas)
}

// Print shows the result of a scan of one namespace, or of all if namespace is empty.
func (r *Result) Print(p *output.Printer, namespace string) {
	if len(r.Workloads) > 0 {
		r.printWorkloads(p, namespace)
		r.printEvidence(p)
	}
	if len(r.Fields) > 0 {
		r.printFields(p, namespace)
	}
	r.printRemedies(p)
	for _, note := range r.Notes {
		p.Colored(output.Warning, "Note: %s", note)
	}
	for _, gap := range r.Gaps {
		p.Colored(output.Bad, "Incomplete: %s", gap)
	}
	p.Line("%s", r.Summary)
	if r.Next != "" {
		p.Line("  %s", r.Next)
	}
	// The policy comes last and is not indented, so that it can be cut from the output as it is.
	if r.Policy != "" {
		for line := range strings.Lines("\n" + r.Policy) {
			p.Line("%s", strings.TrimSuffix(line, "\n"))
		}
	}
}

// printTable leaves out the first column, the namespace, in a scan of one namespace.
func printTable(p *output.Printer, namespace string, header []string, rows [][]output.Cell) {
	if namespace != "" {
		header = header[1:]
		for i := range rows {
			rows[i] = rows[i][1:]
		}
	}
	p.Table(header, rows)
	p.Line("")
}

func (r *Result) printFields(p *output.Printer, namespace string) {
	var rows [][]output.Cell
	var guesses []string
	for _, f := range r.Fields {
		operator := f.Operator
		if f.Guess != "" {
			operator += " (guess)"
			if !slices.Contains(guesses, f.Guess) {
				guesses = append(guesses, f.Guess)
			}
		}
		rows = append(rows, output.Cells(
			f.Namespace, f.subject().title(), f.Path, operator, cmp.Or(f.Manager, "<unknown>"), strconv.Itoa(f.Resets)))
	}
	printTable(p, namespace, []string{"NAMESPACE", "OBJECT", "FIELD", "OPERATOR", "OTHER MANAGER", "RESETS"}, rows)
	for _, guess := range guesses {
		p.Colored(output.Warning, "Note: %s.", guess)
	}
}

func (r *Result) printWorkloads(p *output.Printer, namespace string) {
	header := []string{"NAMESPACE", "WORKLOAD", "AUTOSCALER", "REPLICAS", "OTHER WRITER", "OWNER"}
	if slices.ContainsFunc(r.Workloads, func(w *Workload) bool { return w.Guard != nil }) {
		header = append(header, "GUARD")
	}
	var rows [][]output.Cell
	for _, w := range r.Workloads {
		var autoscalers []string
		for _, autoscaler := range w.Autoscalers {
			autoscalers = append(autoscalers, autoscaler.title())
		}
		replicas := "<unknown>"
		if w.Replicas != nil {
			replicas = strconv.FormatInt(*w.Replicas, 10)
		}
		row := output.Cells(w.Namespace, w.subject().title(), strings.Join(autoscalers, ","), replicas,
			strings.Join(w.Writers, ","), w.Owner, guardCell(w.Guard))
		state := output.Cell{Text: string(w.State), Color: stateColors[w.State]}
		rows = append(rows, append(row[:len(header)], state))
	}
	printTable(p, namespace, append(header, "STATE"), rows)
}

func (r *Result) printEvidence(p *output.Printer) {
	explained := []State{Fight, Suspect, Unknown}
	// A large cluster has hundreds of these, which would bury the findings. -o json has them all.
	const maxUntested = 10
	if r.Count(Untested) <= maxUntested {
		explained = append(explained, Untested)
	}
	for _, state := range explained {
		for _, w := range r.Workloads {
			if w.State == state {
				p.Line("%s: %s.", w.subject().place(), w.Evidence)
			}
		}
	}
	if r.Count(explained...) > 0 {
		p.Line("")
	}
}

// printRemedies prints each one once, since one operator may have hundreds of workloads.
func (r *Result) printRemedies(p *output.Printer) {
	type group struct {
		*Remedy
		first  string
		places map[string]bool
	}
	var groups []*group
	byText := map[string]*group{}
	add := func(remedy *Remedy, place string) {
		isGuess := remedy.OperatorWorkload != nil && remedy.OperatorWorkload.Guess
		key := fmt.Sprint(isGuess, remedy.Candidates, remedy.Fix, remedy.Next)
		if byText[key] == nil {
			byText[key] = &group{remedy, place, map[string]bool{}}
			groups = append(groups, byText[key])
		}
		byText[key].places[place] = true
	}
	for _, state := range []State{Fight, Suspect, Untested, Calm} {
		for _, w := range r.Workloads {
			if w.State == state && w.Fix != "" {
				add(&w.Remedy, w.subject().place())
			}
		}
	}
	for i, f := range r.Fields {
		add(&r.Fields[i].Remedy, f.subject().place())
	}
	for _, g := range groups {
		if len(g.places) > 1 {
			g.first += fmt.Sprintf(" and %d more", len(g.places)-1)
		}
		p.Line("For %s:", g.first)
		g.print(p)
		p.Line("")
	}
}

func (r *Remedy) print(p *output.Printer) {
	o := r.OperatorWorkload
	switch {
	case o != nil:
		label := "Operator"
		if o.Guess {
			label += " (a guess)"
		}
		p.Line("  %s: %s.", label, o)
		p.Line("  Why: %s.", strings.Join(o.Reasons, "; "))
	case len(r.Candidates) > 0:
		p.Line("  Operator: cannot tell. The likeliest are:")
		for _, candidate := range r.Candidates {
			p.Line("    %s", candidate)
		}
	case r.installs:
		p.Line("  Operator: not found among the workloads that could be read.")
	}
	p.Line("  Fix: %s", r.Fix)
	if r.Next != "" {
		p.Line("    %s", r.Next)
	}
}
