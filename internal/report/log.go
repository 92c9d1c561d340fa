package report

import (
	"context"
	"log/slog"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"replicaguard.io/replicaguard/internal/finding"
)

func resourceOf(object finding.Object) string {
	return schema.GroupResource{Group: object.Group, Resource: object.Resource}.String()
}

// logDecision writes one line: for a correction at level info, for any other write at debug.
func logDecision(log *slog.Logger, d finding.Decision) {
	level, message := slog.LevelInfo, "corrected write"
	switch {
	case d.Corrected() && d.Audit:
		message = "would have corrected write"
	case d.Corrected():
	case d.Outcome == finding.ToZero || d.Outcome == finding.FromZero:
		message = "zero rule passed write"
	default:
		level, message = slog.LevelDebug, "write needed no correction"
	}
	if !log.Enabled(context.Background(), level) {
		return
	}
	attrs := []slog.Attr{
		slog.String("caller", d.Caller), slog.String("namespace", d.Object.Namespace),
		slog.String("resource", resourceOf(d.Object)), slog.String("name", d.Object.Name), slog.String("write", d.Write),
	}
	add := func(applies bool, attr ...slog.Attr) {
		if applies {
			attrs = append(attrs, attr...)
		}
	}
	add(d.Scale, slog.String("subresource", "scale"))
	add(d.DryRun, slog.Bool("dryRun", true))
	add(d.Outcome != "", slog.String("autoscaler", d.Autoscaler.String()), slog.String("outcome", string(d.Outcome)))
	add(d.Asked.Stated, slog.Int64("asked", d.Asked.Value))
	add(d.Outcome.Holds(), slog.Int64("kept", d.Live))
	add(len(d.Rivals) > 0, slog.Any("otherAutoscalers", d.Rivals))
	add(len(d.KeptFields) > 0, slog.Any("keptFields", d.KeptFields), slog.Any("keptFor", d.KeptFor))
	add(len(d.CopiedAnnotations) > 0, slog.Any("copiedAnnotations", d.CopiedAnnotations))
	log.LogAttrs(context.Background(), level, message, attrs...)
}
