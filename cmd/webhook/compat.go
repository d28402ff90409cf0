package main

import (
	"github.com/spf13/pflag"

	"github.com/winnow-dev/winnow/internal/admit"
	"github.com/winnow-dev/winnow/internal/app"
)

type compatPart struct{}

func (*compatPart) addFlags(*pflag.FlagSet) {}
func (*compatPart) validate() error         { return nil }

// extend adds other tools' kinds of policy and deadline marks to the checks.
func (*compatPart) extend(*app.App, *admit.Options) error { return nil }
