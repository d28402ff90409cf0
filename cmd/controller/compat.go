package main

import (
	"context"

	"github.com/spf13/pflag"

	"github.com/winnow-dev/winnow/internal/compat"
	"github.com/winnow-dev/winnow/internal/compat/janitor"
	"github.com/winnow-dev/winnow/internal/policy"
	"github.com/winnow-dev/winnow/internal/protect"
	"github.com/winnow-dev/winnow/internal/rule"
)

// compatPart runs the policies and marks of other tools.
type compatPart struct {
	options  compat.Options
	notifier *janitor.Notifier
}

func (c *compatPart) addFlags(fs *pflag.FlagSet) { c.options.AddFlags(fs) }
func (c *compatPart) validate(bool) error        { return c.options.Validate() }

// rules returns more kinds of policy, and the condition for marks or nil for Winnow's own.
func (c *compatPart) rules(l *leader) (formats []policy.Format, marks rule.Condition, _ error) {
	if len(c.options.Tools) == 0 {
		return nil, nil, nil
	}
	set, err := compat.New(c.options, l.client)
	if err != nil {
		return nil, nil, err
	}
	l.Log.Info("Running the inputs of other tools", "tools", c.options.Tools)
	if c.options.Has(compat.Kyverno) {
		formats = append(formats, policy.Kyverno{Set: set, DryRun: l.dryRun})
	}
	if set.Janitor == nil || c.options.Janitor.DeleteNotification == 0 || l.dryRun {
		return formats, set.Marks(), nil
	}
	c.notifier = janitor.NewNotifier(set.Marks(), set.Janitor, l.client, protect.NewGuard(l.ProtectedNamespaces()...), l.Log)
	return formats, c.notifier, nil
}

func (c *compatPart) run(ctx context.Context, _ *leader) error {
	if c.notifier != nil {
		c.notifier.Run(ctx)
	}
	return nil
}
