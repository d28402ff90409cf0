package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/winnow-dev/winnow/internal/cli/forecast"
	"github.com/winnow-dev/winnow/internal/cli/view"
	"github.com/winnow-dev/winnow/internal/rule"
)

func (s *session) planCommand() *cobra.Command {
	var (
		at              = s.newMoment()
		marks, exitCode bool
	)
	cmd := &cobra.Command{
		Use:   "plan [-f FILE | POLICY]...",
		Short: "List what would go, when and why",
		Long: `List what would go, when and why, and count what stays. Nothing is changed, and
nothing needs to be installed in the cluster.

With neither a file nor a policy, it covers the expiry marks and every policy in force.`,
		Example: `  kubectl winnow plan -f policy.yaml
  kubectl winnow plan finished-ci-jobs --at 7d
  kubectl get jobs -A -o yaml | kubectl winnow plan -f policies/ --objects - --exit-code`,
		ValidArgsFunction: s.completePolicies(policyKinds()),
		RunE: func(cmd *cobra.Command, args []string) error {
			plans, err := s.plan(cmd.Context(), args, at.at, marks)
			if err != nil {
				return err
			}
			if err := s.printPlans(at.at, plans); err != nil {
				return err
			}
			if err := planErrors(plans); err != nil {
				return err
			}
			if exitCode && slices.ContainsFunc(plans, func(p *forecast.Plan) bool { return p.Count(forecast.Due)+p.Count(forecast.Pending) > 0 }) {
				return exit(exitDue)
			}
			return nil
		},
	}
	s.addFiles(cmd, "The policies to plan")
	s.addObjects(cmd)
	s.addAllNamespaces(cmd)
	cmd.Flags().Var(at, "at", "Judge as of this time, such as 2027-01-31, 2027-01-31T18:00:00Z, or 7d from now")
	cmd.Flags().BoolVar(&marks, "marks", false, "Also plan the expiry marks on objects")
	cmd.Flags().BoolVar(&exitCode, "exit-code", false, "Exit with 2 if anything is due, or is only waiting out when.for")
	return cmd
}

func (s *session) plan(ctx context.Context, args []string, at time.Time, marks bool) ([]*forecast.Plan, error) {
	policies, err := s.prepare(ctx)
	if err != nil {
		return nil, err
	}
	for _, arg := range args {
		o, err := s.findPolicy(ctx, arg, policyKinds())
		if err != nil {
			return nil, err
		}
		p, err := s.installed(o)
		if err != nil {
			return nil, err
		}
		policies = append(policies, p)
	}
	scope := s.explicitScope()
	if len(policies) == 0 && !s.hasRulesFile() {
		scope = s.scope()
	}
	switch {
	case marks || s.hasRulesFile():
		policies = append(policies, s.marks())
	case len(policies) == 0:
		if policies, err = s.rulesInForce(ctx, scope); err != nil {
			return nil, err
		}
	}
	return s.planAll(ctx, s.forecaster(at, scope), policies)
}

// scopeOf keeps the marks to the current namespace, however far the policies beside them reach.
func (s *session) scopeOf(p *forecast.Policy, scope string) string {
	if p.IsMarks() && !s.hasRulesFile() {
		return s.scope()
	}
	return scope
}

func (s *session) planAll(ctx context.Context, f *forecast.Forecaster, policies []*forecast.Policy) (plans []*forecast.Plan, err error) {
	for _, p := range policies {
		scoped := *f
		scoped.Namespace = s.scopeOf(p, f.Namespace)
		plan := scoped.Plan(ctx, p)
		if f.Namespace != "" && p.Rule.Source.Namespace == "" && p.Rule.Halt != nil {
			plan.Notes = append(plan.Notes, "limits.haltAbove was checked on namespace "+f.Namespace+" alone.")
		}
		plans = append(plans, plan)
	}
	return plans, ctx.Err()
}

// planErrors returns what kept the plans from covering their whole targets.
func planErrors(plans []*forecast.Plan) error {
	var errs []error
	for _, plan := range plans {
		for _, err := range plan.Errors {
			errs = append(errs, fmt.Errorf("the result for %s is incomplete: %w", plan.Policy.Rule.Source, err))
		}
	}
	return errors.Join(errs...)
}

func (s *session) printPlans(at time.Time, plans []*forecast.Plan) error {
	if s.format.Structured() {
		var items []*forecast.Item
		for _, plan := range plans {
			items = append(items, plan.Items...)
		}
		return view.List(s.out, s.format, reportPlans("Plan", at, plans), view.Map(items, reportItem))
	}
	for i, plan := range plans {
		if i > 0 {
			s.out.Blank()
		}
		s.printPlan(s.out, at, plan)
	}
	return nil
}

func (s *session) printPlan(out *view.Printer, at time.Time, plan *forecast.Plan) {
	title := plan.Policy.Rule.Source.String()
	if !at.Equal(s.now) {
		title += " as of " + rule.FormatTime(at)
	}
	out.Line(view.Bold, "%s", title)
	if len(plan.Items) > 0 {
		s.printItems(out, plan.Items, false)
		out.Blank()
	}
	out.Line(view.Plain, "%s", summarise(plan))
	out.Table("  ", nil, view.Map(plan.Groups, func(g *forecast.Group) []view.Cell {
		return []view.Cell{
			stateStyle(g.State).Text(fmt.Sprint(g.Count, " ", stateWord(g.State, g.Count))),
			{Text: string(g.Cause)},
			view.Dim.Text(example(g)),
		}
	}))
	if plan.Halt != "" {
		out.Line(view.Red, "%s", plan.Halt)
	}
	for _, note := range planNotes(plan) {
		out.Line(view.Yellow, "%s", note)
	}
}
