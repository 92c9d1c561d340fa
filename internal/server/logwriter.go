package server

import (
	"io"
	"sync/atomic"
	"time"

	"replicaguard.io/replicaguard/internal/text"
)

const (
	// queuedLines rides out a short stall of whatever reads the log. A line has a few hundred bytes.
	queuedLines = 512
	// logPatience is the longest that anything waits for its line to be written.
	logPatience = 100 * time.Millisecond
)

// logWriter keeps a full or closed pipe from holding up requests. While the log keeps up, a line is
// written before Write returns, so a crash loses none. Once it does not, lines are queued, and then dropped.
type logWriter struct {
	lines   chan logLine
	behind  atomic.Bool
	dropped atomic.Int64
}

type logLine struct {
	text    string
	written chan struct{}
}

// newLogWriter starts a goroutine that lasts as long as the process: it may be stuck in a write.
func newLogWriter(out io.Writer) *logWriter {
	w := &logWriter{lines: make(chan logLine, queuedLines)}
	go func() {
		for line := range w.lines {
			if _, err := io.WriteString(out, line.text); err != nil && line.text != "" {
				w.dropped.Add(1)
			}
			if len(w.lines) == 0 {
				w.behind.Store(false)
			}
			close(line.written)
		}
	}()
	return w
}

// Write takes one whole line. slog's JSON leaves in characters that a terminal would act on, so it escapes those.
func (w *logWriter) Write(data []byte) (int, error) {
	line := logLine{text.SafeJSON(string(data)), make(chan struct{})}
	select {
	case w.lines <- line:
		if !w.behind.Load() && !line.await(logPatience) {
			w.behind.Store(true)
		}
	default:
		w.dropped.Add(1)
	}
	return len(data), nil
}

// flush gives the queued lines a last moment.
func (w *logWriter) flush() {
	last := logLine{written: make(chan struct{})}
	select {
	case w.lines <- last:
		last.await(time.Second)
	default:
	}
}

func (l logLine) await(patience time.Duration) bool {
	select {
	case <-l.written:
		return true
	case <-time.After(patience):
		return false
	}
}
