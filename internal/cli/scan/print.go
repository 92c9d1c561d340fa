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

func (w *Workload) title() string { return strings.ToLower(w.Kind) + "/" + w.Name }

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

func (f FieldFight) title() string { return strings.ToLower(f.Kind) + "/" + f.Name }

func (f FieldFight) place() string {
	if f.Namespace == "" {
		return f.title()
	}
	return f.title() + " in " + f.Namespace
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
		r.printTable(p, namespace == "")
		r.printEvidence(p)
	}
	if len(r.Fields) > 0 {
		r.printFields(p, namespace == "")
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

func (r *Result) printFields(p *output.Printer, withNamespace bool) {
	first := 1
	if withNamespace {
		first = 0
	}
	var rows [][]output.Cell
	var guesses []string
	said := map[string]bool{}
	for _, f := range r.Fields {
		operator := f.Operator
		if f.Guess != "" {
			operator += " (guess)"
			if !said[f.Guess] {
				guesses, said[f.Guess] = append(guesses, f.Guess), true
			}
		}
		rows = append(rows, output.Cells(f.Namespace, f.title(), f.Path, operator, cmp.Or(f.Manager, "<unknown>"), strconv.Itoa(f.Resets))[first:])
	}
	p.Table([]string{"NAMESPACE", "OBJECT", "FIELD", "OPERATOR", "OTHER MANAGER", "RESETS"}[first:], rows)
	p.Line("")
	for _, guess := range guesses {
		p.Colored(output.Warning, "Note: %s.", guess)
	}
}

func (r *Result) printTable(p *output.Printer, withNamespace bool) {
	first := 1
	if withNamespace {
		first = 0
	}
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
		row := output.Cells(w.Namespace, w.title(), strings.Join(autoscalers, ","), replicas, strings.Join(w.Writers, ","), w.Owner, guardCell(w.Guard))
		rows = append(rows, append(row[first:len(header)], output.Cell{Text: string(w.State), Color: stateColors[w.State]}))
	}
	p.Table(append(header[first:], "STATE"), rows)
	p.Line("")
}

func (r *Result) printEvidence(p *output.Printer) {
	explained := []State{Fight, Suspect, Unknown}
	// A large cluster has hundreds of these, which would bury the findings. -o json has them all.
	const mostUntested = 10
	if r.Count(Untested) <= mostUntested {
		explained = append(explained, Untested)
	}
	for _, state := range explained {
		for _, w := range r.Workloads {
			if w.State == state {
				p.Line("%s in %s: %s.", w.title(), w.Namespace, w.Evidence)
			}
		}
	}
	if r.Count(explained...) > 0 {
		p.Line("")
	}
}

// printRemedies says each one once, since one operator may have hundreds of workloads.
func (r *Result) printRemedies(p *output.Printer) {
	type group struct {
		*Remedy
		first  string
		places map[string]bool
	}
	var groups []*group
	byText := map[string]*group{}
	add := func(remedy *Remedy, place string) {
		key := fmt.Sprint(remedy.OperatorWorkload != nil && remedy.OperatorWorkload.Guess, remedy.Candidates, remedy.Fix, remedy.Next)
		if byText[key] == nil {
			byText[key] = &group{remedy, place, map[string]bool{}}
			groups = append(groups, byText[key])
		}
		byText[key].places[place] = true
	}
	for _, state := range []State{Fight, Suspect, Untested, Calm} {
		for _, w := range r.Workloads {
			if w.State == state && w.Fix != "" {
				add(&w.Remedy, w.title()+" in "+w.Namespace)
			}
		}
	}
	for i, f := range r.Fields {
		add(&r.Fields[i].Remedy, f.place())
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
	switch o := r.OperatorWorkload; {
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
	case r.sought:
		p.Line("  Operator: not found among the workloads that could be read.")
	}
	p.Line("  Fix: %s", r.Fix)
	if r.Next != "" {
		p.Line("    %s", r.Next)
	}
}
