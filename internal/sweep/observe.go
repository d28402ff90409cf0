package sweep

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/winnow-dev/winnow/internal/reap"
	"github.com/winnow-dev/winnow/internal/rule"
)

// observe records a verdict that leads to no removal now.
func (r *Runner) observe(ctx context.Context, t *track, c reap.Candidate) {
	if ctx.Err() == nil {
		r.report(ctx, t, reap.Result{Outcome: reap.OutcomeOf(c.Verdict), Candidate: c})
	}
}

// report puts a result in the tally, and tells of it if it is news. It returns
// how many times in a row the object had this outcome before.
func (r *Runner) report(ctx context.Context, t *track, result reap.Result) int {
	if result.Outcome == reap.NotDue && result.Verdict.Cause == rule.Pending {
		result.Outcome = pending
	}
	repeats, sampled := r.note(t, result.Key(), result)
	if repeats > 0 {
		return repeats
	}
	// The gate logs removals and failures. Of the rest a pass can find very many,
	// again and again, so only the samples are logged by default.
	message := ""
	switch result.Outcome {
	case reap.Unknown:
		message = "Cannot judge"
		r.job.Metrics.Unknown(t.kind)
		if result.Verdict.Cause == rule.BadMark {
			r.engine.warnings.Emit(ctx, result.Ref, corev1.EventTypeWarning, "InvalidMark", "This object will not expire: "+result.Reason())
		}
	case reap.Spared:
		message = "Spared"
	case reap.Blocked:
		message = "Eviction blocked"
	default:
		return 0
	}
	log := r.log
	if !sampled && result.Verdict.Cause != rule.BadMark {
		log = log.V(2)
	}
	log.Info(message, "object", result.String(), "uid", result.UID, "reason", result.Reason())
	return 0
}

// note puts a result in the tally.
func (r *Runner) note(t *track, key string, result reap.Result) (repeats int, sampled bool) {
	id := objectID{t, key}
	r.mu.Lock()
	_, had := r.current.standing[id]
	repeats, sampled = r.current.record(id, result)
	if result.Outcome.Removed() {
		r.state.TotalDeleted++
	}
	if result.MayHaveRemoved() && r.rule.Halt != nil && r.continuous() {
		r.removals = append(r.removals, time.Now())
	}
	r.mu.Unlock()
	if had || result.Outcome != reap.NotDue && result.Outcome != reap.Gone {
		r.job.Changed()
	}
	return repeats, sampled
}

func (r *Runner) standingOf(t *track, key string) reap.Outcome {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.current.standing[objectID{t, key}].outcome
}

func (r *Runner) hasStanding(t *track, key string) bool { return r.standingOf(t, key) != "" }

func (r *Runner) halted() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.state.Halted != ""
}

func (r *Runner) passSoon() { r.update(func() { r.wantPassSoon = true }) }
