package output

import (
	"fmt"
	"io"
	"sync"

	"replicaguard.io/replicaguard/internal/text"
)

// progressWidth keeps the line from wrapping, after which it could not be erased.
const progressWidth = 78

// Progress tells a person what a long command is doing. It is safe for concurrent use.
type Progress struct {
	mu       sync.Mutex
	out      io.Writer
	terminal bool
}

// NewProgress writes to out, which should be the standard error.
func NewProgress(out io.Writer) *Progress { return &Progress{out: out, terminal: isTerminal(out)} }

// Update replaces the status line at the bottom. Off a terminal it prints nothing.
func (p *Progress) Update(format string, args ...any) {
	if p.terminal {
		p.write(fmt.Sprintf("%.*s", progressWidth, text.Plain(fmt.Sprintf(format, args...))))
	}
}

// Note prints a line that stays.
func (p *Progress) Note(format string, args ...any) {
	p.write(text.Plain(fmt.Sprintf(format, args...)) + "\n")
}

// Done erases the status line.
func (p *Progress) Done() { p.Update("") }

func (p *Progress) write(text string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.terminal {
		text = "\r\x1b[K" + text
	}
	_, _ = io.WriteString(p.out, text) // The result matters more than its progress.
}
