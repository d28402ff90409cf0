package policy

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/winnow-dev/winnow/api/v1"
	"github.com/winnow-dev/winnow/internal/kube"
	"github.com/winnow-dev/winnow/internal/mirror"
	"github.com/winnow-dev/winnow/internal/reap"
	"github.com/winnow-dev/winnow/internal/sweep"
)

// resumeSync reads from a policy what the last runner left.
func resumeSync(policy *kube.Object) (report mirror.Report) {
	status := StatusOf[v1.SyncPolicyStatus](policy)
	report.Keys = status.Keys
	report.State = mirror.State{HandledRun: status.LastHandledRun, TotalDeleted: status.TotalDeleted, LastInterruption: status.LastInterruption}
	if w := status.RateWindow; w != nil {
		report.Window = reap.Window{Start: w.Start.Time, Reserved: int(w.Reserved)}
	}
	if status.ObservedGeneration == policy.Generation {
		report.Halted = status.Halted
	}
	return report
}

func syncStatus(policy *kube.Object, report mirror.Report) *v1.SyncPolicyStatus {
	status := &v1.SyncPolicyStatus{
		ObservedGeneration: policy.Generation, Conditions: StatusOf[v1.SyncPolicyStatus](policy).Conditions,
		Keys: report.Keys, Pending: report.Pending, Stale: report.Stale, Failed: report.Failed, Samples: report.Samples,
		TotalDeleted: report.TotalDeleted, LastInterruption: report.LastInterruption, LastHandledRun: report.HandledRun, Halted: report.Halted,
	}
	if w := report.Window; !w.Start.IsZero() {
		status.RateWindow = &v1.RateWindow{Start: metav1.NewMicroTime(w.Start), Reserved: int32(w.Reserved)}
	}
	meta.SetStatusCondition(&status.Conditions, syncReady(report, policy.Generation))
	return status
}

func syncReady(report mirror.Report, generation int64) metav1.Condition {
	ready := ReadyCondition(sweep.Report{Problem: report.Problem, Notes: report.Notes}, generation)
	if report.DryRun && report.Problem == nil {
		ready.Reason, ready.Message = v1.ReasonDryRun, "Dry run: status.pending, stale and samples show what would change"
	}
	return ready
}

func (p *syncing) changed() {
	select {
	case p.dirty <- struct{}{}:
	default:
	}
}

// publish writes status after each change, at a gentle pace, until ctx ends.
func (p *syncing) publish(ctx context.Context) {
	for failures := 0; ; {
		select {
		case <-p.dirty:
		case <-ctx.Done():
			return
		}
		if !kube.Sleep(ctx, statusDelay) {
			return
		}
		if err := p.writeStatus(ctx); err == nil {
			failures = 0
		} else if ctx.Err() == nil {
			p.controller.options.Log.Error(err, "Cannot write status", "rule", p.String())
			failures++
			p.changed()
		}
		kube.Sleep(ctx, kube.Backoff(failures, statusGap, 10*time.Second))
	}
}

func (p *syncing) writeStatus(ctx context.Context) error {
	p.writing.Lock()
	defer p.writing.Unlock()
	c, current := p.controller, p.current.Load()
	policy, report := current.policy, current.report()
	if !report.Probed {
		return nil
	}
	if err := c.leading(); err != nil {
		return err
	}
	// The policy was read before our last write.
	if p.stored != nil && p.stored.Generation == policy.Generation {
		policy = p.stored
	}
	status := syncStatus(policy, report)
	if p.unsure {
		// With no status to compare, the write is always made.
		policy = kube.FromMetadata(policy.Resource, &policy.ObjectMeta)
	}
	stored, err := WriteStatus(ctx, c.options.Client, policy, status)
	if p.unsure = err != nil; err != nil {
		return err
	}
	p.stored = stored
	if ready := syncReady(report, policy.Generation); ready.Reason != p.announced {
		p.announced = ready.Reason
		c.options.Log.Info("Policy state", "rule", p.String(), "ready", ready.Status, "reason", ready.Reason, "message", ready.Message)
		if report.Problem != nil && ready.Reason != v1.ReasonSuspended {
			c.events.Emit(ctx, policy.Ref(), corev1.EventTypeWarning, ready.Reason, ready.Message)
		}
	}
	return nil
}
