package main

import (
	"github.com/spf13/pflag"

	"github.com/winnow-dev/winnow/internal/admit"
	"github.com/winnow-dev/winnow/internal/app"
	"github.com/winnow-dev/winnow/pkg/handlers"
)

type compatPart struct{}

func (*compatPart) addFlags(*pflag.FlagSet) {}
func (*compatPart) validate() error         { return nil }

// extend adds other tools' kinds of policy and deadline marks to the checks.
func (*compatPart) extend(*app.App, *admit.Options) error { return nil }

// route adds the paths on which other tools' policies and marks are checked.
func (*compatPart) route(_ *admit.Checks, routes map[string]handlers.Handler) map[string]handlers.Handler {
	return routes
}
