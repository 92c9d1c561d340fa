// Package output prints results the way kubectl does: tables, JSON or YAML, with colour and
// progress only on a terminal. Control characters in whatever it prints are escaped.
package output

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/term"

	"replicaguard.io/replicaguard/internal/text"
)

// Color is an ANSI colour code. The zero Color leaves text as it is.
type Color string

// The colours, named for what they mean.
const (
	Good    Color = "32"
	Warning Color = "33"
	Bad     Color = "31"
)

// Cell is a piece of text with a colour.
type Cell struct {
	Text  string
	Color Color
}

// Cells makes cells without colour.
func Cells(texts ...string) []Cell {
	cells := make([]Cell, len(texts))
	for i, text := range texts {
		cells[i].Text = text
	}
	return cells
}

// Printer writes text for a person. After a failed write it writes no more, and Err says why.
type Printer struct {
	out   io.Writer
	color bool
	err   error
}

// NewPrinter uses colour if out is a terminal and NO_COLOR is not set.
func NewPrinter(out io.Writer) *Printer {
	return &Printer{out: out, color: isTerminal(out) && os.Getenv("NO_COLOR") == ""}
}

func isTerminal(out io.Writer) bool {
	file, ok := out.(*os.File)
	return ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"
}

// Err is the first failure to write.
func (p *Printer) Err() error { return p.err }

// Line prints one line, whatever its arguments hold.
func (p *Printer) Line(format string, args ...any) { p.Colored("", format, args...) }

// Colored prints one line in a colour.
func (p *Printer) Colored(color Color, format string, args ...any) {
	p.write(p.paint(text.Plain(fmt.Sprintf(format, args...)), color))
}

// Table prints aligned columns. An empty cell reads <none>.
func (p *Printer) Table(header []string, rows [][]Cell) {
	rows = slices.Concat([][]Cell{Cells(header...)}, rows)
	shown := func(cell Cell) string { return text.Plain(cmp.Or(cell.Text, "<none>")) }
	widths := make([]int, len(header))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], utf8.RuneCountInString(shown(cell)))
		}
	}
	for _, row := range rows {
		var line strings.Builder
		for i, cell := range row {
			line.WriteString(p.paint(shown(cell), cell.Color))
			if i < len(row)-1 {
				line.WriteString(strings.Repeat(" ", widths[i]-utf8.RuneCountInString(shown(cell))+3))
			}
		}
		p.write(line.String())
	}
}

func (p *Printer) paint(text string, color Color) string {
	if !p.color || color == "" {
		return text
	}
	return "\x1b[" + string(color) + "m" + text + "\x1b[0m"
}

func (p *Printer) write(line string) {
	if p.err == nil {
		_, p.err = fmt.Fprintln(p.out, line)
	}
}
