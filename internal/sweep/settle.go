package sweep

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/winnow-dev/winnow/api/v1"
	"github.com/winnow-dev/winnow/internal/kube"
	"github.com/winnow-dev/winnow/internal/reap"
	"github.com/winnow-dev/winnow/internal/rule"
)

const (
	// maxScheduledRetries keeps a scheduled rule within about half a minute of
	// its hour. What still fails then waits for the next run.
	maxScheduledRetries = 5
	maxRetryWait        = time.Minute
	maxBlockedWait      = 10 * time.Second
)

var gone = reap.Result{Outcome: reap.Gone}

// settle reads an object whose timer has fired, and does what is then right.
func (r *Runner) settle(ctx context.Context, t *track, key string) {
	if r.halted() {
		return
	}
	if at := r.order.Budget.NextOpening(); !at.IsZero() && r.standingOf(t, key) == due {
		t.schedule(key, at, (*timers).offer)
		return
	}
	namespace, name := kube.SplitKey(key)
	ref := kube.Ref{Resource: t.resource, Namespace: namespace, Name: name}
	o, err := r.engine.Client.Get(ctx, r.rule.Query(t.resource, rule.Scope{Namespace: namespace}), name)
	switch {
	case err != nil:
		r.follow(ctx, t, reap.Result{Outcome: reap.Unknown, Candidate: reap.Candidate{Ref: ref, Verdict: rule.Doubt(rule.Unreadable, err)}})
	case o == nil:
		if t.waits.forget(key) && r.rule.Target.Fields != "" && !r.dryRun {
			r.withdraw(ctx, t, ref)
		}
		r.note(t, key, gone)
	default:
		f := r.judge.One(ctx, o)
		var todo chore
		f.Verdict, todo = t.waits.apply(f, time.Now())
		if r.continuous() && r.rule.Halt != nil && f.Verdict.IsDue(time.Now()) {
			// Only a pass can tell how much else is due.
			r.passSoon()
			return
		}
		r.act(ctx, t, f.Candidate, todo)
	}
}

// act carries out a verdict, and sets the timer for whatever comes next.
func (r *Runner) act(ctx context.Context, t *track, c reap.Candidate, todo chore) reap.Result {
	switch {
	case todo == giveNotice:
		if err := r.giveNotice(ctx, t, c); apierrors.IsConflict(err) {
			t.schedule(c.Key(), time.Now().Add(50*time.Millisecond), (*timers).offer)
			return reap.Result{}
		} else if err != nil {
			r.job.Metrics.Failed(t.kind)
			return r.follow(ctx, t, reap.Result{Outcome: reap.Failed, Candidate: c, Err: fmt.Errorf("giving notice: %w", err)})
		}
	case todo == withdrawNotice:
		r.withdraw(ctx, t, c.Ref)
	case c.Verdict.IsDue(time.Now()):
		return r.follow(ctx, t, r.engine.Gate.Remove(ctx, r.order, c))
	}
	if c.Verdict.State == rule.Due && r.continuous() {
		t.schedule(c.Key(), c.Verdict.At, (*timers).offer)
	}
	r.observe(ctx, t, c)
	return reap.Result{}
}

// follow records the result of an attempt, and sets a timer if there is to be another.
func (r *Runner) follow(ctx context.Context, t *track, result reap.Result) reap.Result {
	if ctx.Err() != nil && !result.Outcome.Removed() {
		return result
	}
	key := result.Key()
	repeats := r.report(ctx, t, result)
	at := time.Now().Add(kube.Backoff(repeats, time.Second, maxRetryWait))
	retry := r.continuous() || repeats < maxScheduledRetries
	switch result.Outcome {
	case reap.Deleted, reap.Evicted, reap.Gone:
		t.waits.forget(key)
		retry = false
	case reap.Blocked:
		at, retry = time.Now().Add(kube.Backoff(repeats, time.Second, maxBlockedWait)), true
	case reap.Deferred:
		at, retry = result.RetryAt, true
	case reap.NotDue:
		// The object may have a later deadline now, or a mark to lose.
		if result.Verdict.State == rule.Due {
			at, retry = result.Verdict.At, r.continuous()
		} else {
			retry = r.rule.For > 0
		}
	case reap.Spared:
		// No event tells of a change in what a Namespace or CRD holds.
		retry = r.continuous()
	case reap.Pruned, reap.DryRun:
		retry = false
	}
	if retry {
		t.schedule(key, at, (*timers).offer)
	}
	return result
}

// judgeLive is the verdict that the gate asks for before it acts.
func (r *Runner) judgeLive(ctx context.Context, o *kube.Object) rule.Verdict {
	f := r.judge.Live(ctx, o)
	t := r.trackOf(o.Resource)
	if t == nil {
		return rule.Doubt(rule.Unreadable, fmt.Errorf("%s is no longer followed", o.Resource))
	}
	v, _ := t.waits.apply(f, time.Now())
	return v
}

func (r *Runner) noticeKey() string { return v1.MarkPendingPrefix + string(r.rule.Source.UID) }

func (r *Runner) giveNotice(ctx context.Context, t *track, c reap.Candidate) error {
	if err := r.valid(); err != nil {
		return err
	}
	// The wait runs from the notice, which in a large pass comes well after the verdict.
	notBefore := t.waits.endOfWait(time.Now())
	value, err := json.Marshal(r.engine.signer.sign(r.rule.Source, c.UID, notBefore))
	if err != nil {
		return err
	}
	if err := annotate(ctx, r.engine.Client, c.Ref, map[string]*string{r.noticeKey(): new(string(value))}); err != nil {
		return err
	}
	t.waits.noticed(c.Ref, notBefore)
	r.log.Info("Gave notice", "object", c.String(), "uid", c.UID, "notBefore", rule.FormatTime(notBefore), "reason", c.Verdict.Reason)
	r.engine.notices.Emit(ctx, c.Ref, corev1.EventTypeWarning, "PendingRemoval", fmt.Sprintf(
		"%s will act on this object no earlier than %s. To keep it, label it %s=true. Reason: %s",
		r.rule.Source, rule.FormatTime(notBefore), v1.MarkKeep, c.Verdict.Reason))
	return nil
}

// withdraw needs no precondition: a mark removed in error only restarts a wait.
func (r *Runner) withdraw(ctx context.Context, t *track, ref kube.Ref) {
	ref.UID, ref.ResourceVersion = "", ""
	if err := annotate(ctx, r.engine.Client, ref, map[string]*string{r.noticeKey(): nil}); err == nil {
		r.log.Info("Withdrew notice", "object", ref.String())
	} else if ctx.Err() == nil {
		r.log.Error(err, "Cannot withdraw notice", "object", ref.String())
		if r.continuous() {
			t.schedule(ref.Key(), time.Now().Add(maxRetryWait), (*timers).offer)
		}
	}
}
