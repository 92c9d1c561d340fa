package status

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"replicaguard.io/replicaguard/internal/cli/guards"
	"replicaguard.io/replicaguard/internal/cli/output"
	"replicaguard.io/replicaguard/internal/evidence"
	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/internal/guard"
	"replicaguard.io/replicaguard/internal/text"
)

// maxLaggingShown keeps an operator that is behind on everything from filling the screen.
const maxLaggingShown = 10

var verdictColors = map[evidence.Verdict]output.Color{
	evidence.StillNeeded: output.Warning, evidence.SafeToRemove: output.Good,
}

var stateColors = map[guards.State]output.Color{
	guards.Guarded: output.Good,
	guards.Audit:   output.Warning, guards.Paused: output.Warning, guards.Unknown: output.Warning,
	guards.Lost: output.Bad, guards.CannotStart: output.Bad, guards.Bypassed: output.Bad, guards.Stuck: output.Bad,
}

// PrintSummary shows a row for each operator, and under them what needs a person.
func (rs Reports) PrintSummary(p *output.Printer) {
	rs.printOperators(p)
	p.Line("")
	for _, report := range rs.Guards {
		// The operator's row shows that one.
		isStuck := func(p evidence.Problem) bool { return p.Kind == string(finding.Stuck) }
		problems := slices.DeleteFunc(slices.Clone(report.Problems), isStuck)
		if len(problems) == 0 {
			continue
		}
		count := "a problem"
		if len(problems) > 1 {
			count = fmt.Sprintf("%d problems, such as", len(problems))
		}
		p.Colored(output.Bad, "The %s has %s (%s): %s", report.title(), count, problems[0].Kind, problems[0].Message)
	}
	p.Line("For workloads and evidence, name an operator or add --details.")
}

// Print shows the operators, and then one guard after another.
func (rs Reports) Print(p *output.Printer) {
	rs.printOperators(p)
	for _, row := range rs.Operators {
		printSettings(p, row)
	}
	for i, report := range rs.Guards {
		if i > 0 || len(rs.Operators) > 0 {
			p.Line("")
		}
		printStatus(p, &report.Status, report.title())
		printOwners(p, report)
	}
}

func (r Report) title() string {
	if len(r.Replicas) == 1 {
		return r.Guard
	}
	return fmt.Sprintf("%s (%d of %d replicas)", r.Guard, len(r.Replicas)-r.Unreachable, len(r.Replicas))
}

func printSettings(p *output.Printer, r guards.Row) {
	if r.Settings == nil {
		return
	}
	p.Line("")
	p.Line("Settings of %s in %s: %s", r.Name, r.Namespace, text.Command(r.Flags...))
	if name := r.Settings.PolicyConfigMap; name != "" {
		p.Line("Its %s is in the ConfigMap %s.", guard.PolicyKey, name)
	}
	if extras := r.Settings.Extras(); len(extras) > 0 {
		p.Line("Added to its sidecar: %s", strings.Join(extras, " "))
	}
}

func (rs Reports) printOperators(p *output.Printer) {
	var rows [][]output.Cell
	for _, r := range rs.Operators {
		state := r.State.Words()
		if !r.Until.IsZero() && (r.State == guards.Audit || r.State == guards.Paused) {
			state += " until " + r.Until.UTC().Format(time.RFC3339)
		}
		rows = append(rows, []output.Cell{
			{Text: r.Namespace}, {Text: r.Name}, {Text: state, Color: stateColors[r.State]},
			{Text: r.Kind}, {Text: r.Version}, verdictCell(r.Verdict),
		})
	}
	if len(rows) > 0 {
		p.Table([]string{"NAMESPACE", "OPERATOR", "STATE", "GUARD", "VERSION", "VERDICT"}, rows)
	}
	for _, r := range rs.Operators {
		if r.Cause == "" {
			continue
		}
		p.Line("")
		p.Colored(stateColors[r.State], "%s in %s: %s", r.Name, r.Namespace, sentence(r.Cause))
		if r.Fix != "" {
			p.Line("To fix it, %s.", r.Fix)
		}
		for _, command := range r.Commands {
			p.Line("  %s", command)
		}
	}
	if rs.RecordsUnread != "" {
		p.Colored(output.Warning, "A lost guard would not be listed: %s.", rs.RecordsUnread)
	}
}

// sentence adds a full stop, unless the text ends in a command that someone may copy.
func sentence(words string) string {
	if strings.Contains(words, "run: ") {
		return words
	}
	return strings.TrimSuffix(words, ".") + "."
}

func verdictCell(v evidence.Verdict) output.Cell {
	return output.Cell{Text: strings.ReplaceAll(string(v), "-", " "), Color: verdictColors[v]}
}

// printStatus shows a status that has been judged, under the name of its guard.
func printStatus(p *output.Printer, s *evidence.Status, name string) {
	if s.Since.IsZero() {
		p.Line("%s did not answer.", name)
	} else {
		p.Line("%s: watching since %s (%s), %s.", name,
			s.Since.UTC().Format(time.RFC3339), text.Span(s.Now.Sub(s.Since)), text.Count(s.Requests, "request"))
		if !s.Ready {
			p.Colored(output.Bad, "Not ready: it has not listed the autoscalers yet.")
		}
		if s.Requests == 0 {
			p.Colored(output.Bad, "No traffic has come at all: the operator is not running, or bypasses the proxy.")
		}
	}
	for _, problem := range s.Problems {
		p.Colored(output.Bad, "Problem (%s): %s", problem.Kind, problem.Message)
	}
	if len(s.Workloads) > 0 {
		p.Line("")
		printWorkloads(p, s)
	}
	if s.Forgotten > 0 {
		p.Line("To bound its memory it has dropped the rows of %s.", text.Count(s.Forgotten, "workload"))
	}
	if len(s.Operators) > 0 {
		var rows [][]output.Cell
		for _, o := range s.Operators {
			rows = append(rows, []output.Cell{{Text: o.Caller}, verdictCell(o.Verdict), {Text: o.Evidence}})
		}
		p.Line("")
		p.Table([]string{"OPERATOR", "VERDICT", "EVIDENCE"}, rows)
	}
}

func printOwners(p *output.Printer, r Report) {
	if len(r.LaggingOwners)+len(r.OwnersUnchecked) > 0 {
		p.Line("")
	}
	for _, owner := range r.LaggingOwners[:min(len(r.LaggingOwners), maxLaggingShown)] {
		p.Colored(output.Warning, "Warning: %s", sentence(owner.Message))
	}
	if more := len(r.LaggingOwners) - maxLaggingShown; more > 0 {
		p.Colored(output.Warning, "And %d more; -o json lists them all.", more)
	}
	for _, reason := range r.OwnersUnchecked {
		p.Line("Some owners were not checked for an operator that stays behind: %s.", reason)
	}
}

func printWorkloads(p *output.Printer, s *evidence.Status) {
	var rows [][]output.Cell
	for _, w := range s.Workloads {
		autoscaler := strings.ToLower(strings.Replace(w.Autoscaler, "HorizontalPodAutoscaler/", "hpa/", 1))
		if w.Released {
			autoscaler += " (gone)"
		}
		rows = append(rows, output.Cells(w.Namespace, w.Title(), autoscaler, w.Caller, w.Mode,
			number(&w.Writes), corrections(w.Tally), number(w.Asked), kept(w), number(w.Shown),
			text.Ago(w.LastCorrection, s.Now)))
	}
	p.Table([]string{
		"NAMESPACE", "WORKLOAD", "AUTOSCALER", "WRITER", "MODE",
		"WRITES", "CORRECTED", "ASKED", "KEPT", "SHOWN", "LAST",
	}, rows)
	printFields(p, s.Workloads)
}

// printFields names what the last correction of each workload kept, beyond an autoscaler's count.
func printFields(p *output.Printer, workloads []evidence.Workload) {
	var rows [][]output.Cell
	for _, w := range workloads {
		for i, field := range w.Fields {
			var manager string
			if i < len(w.KeptFor) {
				manager = w.KeptFor[i]
			}
			rows = append(rows, output.Cells(w.Namespace, w.Title(), field, manager))
		}
	}
	if len(rows) > 0 {
		p.Line("")
		p.Table([]string{"NAMESPACE", "WORKLOAD", "KEPT FIELD", "FOR MANAGER"}, rows)
	}
}

func corrections(t evidence.Tally) string {
	if t.WouldHaveCorrected > 0 {
		return fmt.Sprintf("%d (would have: %d)", t.Corrected, t.WouldHaveCorrected)
	}
	return number(&t.Corrected)
}

func kept(w evidence.Workload) string {
	var kept []string
	if w.Kept != nil {
		kept = append(kept, number(w.Kept))
	}
	if len(w.Fields) > 0 {
		kept = append(kept, text.Count(len(w.Fields), "field"))
	}
	return strings.Join(kept, "+")
}

func number(n *int64) string {
	if n == nil {
		return ""
	}
	return strconv.FormatInt(*n, 10)
}
