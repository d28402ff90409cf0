// Package pass carries out a plan that someone has confirmed, through the
// controller's own gate. Nothing goes that the plan does not hold.
package pass

import (
	"context"
	"reflect"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/winnow-dev/winnow/internal/cli/forecast"
	"github.com/winnow-dev/winnow/internal/kube"
	"github.com/winnow-dev/winnow/internal/protect"
	"github.com/winnow-dev/winnow/internal/reap"
	"github.com/winnow-dev/winnow/internal/rule"
	"github.com/winnow-dev/winnow/internal/sweep"
)

const workers = 16

// Progress is told how a pass is getting on.
type Progress interface {
	Step()
	Remark(string)
}

// Sweeper removes the items of plans.
type Sweeper struct {
	Client   *kube.Client
	Guard    *protect.Guard
	Gate     *reap.Gate
	Progress Progress
}

// Result is what became of one item. Its outcome is reap.Deferred if the pass ended before reaching it.
type Result struct {
	Item    *forecast.Item
	Outcome reap.Outcome
	Reason  string
}

// Failed reports whether the object should have gone, and has not.
func (r Result) Failed() bool {
	return slices.Contains([]reap.Outcome{reap.Failed, reap.Blocked, reap.Unknown, reap.Deferred}, r.Outcome)
}

// Run acts on a plan's items in order, through as many rate windows as that takes.
func (s *Sweeper) Run(ctx context.Context, plan *forecast.Plan) []Result {
	r := plan.Policy.Rule
	judge := &sweep.Judge{Rule: r, Cluster: s.Client, Guard: s.Guard}
	budget := reap.NewBudget(r.Rate, reap.Window{}, nil)
	results := make([]Result, len(plan.Items))
	queue := make([]*Result, len(results))
	for i, item := range plan.Items {
		results[i] = Result{item, reap.Deferred, "the sweep was interrupted"}
		queue[i] = &results[i]
	}
	for len(queue) > 0 && ctx.Err() == nil {
		if opening := budget.NextOpening(); !opening.IsZero() {
			s.Progress.Remark("limits.rate: until " + opening.Format(time.TimeOnly))
			kube.Sleep(ctx, time.Until(opening))
			continue
		}
		var group errgroup.Group
		group.SetLimit(workers)
		for _, result := range queue[:min(len(queue), max(budget.Left(), 1))] {
			if ctx.Err() == nil {
				group.Go(func() error { s.remove(ctx, judge, budget, result); return nil })
			}
		}
		_ = group.Wait() // each result holds its own error
		queue = slices.DeleteFunc(queue, func(result *Result) bool { return result.Outcome != reap.Deferred })
	}
	return results
}

func (s *Sweeper) remove(ctx context.Context, judge *sweep.Judge, budget *reap.Budget, result *Result) {
	item := result.Item
	order := &reap.Order{Rule: judge.Rule, Budget: budget, Judge: func(ctx context.Context, o *kube.Object) rule.Verdict {
		if o.UID != item.UID {
			return rule.KeepBecause(rule.NotTargeted, "another object has taken the name of the one that was shown")
		}
		return onlyShown(judge.Live(ctx, o).Verdict, item)
	}}
	// A candidate that has not been screened is read and judged again, which a
	// person's pause for thought calls for.
	outcome := s.Gate.Remove(ctx, order, reap.Candidate{Ref: item.Ref, Verdict: rule.DueAt(item.At, item.Reason)})
	if outcome.Outcome != reap.Deferred && (ctx.Err() == nil || outcome.Outcome.Removed()) {
		result.Outcome, result.Reason = outcome.Outcome, outcome.Reason()
		s.Progress.Step()
	}
}

// onlyShown takes from a Prune verdict the entries that the item does not hold.
func onlyShown(v rule.Verdict, item *forecast.Item) rule.Verdict {
	if v.Entries == nil {
		return v
	}
	now, shown := time.Now(), slices.Clone(item.Entries())
	v.Entries = slices.DeleteFunc(v.Entries, func(entry rule.Entry) bool {
		i := slices.IndexFunc(shown, func(other rule.Entry) bool {
			// An index changes when the list does.
			return entry.InList && reflect.DeepEqual(other.Value, entry.Value) || !entry.InList && other.Key == entry.Key
		})
		if i >= 0 {
			shown = slices.Delete(shown, i, i+1)
		}
		return i < 0 || entry.At.After(now)
	})
	if len(v.Entries) == 0 {
		return rule.KeepBecause(rule.NoMatch, "none of the entries that were shown is still stale")
	}
	return v
}
