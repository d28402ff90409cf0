package main

import (
	"context"

	"github.com/spf13/pflag"
)

type mirrorPart struct{}

func (*mirrorPart) addFlags(*pflag.FlagSet)            {}
func (*mirrorPart) validate(bool) error                { return nil }
func (*mirrorPart) run(context.Context, *leader) error { return nil }
