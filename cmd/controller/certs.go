package main

import (
	"context"

	"github.com/spf13/pflag"
)

type certsPart struct{}

func (*certsPart) addFlags(*pflag.FlagSet)            {}
func (*certsPart) validate(bool) error                { return nil }
func (*certsPart) run(context.Context, *leader) error { return nil }
