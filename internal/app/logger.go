package app

import (
	"context"
	"flag"
	"io"
	"log/slog"
	"strconv"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
)

// maxVerbosity stops short of the level at which client-go logs bodies, those of Secrets among them.
const maxVerbosity = 7

// newLogger quotes every value in both formats, so users' text cannot forge a
// line or reach a terminal as a control sequence.
func newLogger(out io.Writer, format string, verbosity int) logr.Logger {
	options := &slog.HandlerOptions{Level: slog.Level(-min(verbosity, maxVerbosity))}
	if format != "json" {
		return logr.FromSlogHandler(leveled{slog.NewTextHandler(out, options)})
	}
	options.ReplaceAttr = func(_ []string, a slog.Attr) slog.Attr {
		if a.Value.Kind() == slog.KindDuration {
			a.Value = slog.StringValue(a.Value.String()) // and not bare nanoseconds
		}
		return a
	}
	return logr.FromSlogHandler(leveled{slog.NewJSONHandler(out, options)})
}

// leveled writes V(1) as DEBUG with v=1. Left alone, slog would call it DEBUG+3.
type leveled struct{ slog.Handler }

func (h leveled) Handle(ctx context.Context, r slog.Record) error {
	if r.Level < slog.LevelInfo {
		r = r.Clone()
		r.AddAttrs(slog.Int("v", -int(r.Level)))
		r.Level = slog.LevelDebug
	}
	return h.Handler.Handle(ctx, r)
}

func (h leveled) WithAttrs(attrs []slog.Attr) slog.Handler {
	return leveled{h.Handler.WithAttrs(attrs)}
}
func (h leveled) WithGroup(name string) slog.Handler { return leveled{h.Handler.WithGroup(name)} }

// captureLogs sends what client-go and the standard library log to log.
func captureLogs(log logr.Logger, verbosity int) {
	klogFlags := flag.NewFlagSet("klog", flag.ContinueOnError)
	klog.InitFlags(klogFlags)
	_ = klogFlags.Set("v", strconv.Itoa(min(verbosity, maxVerbosity))) // any integer is a level
	klog.SetLoggerWithOptions(log, klog.ContextualLogger(true))
	slog.SetDefault(slog.New(logr.ToSlogHandler(log)))
}

// untilDone returns a logger that goes quiet when ctx ends, for a library that
// reports being cancelled as an error.
func untilDone(ctx context.Context, log logr.Logger) logr.Logger {
	return logr.FromSlogHandler(muted{logr.ToSlogHandler(log), ctx.Err})
}

type muted struct {
	slog.Handler
	done func() error
}

func (h muted) Handle(ctx context.Context, r slog.Record) error {
	if h.done() != nil {
		return nil
	}
	return h.Handler.Handle(ctx, r)
}

func (h muted) WithAttrs(attrs []slog.Attr) slog.Handler {
	return muted{h.Handler.WithAttrs(attrs), h.done}
}
func (h muted) WithGroup(name string) slog.Handler { return muted{h.Handler.WithGroup(name), h.done} }
