package app

import (
	"flag"
	"io"
	"log/slog"
	"strconv"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
)

// newLogger also routes client-go's log. Both formats quote every value, so
// users' text cannot forge a line or reach a terminal as a control sequence.
func newLogger(out io.Writer, format string, verbosity int) logr.Logger {
	options := &slog.HandlerOptions{Level: slog.Level(-verbosity)}
	var handler slog.Handler = slog.NewTextHandler(out, options)
	if format == "json" {
		handler = slog.NewJSONHandler(out, options)
	}
	log := logr.FromSlogHandler(handler)

	klogFlags := flag.NewFlagSet("klog", flag.ContinueOnError)
	klog.InitFlags(klogFlags)
	_ = klogFlags.Set("v", strconv.Itoa(verbosity)) // any integer is a level
	klog.SetLoggerWithOptions(log, klog.ContextualLogger(true))
	return log
}
