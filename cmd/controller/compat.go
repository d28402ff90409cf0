package main

import (
	"context"

	"github.com/spf13/pflag"

	"github.com/winnow-dev/winnow/internal/policy"
	"github.com/winnow-dev/winnow/internal/rule"
)

type compatPart struct{}

func (*compatPart) addFlags(*pflag.FlagSet)            {}
func (*compatPart) validate(bool) error                { return nil }
func (*compatPart) run(context.Context, *leader) error { return nil }

// rules returns more kinds of policy, and the condition for marks or nil for Winnow's own.
func (*compatPart) rules(*leader) ([]policy.Format, rule.Condition, error) { return nil, nil, nil }
