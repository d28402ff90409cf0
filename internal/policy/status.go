package policy

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	v1 "github.com/winnow-dev/winnow/api/v1"
	"github.com/winnow-dev/winnow/internal/kube"
	"github.com/winnow-dev/winnow/internal/rule"
	"github.com/winnow-dev/winnow/internal/sweep"
)

const (
	// statusDelay lets changes that come together share a write, and statusGap
	// is the least time between two writes for one policy.
	statusDelay = 50 * time.Millisecond
	statusGap   = 500 * time.Millisecond
	// eventGap is the least time between two events that count a policy's removals.
	eventGap = time.Minute
)

func (p *running) changed() {
	if !p.dirty.Swap(true) {
		p.controller.statuses.AddAfter(p.id, max(statusDelay, statusGap-time.Since(time.Unix(0, p.written.Load()))))
	}
}

func (p *running) writeStatus(ctx context.Context) error {
	p.writing.Lock()
	defer p.writing.Unlock()
	p.dirty.Store(false)
	policy, report := p.report()
	if policy == nil || !report.Probed {
		return nil
	}
	engine := p.controller.engine
	if engine.Leading != nil {
		if err := engine.Leading(); err != nil {
			return err
		}
	}
	// The watch may not have delivered our last write yet.
	if p.stored != nil && p.stored.Generation == policy.Generation && newer(p.stored, policy) {
		policy = p.stored
	} else {
		p.stored = nil
	}
	if status := p.id.format.Status(policy, report); status != nil {
		stored, err := WriteStatus(ctx, engine.Client, policy, status)
		if err != nil {
			return err
		}
		if stored != policy {
			p.stored = stored
			p.written.Store(time.Now().UnixNano())
		}
	}
	p.announce(ctx, policy, report)
	return nil
}

func newer(a, b *kube.Object) bool {
	order, err := resourceversion.CompareResourceVersion(a.ResourceVersion, b.ResourceVersion)
	return err == nil && order > 0
}

// WriteStatus replaces a policy's status unless it is already the same, and
// returns the policy as it then is. A policy that is gone is no error.
func WriteStatus(ctx context.Context, client *kube.Client, policy *kube.Object, status any) (*kube.Object, error) {
	encoded, err := json.Marshal(status)
	if err != nil {
		return nil, err
	}
	var wanted any
	if err := utiljson.Unmarshal(encoded, &wanted); err != nil {
		return nil, err
	}
	if content, err := policy.Content(); err != nil || equality.Semantic.DeepEqual(content["status"], wanted) {
		return policy, err
	}
	ctx, cancel := context.WithTimeout(ctx, kube.RequestTimeout)
	defer cancel()
	patch := fmt.Sprintf(`[{"op":"test","path":"/metadata/uid","value":%q},{"op":"add","path":"/status","value":%s}]`, policy.UID, encoded)
	updated, err := client.Dynamic.Resource(policy.Resource.GroupVersionResource).Namespace(policy.Namespace).
		Patch(ctx, policy.Name, types.JSONPatchType, []byte(patch), metav1.PatchOptions{FieldManager: kube.FieldManager}, "status")
	if kube.IsGone(err, policy.Name) {
		return policy, nil
	}
	if err != nil {
		return nil, fmt.Errorf("writing the status of %s: %w", policy.Ref(), err)
	}
	return kube.FromContent(policy.Resource, updated.Object)
}

// announcement is what events and the log have said of a policy.
type announcement struct {
	reason string
	total  int64
	at     time.Time
}

// announce tells of a change in readiness, and sums up removals in one event.
func (p *running) announce(ctx context.Context, policy *kube.Object, report sweep.Report) {
	c := p.controller
	if ready := ReadyCondition(report, policy.Generation); ready.Reason != p.announced.reason {
		p.announced.reason = ready.Reason
		c.engine.Log.Info("Policy state", "rule", p.id.kind.Kind+"/"+p.id.key, "ready", ready.Status, "reason", ready.Reason, "message", ready.Message)
		if report.Problem != nil && ready.Reason != v1.ReasonSuspended {
			c.events.Emit(ctx, policy.Ref(), corev1.EventTypeWarning, ready.Reason, ready.Message)
		}
	}
	removed := report.TotalDeleted - p.announced.total
	if removed <= 0 || report.Passing {
		return
	}
	if wait := eventGap - time.Since(p.announced.at); wait > 0 {
		c.statuses.AddAfter(p.id, wait)
		return
	}
	p.announced.total, p.announced.at = report.TotalDeleted, time.Now()
	c.events.Emit(ctx, policy.Ref(), corev1.EventTypeNormal, "Swept",
		fmt.Sprintf("Removed %d objects, %d in all by %s", removed, report.TotalDeleted, rule.FormatTime(p.announced.at)))
}
