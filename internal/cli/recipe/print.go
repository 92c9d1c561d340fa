package recipe

import (
	"strings"

	"sigs.k8s.io/yaml"

	"replicaguard.io/replicaguard/internal/cli/output"
)

// PrintTable prints one row for each recipe.
func PrintTable(p *output.Printer, recipes []Recipe) {
	var rows [][]output.Cell
	for _, r := range recipes {
		rows = append(rows, output.Cells(r.Name, strings.Join(r.Checked, ","), r.Summary))
	}
	p.Table([]string{"NAME", "CHECKED", "SYMPTOM"}, rows)
}

// Print describes the recipe for a person.
func (r Recipe) Print(p *output.Printer) {
	for _, field := range [][2]string{
		{"Name:", r.Name}, {"Symptom:", r.Summary}, {"Source:", r.Source},
		{"Checked:", strings.Join(r.Checked, ", ")},
	} {
		if field[1] != "" {
			p.Line("%-9s %s", field[0], field[1])
		}
	}
	defaults, _ := yaml.Marshal(r.Inject) // Strings, numbers and booleans always encode.
	printSection(p, "Defaults for inject:", strings.TrimPrefix(string(defaults), "{}\n"))
	printSection(p, "Policy:", string(r.Policy()))
	printSection(p, "Cautions:", strings.Join(r.Cautions, "\n"))
}

func printSection(p *output.Printer, title, text string) {
	if text == "" {
		return
	}
	p.Line("")
	p.Line("%s", title)
	for line := range strings.Lines(text) {
		p.Line("  %s", strings.TrimRight(line, "\r\n"))
	}
}
