package main

import (
	"context"

	"github.com/spf13/pflag"
)

type multiclusterPart struct{}

func (*multiclusterPart) addFlags(*pflag.FlagSet)            {}
func (*multiclusterPart) validate(bool) error                { return nil }
func (*multiclusterPart) run(context.Context, *leader) error { return nil }
