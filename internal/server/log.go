package server

import (
	"fmt"
	"io"
	"log/slog"

	"k8s.io/klog/v2"
)

// setUpLog makes one logger for the process, client-go's messages included.
func setUpLog(out io.Writer, levelName, format string) (*slog.Logger, error) {
	var level slog.Level
	if level.UnmarshalText([]byte(levelName)) != nil {
		return nil, fmt.Errorf("--log-level: %q is not valid; allowed: debug, info, warn, error", levelName)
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
		return nil, fmt.Errorf("--log-format: %q is not valid; allowed: json, text", format)
	}
	slog.SetDefault(log)
	klog.SetSlogLogger(log)
	return log, nil
}
