package sweep

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/winnow-dev/winnow/api/v1"
	"github.com/winnow-dev/winnow/internal/kube"
	"github.com/winnow-dev/winnow/internal/reap"
	"github.com/winnow-dev/winnow/internal/rule"
	"github.com/winnow-dev/winnow/internal/usage"
)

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
		t.schedule(ref.Key(), time.Now().Add(maxBlockedWait), (*timers).offer)
	}
}

// used ends the wait of an object that something has just referred to, however
// briefly: the next pass might come too late to see it.
func (r *Runner) used(use usage.Use) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, t := range r.tracks {
		if key, ok := use.Key(t.resource); ok && t.waits.forget(key) {
			t.schedule(key, time.Now(), (*timers).set)
		}
	}
}
