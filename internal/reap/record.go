package reap

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// record writes the log line, the metrics and the event of one result.
func (g *Gate) record(ctx context.Context, order *Order, result Result) {
	source := order.Rule.Source.String()
	fields := []any{"object", result.String(), "uid", result.UID, "rule", source, "reason", result.Verdict.Reason}
	switch kind := result.Resource.String(); {
	case result.Outcome.Removed():
		if len(result.finalizers) > 0 {
			fields = append(fields, "waitingForFinalizers", result.finalizers)
		}
		g.options.Log.Info(string(result.Outcome), fields...)
		order.Metrics.Deleted(ctx, kind, time.Since(result.Verdict.At))
		g.options.Events.Emit(ctx, result.Ref, corev1.EventTypeNormal, string(result.Outcome),
			fmt.Sprintf("%s by %s: %s", result.Outcome, source, result.Verdict.Reason))
	case result.MayHaveRemoved():
		g.options.Log.Info("Probably removed: the answer was lost, and the object is gone", fields...)
	case result.Outcome == DryRun:
		g.options.Log.Info("Would remove (dry run)", fields...)
	case result.Outcome == Failed && ctx.Err() == nil:
		g.options.Log.Error(result.Err, "Cannot remove", fields...)
		order.Metrics.Failed(kind)
	}
}
