package sweep

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"
	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "github.com/winnow-dev/winnow/api/v1"
	"github.com/winnow-dev/winnow/internal/kube"
	"github.com/winnow-dev/winnow/internal/reap"
	"github.com/winnow-dev/winnow/internal/rule"
)

// task is work that a scan has found.
type task struct {
	track *track
	Finding
}

// scan is what one listing of the target gave.
type scan struct {
	victims, notices, withdrawals []*task
	scanned                       int64
	errs                          []error
}

// pass lists the whole target and only then acts. The count is then known before
// anything goes, and a slow delete cannot outlast a list's continue token.
func (r *Runner) pass(ctx context.Context) {
	ctx, span := otel.Tracer("github.com/winnow-dev/winnow/internal/sweep").Start(ctx, "sweep pass", trace.WithNewRoot(),
		trace.WithAttributes(attribute.String("source", r.rule.Source.Kind), attribute.String("policy", r.rule.Source.Name)))
	defer span.End()
	start := time.Now()
	r.mu.Lock()
	token, tracks := r.token, r.sortedTracks()
	triggered := r.triggered()
	if triggered {
		r.state.Halted, r.removals = "", nil
	}
	r.wantPass, r.wantPassSoon, r.passing, r.current = false, false, true, newTally(start)
	scheduled := !r.continuous() && !r.state.NextRun.After(start)
	// A kind that is briefly out of reach must not cost a whole scheduled run.
	incomplete := r.obstacle != nil && r.obstacle.Reason == v1.ReasonUnavailable && !r.continuous()
	r.mu.Unlock()
	if scheduled {
		r.passFaults = 0
	}

	found := r.scan(ctx, tracks)
	r.scanTime = time.Since(start)
	problem := r.carryOut(ctx, found)
	if !r.continuous() {
		r.releaseUsage()
	}
	if ctx.Err() != nil {
		// The run has not ended, so whoever comes next repeats it.
		return
	}

	r.passEnded = time.Now()
	if r.passFaults++; len(found.errs) == 0 && !incomplete {
		r.passFaults = 0
	}
	r.mu.Lock()
	r.last, r.passProblem, r.passing = r.current, problem, false
	r.last.scanned, r.last.duration = found.scanned, r.passEnded.Sub(start)
	if token != "" {
		r.state.HandledRun = token
	}
	if scheduled {
		r.state.NextRun = r.rule.Schedule.Next(r.passEnded)
	}
	if r.problem() == nil {
		r.lastSuccess = r.passEnded
	}
	run := r.last.run()
	r.mu.Unlock()
	if r.fruitless++; run.Deleted > 0 || len(found.victims) == 0 {
		r.fruitless = 0
	}

	span.SetAttributes(attribute.Int64("scanned", run.Scanned), attribute.Int64("due", run.Due), attribute.Int64("deleted", run.Deleted))
	if problem != nil {
		span.SetStatus(codes.Error, problem.Reason)
	}
	log := r.log
	if r.continuous() && run.Due == 0 {
		log = log.V(1)
	}
	log.Info("Pass ended", "scanned", run.Scanned, "due", run.Due, "deleted", run.Deleted, "spared", run.Spared,
		"unknown", run.Unknown, "failed", run.Failed, "duration", run.Duration.Duration.String())
	for _, err := range found.errs {
		r.log.Error(err, "The pass was incomplete")
	}
	r.job.Changed()
	if triggered && r.job.Handled != nil {
		r.job.Handled()
	}
}

// carryOut acts on a scan, and returns what was wrong with it.
func (r *Runner) carryOut(ctx context.Context, found *scan) *Problem {
	// Whatever else happens, a mark that is no longer true must not outlive a restart.
	r.each(ctx, found.withdrawals, func(t *task) { r.act(ctx, t.track, t.Finding, withdrawNotice) })
	if len(found.victims) > 0 && r.job.Confirm != nil {
		if err := r.job.Confirm(ctx); err != nil {
			found.errs = append(found.errs, err)
			return ProblemOf(err)
		}
	}
	problem, proceed := r.brake(found)
	if proceed {
		r.each(ctx, found.notices, func(t *task) { r.act(ctx, t.track, t.Finding, giveNotice) })
		r.remove(ctx, found.victims)
	}
	return problem
}

func (r *Runner) scan(ctx context.Context, tracks []*track) *scan {
	var queries []kube.Query
	byKind := map[schema.GroupVersionResource]*track{}
	for _, t := range tracks {
		byKind[t.resource.GroupVersionResource] = t
		t.withTimers((*timers).beginPass)
		adopting := t.waits.beginPass()
		for _, q := range t.lists {
			if adopting {
				// An object may have lost its labels, and kept its mark, while nothing ran.
				q.Labels = ""
			}
			queries = append(queries, q)
		}
	}

	found := &scan{}
	found.errs = r.judge.Scan(ctx, queries, func(f Finding) {
		t, now := byKind[f.Resource.GroupVersionResource], time.Now()
		var todo chore
		f.Verdict, todo = t.waits.apply(f, now)
		if f.Verdict.Cause != rule.NotTargeted {
			found.scanned++
		}
		switch {
		case todo == giveNotice:
			found.notices = append(found.notices, &task{t, f})
		case todo == withdrawNotice:
			found.withdrawals = append(found.withdrawals, &task{t, f})
		case f.Verdict.IsDue(now):
			found.victims = append(found.victims, &task{t, f})
			r.note(t, f.Key(), reap.Result{Outcome: due, Candidate: f.Candidate})
		default:
			if f.Verdict.State == rule.Due && r.continuous() {
				t.schedule(f.Key(), f.Verdict.At, (*timers).offer)
			}
			// Most objects have nothing to report, and the tally is new.
			if reap.OutcomeOf(f.Verdict) != reap.NotDue || f.Verdict.Cause == rule.Pending {
				r.observe(ctx, t, f.Candidate)
			}
		}
	})
	if len(found.errs) == 0 {
		for _, t := range tracks {
			t.withTimers((*timers).endPass)
			for _, key := range t.waits.endPass() {
				t.schedule(key, time.Now(), (*timers).offer)
			}
		}
	}
	return found
}

// brake applies limits.haltAbove, and returns what is wrong with the pass so far.
func (r *Runner) brake(found *scan) (problem *Problem, proceed bool) {
	if len(found.errs) > 0 {
		// A count of part of the target proves nothing.
		return ProblemOf(found.errs[0]), r.rule.Halt == nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.removals = slices.DeleteFunc(r.removals, func(t time.Time) bool { return time.Since(t) > r.interval() })
	recent := int64(len(r.removals))
	count, target := int64(len(found.victims))+recent, found.scanned+recent
	if len(found.victims) == 0 || !r.rule.Halt.Exceeded(count, target) {
		return nil, true
	}
	message := fmt.Sprintf("%d of %d objects are due, which is above limits.haltAbove (%s). Nothing more goes until the spec "+
		"or the %s annotation changes; see status.lastRun.samples for what is due.", count, target, r.rule.Halt, v1.AnnotationRun)
	if r.dryRun {
		return &Problem{v1.ReasonHalted, WouldHalt + message}, true
	}
	r.state.Halted = message
	r.log.Info("Halted", "due", count, "target", target, "haltAbove", r.rule.Halt.String())
	return nil, false
}

// remove hands the victims to the gate. A scheduled pass lasts through as many
// rate windows as it takes, so that a failover finishes it; a continuous one
// leaves the rest to timers.
func (r *Runner) remove(ctx context.Context, victims []*task) {
	if r.rule.Rate == nil || r.dryRun {
		r.each(ctx, victims, func(t *task) { r.act(ctx, t.track, t.Finding, noChore) })
		return
	}
	slices.SortStableFunc(victims, func(a, b *task) int { return a.Verdict.At.Compare(b.Verdict.At) })
	for len(victims) > 0 && ctx.Err() == nil {
		// Taking no more than a window holds keeps the order: longest overdue first.
		batch := victims[:min(len(victims), max(r.order.Budget.Left(), 1))]
		var (
			mu       sync.Mutex
			deferred []*task
		)
		r.each(ctx, batch, func(t *task) {
			result := r.submit(ctx, t.track, t.Finding)
			if result.Outcome != reap.Deferred {
				r.follow(ctx, t.track, result)
				return
			}
			mu.Lock()
			defer mu.Unlock()
			deferred = append(deferred, t)
		})
		victims = victims[len(batch)-len(deferred):]
		copy(victims, deferred)

		opening := r.order.Budget.NextOpening()
		if opening.IsZero() || len(victims) == 0 {
			continue
		}
		if !r.continuous() {
			kube.Sleep(ctx, time.Until(opening))
			continue
		}
		for i, t := range victims {
			t.track.schedule(t.Key(), opening.Add(time.Duration(i)*time.Microsecond), (*timers).offer)
		}
		return
	}
}

// each runs the tasks on the rule's workers.
func (r *Runner) each(ctx context.Context, tasks []*task, do func(*task)) {
	var (
		next    atomic.Int64
		workers sync.WaitGroup
	)
	for range min(len(tasks), cap(r.slots)) {
		workers.Go(func() {
			for i := next.Add(1) - 1; i < int64(len(tasks)) && ctx.Err() == nil; i = next.Add(1) - 1 {
				r.slots <- struct{}{}
				do(tasks[i])
				<-r.slots
			}
		})
	}
	workers.Wait()
}
