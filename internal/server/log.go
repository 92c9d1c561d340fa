package server

import (
	"fmt"
	"io"
	"log/slog"
	"sync/atomic"
	"time"

	"k8s.io/klog/v2"

	"replicaguard.io/replicaguard/internal/text"
)

// setUpLog makes one logger for the process, client-go's messages included.
func setUpLog(out io.Writer, levelName, format string) error {
	var level slog.Level
	if level.UnmarshalText([]byte(levelName)) != nil {
		return fmt.Errorf("--log-level: %q is not valid; allowed: debug, info, warn, error", levelName)
	}
	// From verbosity 8, which would be level -8, client-go logs bodies.
	options := &slog.HandlerOptions{Level: max(level, slog.LevelDebug)}
	var log *slog.Logger
	switch format {
	case "json":
		log = slog.New(slog.NewJSONHandler(out, options))
	case "text":
		log = slog.New(slog.NewTextHandler(out, options))
	default:
		return fmt.Errorf("--log-format: %q is not valid; allowed: json, text", format)
	}
	slog.SetDefault(log)
	klog.SetSlogLogger(log)
	return nil
}

const (
	// queuedLines covers a short stall of whatever reads the log. A line has a few hundred bytes.
	queuedLines = 512
	// logTimeout is the longest that anything waits for its line to be written.
	logTimeout = 100 * time.Millisecond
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
		if !w.behind.Load() && !line.await(logTimeout) {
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

func (l logLine) await(timeout time.Duration) bool {
	select {
	case <-l.written:
		return true
	case <-time.After(timeout):
		return false
	}
}
